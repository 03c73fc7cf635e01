//! Builds a `Predictor` by probing a trained model, so that it runs on new data the way that it was evaluated.

use burn::prelude::*;

use super::{
    Settings,
    evaluate::{check_fitted, differ, reads_further, without_panics},
};
use crate::{
    batch::{Batch, Forward, GraphModel, download},
    data::{DataError, GraphData, Labels, Neighbors, NodeSet, Preprocessing, Sampler, Split},
    graph::noting_hops,
    predict::{Description, Predictor, Target, TargetScale},
    reflect::parameters::parameter_sizes,
    train::TaskError,
};

/// The number of seeds on which a model is probed.
const SEEDS: usize = 64;
/// A neighbourhood of more hops covers most of a graph, so a deeper model runs on the whole graph.
const MOST_HOPS: usize = 8;
/// The number of hops to use if the training graph's paths are too short to reveal the model's depth. In effect, all
/// paths are followed.
const TO_THE_END: usize = 64;
/// If a probe has more nodes than this, the next probe uses fewer seeds.
const PROBE_NODES: usize = 1 << 15;

type MakeSampler<'a> = &'a dyn Fn(Option<&Neighbors>) -> Result<Box<dyn Sampler>, TaskError>;

/// What a node, link or graph task knows about the data that it trained a model on.
pub(super) struct Trained<'a> {
    pub target: Target,
    pub graph: &'a GraphData,
    pub labels: Option<&'a Labels>,
    /// The neighbour sampling that evaluation uses.
    pub neighbors: Option<&'a Neighbors>,
    pub batch_size: Option<usize>,
    pub sampler: MakeSampler<'a>,
}

/// A model in evaluation mode, and a few evenly spaced seeds to probe it on.
struct Trial<'a, M> {
    model: M,
    forward: Forward<M>,
    device: Device,
    sampler: MakeSampler<'a>,
    seeds: Vec<u32>,
}

impl Trained<'_> {
    pub fn predictor<M: GraphModel>(
        self,
        settings: &Settings,
        model: &M,
        forward: Forward<M>,
        target_scale: impl FnOnce() -> Result<TargetScale, TaskError>,
    ) -> Result<Predictor<M>, TaskError> {
        check_fitted(self.graph)?;
        let sampler = (self.sampler)(self.neighbors)?;
        let (items, count) = (sampler.items(), self.batch_size.unwrap_or(SEEDS).min(SEEDS));
        if items.is_empty() {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        let trial = Trial {
            model: settings.for_evaluation(model),
            forward,
            device: settings.device.clone().without_autodiff(),
            sampler: self.sampler,
            seeds: items.iter().copied().step_by(items.len().div_ceil(count)).collect(),
        };
        let batch = Batch::new(sampler.sample(&trial.seeds, 0)?, &trial.device);
        let transformed = settings.transform.as_ref().map(|transform| trial.outputs(&transform(batch.clone())));
        let (outputs, least_hops) = noting_hops(|| trial.outputs(&batch));
        if let Some(transformed) = transformed.transpose()?
            && outputs.as_ref().ok().is_none_or(|outputs| differ(outputs, &transformed))
        {
            return Err(DataError::Invalid(
                "the task's `with_transform` changes evaluation batches, but a saved model cannot hold a closure; move \
                 the transform into the model's `forward_batch`, or apply it only in training, when \
                 `batch.device().is_autodiff()` is true"
                    .into(),
            )
            .into());
        }
        let (outputs, is_of_graphs) = (outputs?, self.target == Target::Graphs);
        let neighbors = match self.neighbors {
            None if !is_of_graphs => trial.reach(&outputs, least_hops)?,
            given => given.cloned(),
        };
        let (used_ids, sizes) = (batch.used_ids(), parameter_sizes(&trial.model));
        // On the whole graph, a model may also identify nodes by their row index, as R-GCN without features does.
        let has_row_each = |set: &NodeSet| neighbors.is_none() && sizes.contains(&set.count());
        let embeds = |set: usize| !is_of_graphs && (used_ids[set] || has_row_each(&self.graph.node_sets()[set]));
        let needs_times = neighbors.as_ref().and_then(Neighbors::time_bound).is_some();
        let description = Description {
            target: self.target,
            preprocessing: Preprocessing::of(self.graph, self.labels, embeds, needs_times),
            target_scale: target_scale()?,
            neighbors: neighbors.as_ref().map(Into::into),
            batch_size: self.batch_size,
            settings: None,
        };
        let predictor = Predictor::new(&trial.model, description, &trial.device);
        Ok(settings.memory_limit.into_iter().fold(predictor, Predictor::with_memory_limit))
    }
}

impl<M> Trial<'_, M> {
    fn outputs(&self, batch: &Batch) -> Result<Vec<f32>, TaskError> {
        without_panics(|| Ok(download((self.forward)(&self.model, batch)?)?))
    }

    /// Finds the model's receptive field: the fewest hops that, with all neighbours, reproduce its outputs on the whole
    /// graph. Returns `None` if a few hops are not enough.
    ///
    /// Equal outputs alone do not prove the depth, since a few hops cover all of a small graph. This therefore also
    /// uses a depth probe, in which every hop adds its own copies of the nodes.
    fn reach(&self, on_whole: &[f32], least_hops: usize) -> Result<Option<Neighbors>, TaskError> {
        let mut seeds = self.seeds.clone();
        for hops in (1..=MOST_HOPS).filter(|_| least_hops <= MOST_HOPS) {
            let probe = (self.sampler)(Some(&Neighbors::all(hops)))?.depth_probe(&seeds)?;
            let Some([sampled, deeper]) = probe.map(|samples| samples.map(|sample| Batch::new(sample, &self.device)))
            else {
                break;
            };
            let [before, after] = [&sampled, &deeper].map(|batch| batch.sample().graph());
            let is_exhausted = before.num_edges() == after.num_edges();
            let reads_further = || Ok(reads_further(&self.model, self.forward, [&sampled, &deeper])?);
            if is_exhausted || (hops >= least_hops && !without_panics(reads_further).unwrap_or(false)) {
                let neighbors = Neighbors::all(if is_exhausted { TO_THE_END } else { hops });
                let sample = (self.sampler)(Some(&neighbors))?.sample(&self.seeds, 0)?;
                match self.outputs(&Batch::new(sample, &self.device)) {
                    Ok(outputs) if !differ(on_whole, &outputs) => return Ok(Some(neighbors)),
                    Ok(_) if !is_exhausted => {}
                    _ => break,
                }
            }
            if after.num_nodes() > PROBE_NODES * seeds.len() {
                break;
            }
            if after.num_nodes() > PROBE_NODES {
                seeds = seeds.into_iter().step_by(8).collect();
            }
        }
        Ok(None)
    }
}
