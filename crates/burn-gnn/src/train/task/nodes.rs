use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn_data::internal::Fingerprint;
use serde_json::json;

use super::{
    SAMPLED_BATCH_SIZE, Task,
    evaluate::{check_depth, check_fitted, evaluate, predict, without_panics},
    identity,
    objective::Objective,
    plan::{Plan, of_labels},
    predictor::Trained,
};
use crate::{
    batch::of_seeds,
    data::{Evaluation, Field, Labels, Neighbors, NodeDataset, NodeSampler, RandomWalks, Split, WalkSampler},
    memory::{MemoryEstimate, warn},
    predict::{Predictor, Target},
    train::{GraphModel, Loader, Run, TargetScale, TaskError},
};

/// A task for node classification or node regression. The labels are classes, binary labels or regression targets.
///
/// See [`Task`] for the settings that all tasks share.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::{data::generate_communities, prelude::*};
///
/// let device = Device::flex().autodiff();
/// device.seed(0);
/// let dataset = generate_communities(500, 0)?;
/// let model = SgcConfig::new(dataset.input_width(), dataset.labels().num_outputs()).with_hops(2).init(&device);
///
/// let task = NodeTask::new(dataset, &device).with_epochs(30);
/// let model = task.fit(model, FusedAdamConfig::new().init(), 0.05)?;
/// assert!(task.evaluate(&model, Split::Test)?.get(Metric::Accuracy)? > 0.7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type NodeTask = Task<NodeGoal>;

/// The data set and the settings that are specific to a [`NodeTask`].
#[derive(Debug, Clone)]
pub struct NodeGoal {
    dataset: NodeDataset,
    neighbors: Option<Neighbors>,
    walks: Option<RandomWalks>,
    /// The sampling for evaluation, if it was set separately from training. `Some(None)` means the whole graph.
    in_evaluation: Option<Option<Neighbors>>,
}

impl NodeTask {
    /// Creates a task that trains for 200 epochs by default. Each epoch is one step on the whole graph.
    pub fn new(dataset: NodeDataset, device: &Device) -> Self {
        Self::of(NodeGoal { dataset, neighbors: None, walks: None, in_evaluation: None }, device, 200)
    }

    /// Trains and evaluates on mini-batches from neighbour sampling. The default batch size is 1,024 seed nodes.
    #[must_use]
    pub fn with_neighbors(mut self, neighbors: Neighbors) -> Self {
        (self.goal.neighbors, self.goal.walks) = (Some(neighbors), None);
        self
    }

    /// Trains on subgraphs that are induced by random walks, as in GraphSAINT, and evaluates on the whole graph.
    ///
    /// The size of a mini-batch is set by `walks`, and not by the task's batch size.
    #[must_use]
    pub fn with_random_walks(mut self, walks: RandomWalks) -> Self {
        (self.goal.neighbors, self.goal.walks) = (None, Some(walks));
        self
    }

    /// Sets the neighbour sampling for evaluation and prediction, separately from training. `None` uses the whole
    /// graph.
    #[must_use]
    pub fn with_evaluation_neighbors(mut self, neighbors: Option<Neighbors>) -> Self {
        self.goal.in_evaluation = Some(neighbors);
        self
    }

    /// Returns the task's data set.
    pub fn dataset(&self) -> &NodeDataset {
        &self.goal.dataset
    }

