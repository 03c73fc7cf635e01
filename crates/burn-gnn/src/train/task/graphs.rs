use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};

use super::{
    Task,
    evaluate::{evaluate, of_seeds, predict},
    fit::Plan,
};
use crate::{
    data::{Evaluation, Field, GraphDataset, GraphSampler, Split},
    train::{GraphModel, Loader, TaskError},
};

const BATCH_SIZE: usize = 32;

/// Predicts the labels of whole graphs: classes, binary labels or values. See [`Task`] for more settings.
pub type GraphTask = Task<GraphGoal>;

/// What is particular to a [`GraphTask`].
#[derive(Debug, Clone)]
pub struct GraphGoal {
    dataset: GraphDataset,
    budget: Option<[usize; 2]>,
}

impl GraphTask {
    /// A task of 100 epochs, in batches of 32 graphs.
    pub fn new(dataset: GraphDataset, device: &Device) -> Self {
        Self::of(
            GraphGoal {
                dataset,
                budget: None,
            },
            device,
            100,
        )
    }

    /// Fills each batch up to this many nodes or edges, and to the batch size only if one is set.
    #[must_use]
    pub fn with_budget(mut self, nodes: usize, edges: usize) -> Self {
        self.goal.budget = Some([nodes, edges]);
        self
    }

    /// The data set.
    pub fn dataset(&self) -> &GraphDataset {
        &self.goal.dataset
    }

    /// Trains a model that gives [`num_outputs`](crate::data::Labels::num_outputs) values for each graph.
    pub fn fit<M: GraphModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<M, TaskError> {
        let [train, valid] = [Split::Train, Split::Valid]
            .map(|split| self.loader(GraphSampler::new(&self.goal.dataset, split)));
        Plan::for_labels(&self.settings, self.goal.dataset.labels(), train, valid).fit(
            &self.settings,
            model,
            optimizer,
            learning_rate.into(),
        )
    }

    /// A model's results on one split.
    pub fn evaluate<M: GraphModel>(
        &self,
        model: &M,
        split: Split,
    ) -> Result<Evaluation, TaskError> {
        if self.goal.dataset.split(split).is_empty() {
            return Err(TaskError::EmptySplit(split));
        }
        evaluate(
            &self.settings,
            &self.settings.for_evaluation(model),
            of_seeds,
            &self.loader(GraphSampler::new(&self.goal.dataset, split)),
            false,
        )
    }

    /// A model's outputs for every graph, with a label or without.
    pub fn predict<M: GraphModel>(&self, model: &M) -> Result<Field, TaskError> {
        let all = GraphSampler::of_graphs(&self.goal.dataset, 0..self.goal.dataset.num_graphs())?;
        predict(
            &self.settings.for_evaluation(model),
            of_seeds,
            &self.loader(all),
        )
    }

    fn loader(&self, sampler: GraphSampler) -> Loader {
        let ([nodes, edges], batch_size) = self
            .goal
            .budget
            .map_or(([usize::MAX; 2], BATCH_SIZE), |budget| (budget, usize::MAX));
        self.settings
            .loader(sampler, self.settings.batch_size.unwrap_or(batch_size))
            .with_budget(nodes, edges)
    }
}
