//! What a task finds out about a trained model, so that it predicts on new data as it was evaluated.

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

/// The seeds on which a model is tried.
const SEEDS: usize = 64;
/// A deeper neighbourhood is most of a graph, so a model that reads one gets the whole.
const MOST_HOPS: usize = 8;
/// Where the training graph has no paths that are long enough to tell a model's depth, all paths are followed.
const TO_THE_END: usize = 64;
/// Above this many nodes, the next probe has fewer seeds.
const PROBE_NODES: usize = 1 << 15;

type MakeSampler<'a> = &'a dyn Fn(Option<&Neighbors>) -> Result<Box<dyn Sampler>, TaskError>;

/// What a kind of task knows of the data that it trained a model on.
pub(super) struct Trained<'a> {
    pub target: Target,
    pub graph: &'a GraphData,
    pub labels: Option<&'a Labels>,
    /// Those of evaluation.
    pub neighbors: Option<&'a Neighbors>,
    pub batch_size: Option<usize>,
    pub sampler: MakeSampler<'a>,
}

/// A model in evaluation mode, and a few seeds from all over its data.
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
            return Err(DataError::Invalid("the task's transform changes the batches of evaluation, and a saved model cannot hold a closure; do it in the model's `forward_batch`, or only where `batch.device().is_autodiff()`".into()).into());
        }
        let (outputs, is_of_graphs) = (outputs?, self.target == Target::Graphs);
        let neighbors = match self.neighbors {
            None if !is_of_graphs => trial.reach(&outputs, least_hops)?,
            given => given.cloned(),
        };
        let (used_ids, sizes) = (batch.used_ids(), parameter_sizes(&trial.model));
        // On the whole graph a model may also know nodes by their rows, as R-GCN without features does.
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
        Ok(Predictor::new(&trial.model, description, &trial.device))
    }
}

impl<M> Trial<'_, M> {
    fn outputs(&self, batch: &Batch) -> Result<Vec<f32>, TaskError> {
        without_panics(|| Ok(download((self.forward)(&self.model, batch)?)?))
    }

    /// The fewest hops of all neighbours that give the outputs of the whole graph, if a few do.
    ///
    /// Equal outputs alone do not show that, since a few hops cover all of a small graph. In a depth probe every
    /// hop adds nodes of its own.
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