    /// Trains a model, and returns it in evaluation mode as it was in the epoch with the best validation score.
    ///
    /// The model must output [`num_outputs`](crate::data::Labels::num_outputs) values per node. Without a validation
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
        let (NodeGoal { dataset, neighbors, walks, .. }, settings) = (&self.goal, &self.settings);
        if dataset.split(Split::Train).is_empty() {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        self.warnings().into_iter().for_each(warn);
        let [train, valid] = self.loaders()?;
        let identity = || {
            let splits = Split::ALL
                .iter()
                .fold(Fingerprint::default(), |sum, &split| sum.numbers(dataset.split(split)));
            json!({
                "graph": identity::of_graphs([dataset.graph()]),
                "labels": Fingerprint::default().labels(dataset.labels()).to_string(),
                "split": splits.to_string(),
                "neighbours": neighbors.as_ref().map(Neighbors::identity),
                "neighbours in evaluation": self.evaluation_neighbors().map(Neighbors::identity),
                "random walks": walks.as_ref().map(RandomWalks::identity),
            })
        };
        settings.blaming_servers(|| {
            let model = settings.for_evaluation(&model);
            let (labels, evaluate) = (self.labels(Split::Train), of_labels(settings, valid.clone()));
            let memory = settings.plan_memory(&model, (&train, Some(&labels)), evaluate.as_ref())?;
            check_depth(&model, of_seeds, &train, neighbors.as_ref())?;
            if !self.evaluates_as_it_trains() {
                check_depth(&model, of_seeds, &valid, self.evaluation_neighbors())?;
            }
            let plan = Plan {
                train,
                labels: Some(labels),
                forward: of_seeds,
                metric: settings.metric(Some(&self.labels(Split::Valid))),
                evaluate,
                memory,
                identity: &identity,
            };
            plan.run(settings, model, optimizer, learning_rate.into())
        })
    }

    /// Estimates the peak memory of training this model, without training it and whatever the memory limit.
    ///
    /// The model is measured on scaled-down mini-batches, as for a [memory limit](Self::with_memory_limit), and with
    /// the same requirements.
    pub fn estimate_memory<M: GraphModel>(&self, model: &M) -> Result<MemoryEstimate, TaskError> {
        let [train, _] = self.loaders()?;
        self.settings.estimate_memory(model, train)
    }

    /// Returns warnings of possible data leakage, such as timestamps that the task ignores. `fit` and `run` print them.
    pub fn warnings(&self) -> Vec<String> {
        let NodeGoal { dataset, neighbors, .. } = &self.goal;
        let is_bound = [neighbors.as_ref(), self.evaluation_neighbors()]
            .iter()
            .all(|neighbors| neighbors.and_then(Neighbors::time_bound).is_some());
        let ignores_times = dataset.graph().has_times() && !dataset.is_split_by_time() && !is_bound;
        Vec::from_iter(ignores_times.then(|| {
            "the graph has times, but this task ignores them, so the model can see future data. To prevent that \
             leakage, split with `NodeDataset::with_time_split` (or `--split-by-time`), or sample with \
             `Neighbors::with_time_bound`"
                .into()
        }))
    }

    /// Evaluates a model on one split, and returns its loss and metrics.
    pub fn evaluate<M: GraphModel>(&self, model: &M, split: Split) -> Result<Evaluation, TaskError> {
        if self.goal.dataset.split(split).is_empty() {
            return Err(TaskError::EmptySplit(split));
        }
        check_fitted(self.goal.dataset.graph())?;
        let loader = self.for_evaluation(self.sampler(split, self.evaluation_neighbors())?);
        let model = self.settings.for_evaluation(model);
        check_depth(&model, of_seeds, &loader, self.evaluation_neighbors())?;
        evaluate((&self.settings, &self.objective(&model)?), &model, of_seeds, &loader, false)
    }

    /// Returns a model's outputs for every node of the labelled node type, including nodes without a label.
    ///
    /// To predict on data other than this task's, use a [`predictor`](Self::predictor).
    pub fn predict<M: GraphModel>(&self, model: &M) -> Result<Field, TaskError> {
        check_fitted(self.goal.dataset.graph())?;
        let all = self.all_nodes(self.evaluation_neighbors())?;
        let (model, loader) = (self.settings.for_evaluation(model), self.for_evaluation(all));
        without_panics(|| {
            check_depth(&model, of_seeds, &loader, self.evaluation_neighbors())?;
            predict(&model, of_seeds, &loader, &self.objective(&model)?.scale)
        })
    }

