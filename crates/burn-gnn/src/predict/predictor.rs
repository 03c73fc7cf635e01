use std::sync::Arc;

use burn::prelude::*;
use burn_gnn_data::internal::Capacity;
use serde::Serialize;

use super::{
    TargetScale,
    description::{Description, Target},
};
use crate::{
    batch::{
        Batch, GraphModel, Outputs, PredictError,
        cost::{Cost, Subject},
        download, guarded,
    },
    data::{DataError, Field, GraphDataset, GraphSampler, Labels, Preprocessing, Sample, Sampler, Scores},
    memory::{MemoryError, warn},
};

/// A trained model together with the preprocessing that it needs to predict on new data.
///
/// A task's `predictor` method creates a predictor, and [`ModelFile`](super::ModelFile) loads a saved one. Give it the
/// data as it was read, without preprocessing: the predictor scales numeric columns, encodes categories and adds
/// reverse edges in the same way as in training. A predictor is cheap to clone, and threads can share it.
#[derive(Debug, Clone)]
pub struct Predictor<M> {
    model: M,
    description: Arc<Description>,
    device: Device,
    memory_limit: Option<u64>,
}

/// A function that runs a model on a batch, and returns the rows for its nodes, pairs or graphs.
pub(super) type Forward<'a, M> = &'a dyn Fn(&M, &Batch) -> Outputs;

impl<M: GraphModel> Predictor<M> {
    pub(crate) fn new(model: &M, description: Description, device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        Self { model: model.valid().to_device(&device), description: description.into(), device, memory_limit: None }
    }

    /// Stores custom settings with the model, such as the hyperparameters that you need to rebuild its layers.
    ///
    /// After saving, you can read them with [`ModelFile::settings`](super::ModelFile::settings).
    pub fn with_settings(mut self, settings: &impl Serialize) -> Result<Self, PredictError> {
        let settings = serde_json::to_value(settings)
            .map_err(|cause| DataError::Invalid(format!("the settings cannot be saved: {cause}")))?;
        Arc::make_mut(&mut self.description).settings = Some(settings);
        Ok(self)
    }

