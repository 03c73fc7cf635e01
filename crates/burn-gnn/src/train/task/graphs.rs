use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn_data::internal::Fingerprint;
use serde_json::json;

use super::{
    Task,
    evaluate::{check_fitted, evaluate, predict, without_panics},
    identity,
    objective::Objective,
    plan::{Plan, of_labels},
    predictor::Trained,
};
use crate::{
    batch::of_seeds,
    data::{Evaluation, Field, GraphDataset, GraphSampler, Labels, Split},
    memory::MemoryEstimate,
    predict::{Predictor, Target},
    train::{GraphModel, Loader, Run, TargetScale, TaskError},
};

const BATCH_SIZE: usize = 32;

/// A task for graph classification or graph regression. The labels are classes, binary labels or regression targets.
///
/// See [`Task`] for the settings that all tasks share.
pub type GraphTask = Task<GraphGoal>;

/// The data set and the settings that are specific to a [`GraphTask`].
#[derive(Debug, Clone)]
pub struct GraphGoal {
    dataset: GraphDataset,
    budget: Option<[usize; 2]>,
}

impl GraphTask {
    /// Creates a task that by default trains for 100 epochs, on mini-batches of 32 graphs.
    pub fn new(dataset: GraphDataset, device: &Device) -> Self {
        Self::of(GraphGoal { dataset, budget: None }, device, 100)
    }

    /// Fills each mini-batch with graphs up to this total number of nodes or edges.
    ///
    /// The number of graphs in a mini-batch is then limited only if you also set a batch size.
    #[must_use]
    pub fn with_budget(mut self, nodes: usize, edges: usize) -> Self {
        self.goal.budget = Some([nodes, edges]);
        self
    }

    /// Returns the task's data set.
    pub fn dataset(&self) -> &GraphDataset {
        &self.goal.dataset
    }

    /// Trains a model, and returns it in evaluation mode as it was in the epoch with the best validation score.
    ///
    /// The model must output [`num_outputs`](crate::data::Labels::num_outputs) values per graph. Without a validation
    /// split, the result is the model from the last epoch.
    pub fn fit<M: GraphModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<M, TaskError> {
        Ok(self.run(model, optimizer, learning_rate)?.model)
    }

    /// Trains a model as [`fit`](Self::fit) does, and returns it in a [`Run`] with the training history and outcome.
    pub fn run<M: GraphModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<Run<M>, TaskError> {
        let (GraphGoal { dataset, budget }, settings) = (&self.goal, &self.settings);
        let [train, valid] = [Split::Train, Split::Valid].map(|split| self.loader(GraphSampler::new(dataset, split)));
        let identity = || {
            let splits = Split::ALL
                .iter()
                .fold(Fingerprint::default(), |sum, &split| sum.numbers(dataset.split(split)));
            json!({
                "graph": identity::of_graphs([dataset.joined()]),
                "graph's own fields": Fingerprint::default().fields(dataset.fields()).to_string(),
                "labels": Fingerprint::default().labels(dataset.labels()).to_string(),
                "split": splits.to_string(),
                "budget": budget,
            })
        };
        settings.blaming_servers(|| {
            let model = settings.for_evaluation(&model);
            let (labels, evaluate) = (self.labels(Split::Train), of_labels(settings, valid));
            let plan = Plan {
                memory: settings.plan_memory(&model, (&train, Some(&labels)), evaluate.as_ref())?,
                train,
                labels: Some(labels),
                forward: of_seeds,
                metric: settings.metric(Some(&self.labels(Split::Valid))),
                evaluate,
                identity: &identity,
            };
            plan.run(settings, model, optimizer, learning_rate.into())
        })
    }

    /// Estimates the peak memory of training this model, without training it and whatever the memory limit.
    ///
    /// The model is measured on scaled-down mini-batches, as for a [memory limit](Self::with_memory_limit), and with the
    /// same requirements.
    pub fn estimate_memory<M: GraphModel>(&self, model: &M) -> Result<MemoryEstimate, TaskError> {
        self.settings
            .estimate_memory(model, self.loader(GraphSampler::new(&self.goal.dataset, Split::Train)))
    }

    /// Evaluates a model on one split, and returns its loss and metrics.
    pub fn evaluate<M: GraphModel>(&self, model: &M, split: Split) -> Result<Evaluation, TaskError> {
        if self.goal.dataset.split(split).is_empty() {
            return Err(TaskError::EmptySplit(split));
        }
        check_fitted(self.goal.dataset.joined())?;
        let model = self.settings.for_evaluation(model);
        evaluate(
            (&self.settings, &self.objective(&model)?),
            &model,
            of_seeds,
            &self.loader(GraphSampler::new(&self.goal.dataset, split)),
            false,
        )
    }

    /// Returns a model's outputs for every graph of the data set, including graphs without a label.
    ///
    /// To predict on graphs other than this task's, use a [`predictor`](Self::predictor).
    pub fn predict<M: GraphModel>(&self, model: &M) -> Result<Field, TaskError> {
        check_fitted(self.goal.dataset.joined())?;
        let (model, all) = (self.settings.for_evaluation(model), self.loader(self.all_graphs()?));
        without_panics(|| predict(&model, of_seeds, &all, &self.objective(&model)?.scale))
    }

    /// Bundles a model that this task trained with the preprocessing of its data, to save it or to predict on new
    /// graphs.
    pub fn predictor<M: GraphModel>(&self, model: &M) -> Result<Predictor<M>, TaskError> {
        let trained = Trained {
            target: Target::Graphs,
            graph: self.goal.dataset.joined(),
            labels: Some(self.goal.dataset.labels()),
            neighbors: None,
            batch_size: Some(self.settings.batch_size.unwrap_or(BATCH_SIZE)),
            sampler: &|_| Ok(Box::new(self.all_graphs()?)),
        };
        trained.predictor(&self.settings, model, of_seeds, || self.target_scale(model))
    }

    /// Returns the scale that converts the model's raw outputs to the labels' units, which `evaluate` and `predict`
    /// apply.
    pub fn target_scale<M: GraphModel>(&self, model: &M) -> Result<TargetScale, TaskError> {
        Ok(self.objective(&self.settings.for_evaluation(model))?.scale)
    }

    fn objective<M: GraphModel>(&self, model: &M) -> Result<Objective, TaskError> {
        let split = Objective::split_to_fit(|split| self.goal.dataset.split(split).len());
        let loader = || Ok(self.loader(GraphSampler::new(&self.goal.dataset, split)));
        Objective::for_model(&self.settings, (split, Some(&self.labels(split))), (model, of_seeds), loader)
    }

    fn labels(&self, split: Split) -> Labels {
        self.goal.dataset.labels().select(self.goal.dataset.split(split))
    }

    fn all_graphs(&self) -> Result<GraphSampler, TaskError> {
        Ok(GraphSampler::of_graphs(&self.goal.dataset, 0..self.goal.dataset.num_graphs())?)
    }

    fn loader(&self, sampler: GraphSampler) -> Loader {
        let ([nodes, edges], batch_size) =
            self.goal.budget.map_or(([usize::MAX; 2], BATCH_SIZE), |budget| (budget, usize::MAX));
        self.settings
            .loader(sampler, self.settings.batch_size.unwrap_or(batch_size))
            .with_budget(nodes, edges)
    }
}