    /// Bundles a model that this task trained with the preprocessing of its data, to save it or to predict on new data.
    pub fn predictor<M: GraphModel>(&self, model: &M) -> Result<Predictor<M>, TaskError> {
        let dataset = &self.goal.dataset;
        let trained = Trained {
            target: Target::Nodes(dataset.nodes().name().into()),
            graph: dataset.graph(),
            labels: Some(dataset.labels()),
            neighbors: self.evaluation_neighbors(),
            batch_size: self
                .evaluation_neighbors()
                .map(|_| self.settings.batch_size.unwrap_or(SAMPLED_BATCH_SIZE)),
            sampler: &|neighbors| Ok(Box::new(self.all_nodes(neighbors)?)),
        };
        trained.predictor(&self.settings, model, of_seeds, || self.target_scale(model))
    }

    /// Returns the scale that converts the model's raw outputs to the labels' units, which `evaluate` and `predict`
    /// apply.
    pub fn target_scale<M: GraphModel>(&self, model: &M) -> Result<TargetScale, TaskError> {
        Ok(self.objective(&self.settings.for_evaluation(model))?.scale)
    }

    /// The loaders for training and for validation.
    fn loaders(&self) -> Result<[Loader; 2], TaskError> {
        let (NodeGoal { dataset, neighbors, walks, .. }, settings) = (&self.goal, &self.settings);
        let sampler = self.sampler(Split::Valid, self.evaluation_neighbors())?;
        let valid = self.for_evaluation(sampler.clone());
        let batch_size =
            settings
                .batch_size
                .unwrap_or(if neighbors.is_some() { SAMPLED_BATCH_SIZE } else { usize::MAX });
        let train = match walks {
            Some(walks) => settings.loader(WalkSampler::new(dataset, Split::Train, *walks)?, 1),
            None if self.evaluates_as_it_trains() => settings
                .loader(sampler.with_nodes(dataset.split(Split::Train))?, batch_size)
                .sharing_graph_with(&valid),
            None => settings.loader(self.sampler(Split::Train, neighbors.as_ref())?, batch_size),
        };
        Ok([train, valid])
    }

    /// Whether training and evaluation see the same graph, with the same sampling.
    fn evaluates_as_it_trains(&self) -> bool {
        self.goal.neighbors.as_ref() == self.evaluation_neighbors() && !self.goal.dataset.is_split_by_time()
    }

    fn objective<M: GraphModel>(&self, model: &M) -> Result<Objective, TaskError> {
        let split = Objective::split_to_fit(|split| self.goal.dataset.split(split).len());
        let loader = || Ok(self.for_evaluation(self.sampler(split, self.evaluation_neighbors())?));
        Objective::for_model(&self.settings, (split, Some(&self.labels(split))), (model, of_seeds), loader)
    }

    fn labels(&self, split: Split) -> Labels {
        self.goal.dataset.labels().select(self.goal.dataset.split(split))
    }

    fn evaluation_neighbors(&self) -> Option<&Neighbors> {
        self.goal.in_evaluation.as_ref().unwrap_or(&self.goal.neighbors).as_ref()
    }

    fn sampler(&self, split: Split, neighbors: Option<&Neighbors>) -> Result<NodeSampler, TaskError> {
        Ok(neighbors
            .into_iter()
            .try_fold(NodeSampler::new(&self.goal.dataset, split), NodeSampler::with_neighbors)?)
    }

    fn all_nodes(&self, neighbors: Option<&Neighbors>) -> Result<NodeSampler, TaskError> {
        let all = 0..self.goal.dataset.nodes().count();
        Ok(self.sampler(Split::Test, neighbors)?.with_nodes(all)?)
    }

    fn for_evaluation(&self, sampler: NodeSampler) -> Loader {
        self.settings
            .evaluation_loader(sampler.with_fixed_draws(self.settings.seed), self.evaluation_neighbors())
    }
}
