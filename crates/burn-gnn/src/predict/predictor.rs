use std::sync::Arc;

use burn::prelude::*;
use serde::Serialize;

use super::{
    TargetScale,
    description::{Description, Target},
};
use crate::{
    batch::{Batch, GraphModel, Outputs, PredictError, download, guarded},
    data::{DataError, Field, GraphDataset, GraphSampler, Labels, Preprocessing, Sample, Sampler, Scores},
    memory::warn,
};

/// A trained model with all that it needs to predict on new data. Cheap to clone, and threads can share it.
///
/// A task's `predictor` makes one, and a [`ModelFile`](super::ModelFile) loads one. Give it data as it was read:
/// it scales the columns, numbers the categories and adds reverse edges as training did.
#[derive(Debug, Clone)]
pub struct Predictor<M> {
    model: M,
    description: Arc<Description>,
    device: Device,
}

/// A model's rows for a batch's nodes, pairs or graphs.
pub(super) type Forward<'a, M> = &'a dyn Fn(&M, &Batch) -> Outputs;

impl<M: GraphModel> Predictor<M> {
    pub(crate) fn new(model: &M, description: Description, device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        Self { model: model.valid().to_device(&device), description: description.into(), device }
    }

    /// Keeps settings of your own with the model, such as those that make its layers.
    /// [`ModelFile::settings`](super::ModelFile::settings) gives them back.
    pub fn with_settings(mut self, settings: &impl Serialize) -> Result<Self, PredictError> {
        let settings = serde_json::to_value(settings)
            .map_err(|cause| DataError::Invalid(format!("the settings cannot be saved: {cause}")))?;
        Arc::make_mut(&mut self.description).settings = Some(settings);
        Ok(self)
    }

    /// The model, in evaluation mode.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// What was fitted on the training data.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.description.preprocessing
    }

    /// What turns the model's own outputs into the labels' units. Give it to a task that trains the model further.
    pub fn target_scale(&self) -> &TargetScale {
        &self.description.target_scale
    }

    /// Predicts each of some graphs, by its number. Any labels are ignored, and
    /// [`GraphDataset::unlabelled`] needs none.
    pub fn graphs(&self, graphs: &GraphDataset) -> Result<Scores, PredictError> {
        let (outputs, warnings) = self.run_graphs(graphs, &Self::forward)?;
        Ok(self.scores(numbers(graphs), outputs, warnings))
    }

    /// The row that `embed` gives for each graph, such as a model's pooled nodes.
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

    /// A row for each item, from batches of them.
    pub(super) fn run<T>(
        &self,
        items: &[T],
        sample: &dyn Fn(&[T]) -> Result<Sample, DataError>,
        forward: Forward<M>,
    ) -> Result<Field, PredictError> {
        let size = self.description.batch_size.unwrap_or(usize::MAX).max(1);
        let mut waiting = Vec::from_iter(items.chunks(size).rev());
        let (mut values, mut width) = (Vec::new(), self.labels().map_or(1, |labels| labels.num_outputs()));
        while let Some(items) = waiting.pop() {
            let sample = sample(items)?;
            // Over its budget a batch draws fewer edges, which would make a prediction depend on its company.
            if sample.fanout_limit().is_some() && items.len() > 1 {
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

    /// The model's own outputs, in the labels' terms.
    pub(super) fn scores(&self, keys: Vec<String>, outputs: Field, warnings: Vec<String>) -> Scores {
        let mut values = outputs.to_floats().to_vec();
        self.description.target_scale.restore_values(&mut values);
        let outputs = Field::floats(outputs.width(), values).expect("the rows are as they were");
        // Under a loss of the user's own, outputs of another width have a meaning of their own.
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
