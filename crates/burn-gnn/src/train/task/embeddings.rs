use std::sync::Arc;

use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use serde_json::json;

use super::{
    Task,
    evaluate::{check_depth, predict, without_panics},
    identity,
    plan::Plan,
};
use crate::{
    batch::{Batch, Outputs, PredictError},
    data::{DataError, Field, GraphData, Metric, Neighbors, NodeSampler},
    train::{Loader, Run, TargetScale, TaskError},
    unsupervised::SelfSupervised,
};

/// A task that trains a [`SelfSupervised`] model on all nodes of a graph, without labels. The
/// [`unsupervised`](crate::unsupervised) module has an example.
///
/// There is no validation, so the result is the model of the last epoch. See [`Task`] for the settings that all tasks
/// share. A custom loss receives the model's loss for each seed node.
pub type EmbeddingTask = Task<EmbeddingGoal>;

/// The graph and the settings that are specific to an [`EmbeddingTask`].
#[derive(Debug, Clone)]
pub struct EmbeddingGoal {
    graph: GraphData,
    neighbors: Option<Neighbors>,
}

impl EmbeddingTask {
    /// Creates a task that by default trains for 200 epochs on the whole graph, which must be homogeneous.
    pub fn new(graph: GraphData, device: &Device) -> Self {
        let mut task = Self::of(EmbeddingGoal { graph, neighbors: None }, device, 200);
        task.settings.loss = Some(Arc::new(|losses, _| losses.mean()));
        task
    }

    /// Trains and embeds on sampled neighbourhoods, by default in mini-batches of 1,024 seed nodes.
    #[must_use]
    pub fn with_neighbors(mut self, neighbors: Neighbors) -> Self {
        self.goal.neighbors = Some(neighbors);
        self
    }

    /// Trains a model, and returns it in evaluation mode.
    pub fn fit<M: SelfSupervised + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<M, TaskError> {
        Ok(self.run(model, optimizer, learning_rate)?.model)
    }

    /// Trains a model as [`fit`](Self::fit) does, and returns it in a [`Run`] with the training history.
    pub fn run<M: SelfSupervised + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<Run<M>, TaskError> {
        let (EmbeddingGoal { graph, neighbors }, settings) = (&self.goal, &self.settings);
        let train = self.loader(self.sampler()?);
        let identity = || json!({ "graph": identity::of_graphs([graph]), "neighbours": neighbors.as_ref().map(Neighbors::identity) });
        settings.blaming_servers(|| {
            let model = settings.for_evaluation(&model);
            let memory = settings.plan_memory(&model, (&train, None), None)?;
            check_depth(&model, embed_seeds, &train, neighbors.as_ref())?;
            // The losses are random, so the model is tried out and identified by its embeddings.
            let plan = Plan {
                train,
                labels: None,
                forward: embed_seeds,
                metric: Metric::Loss,
                evaluate: None,
                memory,
                identity: &identity,
            };
            plan.run(settings, model, optimizer, learning_rate.into())
        })
    }

    /// Returns the embedding of every node of the graph, in order.
    pub fn embeddings<M: SelfSupervised>(&self, model: &M) -> Result<Field, TaskError> {
        let model = self.settings.for_evaluation(model);
        let all = self.loader(self.sampler()?.with_fixed_draws(self.settings.seed));
        without_panics(|| {
            check_depth(&model, embed_seeds, &all, self.goal.neighbors.as_ref())?;
            predict(&model, embed_seeds, &all, &TargetScale::none())
        })
    }

    fn sampler(&self) -> Result<NodeSampler, DataError> {
        let EmbeddingGoal { graph, neighbors } = &self.goal;
        if graph.is_heterogeneous() {
            return Err(DataError::Invalid("an `EmbeddingTask` needs a homogeneous graph".into()));
        }
        neighbors
            .iter()
            .try_fold(NodeSampler::of_type(graph, graph.nodes().name())?, NodeSampler::with_neighbors)
    }

    fn loader(&self, sampler: NodeSampler) -> Loader {
        self.settings.evaluation_loader(sampler, self.goal.neighbors.as_ref())
    }
}

fn embed_seeds<M: SelfSupervised>(model: &M, batch: &Batch) -> Result<Tensor<2>, PredictError> {
    Outputs::from(model.embed(batch)).of_seeds(batch)
}