    /// Keeps the memory of the process within this many bytes while the predictor runs. The limit is not saved.
    ///
    /// Each call first measures the model on scaled-down mini-batches, and then divides any mini-batch that would not
    /// fit. That does not change the predictions. If a single node, link or graph does not fit, the call returns
    /// [an error](MemoryError::OverLimit) that says how much memory is needed.
    ///
    /// This needs the CPU, and [`TensorAllocator`](crate::memory::TensorAllocator) or
    /// [`CountingAllocator`](crate::memory::CountingAllocator) as the global allocator.
    #[must_use]
    pub fn with_memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Returns the model, in evaluation mode.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Returns the preprocessing that was fitted on the training data.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.description.preprocessing
    }

    /// Returns the scale that converts the model's raw outputs to the labels' units.
    ///
    /// To fine-tune the model, pass this scale to the task's `with_target_scale`.
    pub fn target_scale(&self) -> &TargetScale {
        &self.description.target_scale
    }

    /// Predicts every graph of a data set. Each row of the result has the graph's index as its key.
    ///
    /// Any labels are ignored. [`GraphDataset::unlabelled`] builds a data set without labels.
    pub fn graphs(&self, graphs: &GraphDataset) -> Result<Scores, PredictError> {
        let (outputs, warnings) = self.run_graphs(graphs, &Self::forward)?;
        Ok(self.scores(numbers(graphs), outputs, warnings))
    }

    /// Returns the embedding that `embed` computes for each graph, such as a model's pooled node features.
    pub fn graph_embeddings(
        &self,
        graphs: &GraphDataset,
        embed: impl Fn(&M, &Batch) -> Tensor<2>,
    ) -> Result<Scores, PredictError> {
        let (outputs, warnings) = self.run_graphs(graphs, &|model, batch| embed(model, batch).into())?;
        Ok(Scores::new(numbers(graphs), false, outputs, None, warnings))
    }

    fn run_graphs(&self, graphs: &GraphDataset, forward: Forward<M>) -> Result<(Field, Vec<String>), PredictError> {
        if self.description.target != Target::Graphs {
            return Err(self.not_trained_for("graphs"));
        }
        let (graphs, warnings) = graphs.for_prediction(self.preprocessing())?;
        warnings.iter().for_each(warn);
        let sampler = GraphSampler::of_graphs(&graphs, 0..graphs.num_graphs())?;
        Ok((self.run(sampler.items(), &|items| sampler.sample(items, 0), forward)?, warnings))
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn description(&self) -> &Description {
        &self.description
    }

    pub(super) fn forward(model: &M, batch: &Batch) -> Outputs {
        model.forward_batch(batch).into()
    }

    pub(super) fn not_trained_for(&self, asked: &str) -> PredictError {
        let (trained, method) = match self.description.target {
            Target::Nodes(_) => ("nodes", "on(&graph)?.nodes"),
            Target::Links => ("links", "on(&graph)?.pairs"),
            Target::Graphs => ("graphs", "graphs"),
        };
        DataError::Invalid(format!("the model predicts {trained}, and not {asked}; call `{method}`")).into()
    }

    /// Runs the model on the items in mini-batches, and returns one row per item.
    pub(super) fn run<T: Clone>(
        &self,
        items: &[T],
        sample: &dyn Fn(&[T]) -> Result<Sample, DataError>,
        forward: Forward<M>,
    ) -> Result<Field, PredictError> {
        let size = self.description.batch_size.unwrap_or(usize::MAX).max(1);
        let (mut values, mut width) = (Vec::new(), self.labels().map_or(1, |labels| labels.num_outputs()));
        let limited = (self.memory_limit.zip(items.chunks(size).next()))
            .map(|(limit, first)| self.measure(limit, first, sample, forward).map(|cost| (limit, cost)))
            .transpose()?;
        let capacity = limited.as_ref().map_or(Capacity::UNLIMITED, |(limit, cost)| cost.capacity(*limit, 0));
        let size = limited
            .as_ref()
            .map_or(size, |(_, cost)| cost.items_within(capacity, size.min(items.len())));
        let mut waiting = Vec::from_iter(items.chunks(size).rev());
        while let Some(items) = waiting.pop() {
            let sample = sample(items)?;
            if let Some((limit, cost)) = &limited
                && !capacity.holds(&sample)
                && (items.len() == 1 || sample.is_whole())
            {
                let needed = cost.estimate_for(0, [sample.graph().num_nodes(), sample.graph().num_edges()]);
                let remedy = "train a model with smaller fan-outs or fewer features";
                return Err(MemoryError::OverLimit { limit: *limit, needed, remedy }.into());
            }
            // A batch that exceeds its budget samples fewer edges, which would make a prediction depend on the rest of
            // the batch. Split such a batch in two instead.
            if (sample.fanout_limit().is_some() || !capacity.holds(&sample)) && items.len() > 1 {
                waiting.extend(items.chunks(items.len().div_ceil(2)).rev());
                continue;
            }
            let batch = Batch::new(sample, &self.device);
            values.extend(guarded(|| {
                let outputs = forward(&self.model, &batch).of_seeds(&batch)?;
                width = outputs.dims()[1];
                download(outputs)
            })?);
        }
        Ok(Field::floats(width, values)?)
    }

    /// Measures the memory of running the model on these items as one mini-batch.
    fn measure<T: Clone>(
        &self,
        limit: u64,
        items: &[T],
        sample: &dyn Fn(&[T]) -> Result<Sample, DataError>,
        forward: Forward<M>,
    ) -> Result<Cost, PredictError> {
        let every_nth = |nth| sample(&Vec::from_iter(items.iter().step_by(nth).cloned()));
        let subject = Subject { items: items.len(), size: None, every_nth: &every_nth };
        Cost::measure(&self.device, Some(limit), subject, &|sample| {
            let batch = Batch::new(sample, &self.device);
            forward(&self.model, &batch).of_seeds(&batch).map(drop)
        })
    }

    /// Converts the model's raw outputs into scores, in the labels' units and with their class names.
    pub(super) fn scores(&self, keys: Vec<String>, outputs: Field, warnings: Vec<String>) -> Scores {
        let mut values = outputs.to_floats().to_vec();
        self.description.target_scale.restore_values(&mut values);
        let outputs = Field::floats(outputs.width(), values).expect("the rows are as they were");
        // With a custom loss, the outputs may have another width than the labels, and then do not predict them
        // directly.
        let labels = self.labels().filter(|labels| labels.num_outputs() == outputs.width());
        Scores::new(keys, self.description.target == Target::Links, outputs, labels, warnings)
    }

    fn labels(&self) -> Option<Labels> {
        self.preprocessing().labels()
    }
}

fn numbers(graphs: &GraphDataset) -> Vec<String> {
    (0..graphs.num_graphs()).map(|graph| graph.to_string()).collect()
}
