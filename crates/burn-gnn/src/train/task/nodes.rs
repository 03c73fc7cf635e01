use burn::{
    optim::{ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};

use super::{
    SAMPLED_BATCH_SIZE, Task,
    evaluate::{evaluate, of_seeds, predict},
    fit::Plan,
};
use crate::{
    data::{
        Evaluation, Field, Neighbors, NodeDataset, NodeSampler, RandomWalks, Split, WalkSampler,
    },
    train::{GraphModel, Loader, TaskError},
};

/// Predicts the labels of nodes: classes, binary labels or values. See [`Task`] for more settings.
///
/// ```
/// use burn::{optim::AdamConfig, prelude::*};
/// use burn_gnn::{data::generate_communities, prelude::*};
///
/// let device = Device::flex().autodiff();
/// device.seed(0);
/// let dataset = generate_communities(500, 0)?;
/// let model = SgcConfig::new(dataset.input_width(), dataset.labels().num_outputs()).with_hops(2).init(&device);
///
/// let task = NodeTask::new(dataset, &device).with_epochs(30);
/// let model = task.fit(model, AdamConfig::new().init(), 0.05)?;
/// assert!(task.evaluate(&model, Split::Test)?.get(Metric::Accuracy)? > 0.7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type NodeTask = Task<NodeGoal>;

/// What is particular to a [`NodeTask`].
#[derive(Debug, Clone)]
pub struct NodeGoal {
    dataset: NodeDataset,
    neighbors: Option<Neighbors>,
    walks: Option<RandomWalks>,
    /// If it was set apart from that of training.
    in_evaluation: Option<Option<Neighbors>>,
}

impl NodeTask {
    /// A task of 200 epochs, each one step on the whole graph.
    pub fn new(dataset: NodeDataset, device: &Device) -> Self {
        Self::of(
            NodeGoal {
                dataset,
                neighbors: None,
                walks: None,
                in_evaluation: None,
            },
            device,
            200,
        )
    }

    /// Trains and evaluates on sampled neighbourhoods, by default of 1,024 seeds at a time.
    #[must_use]
    pub fn with_neighbors(mut self, neighbors: Neighbors) -> Self {
        (self.goal.neighbors, self.goal.walks) = (Some(neighbors), None);
        self
    }

    /// Trains on the subgraphs of random walks, whose size they set, and evaluates on the whole graph.
    #[must_use]
    pub fn with_random_walks(mut self, walks: RandomWalks) -> Self {
        (self.goal.neighbors, self.goal.walks) = (None, Some(walks));
        self
    }

    /// Evaluates and predicts on these neighbourhoods, or with `None` on the whole graph.
    #[must_use]
    pub fn with_evaluation_neighbors(mut self, neighbors: Option<Neighbors>) -> Self {
        self.goal.in_evaluation = Some(neighbors);
        self
    }

    /// The data set.
    pub fn dataset(&self) -> &NodeDataset {
        &self.goal.dataset
    }

    /// Trains a model that gives [`num_outputs`](crate::data::Labels::num_outputs) values for each node.
    pub fn fit<M: GraphModel + 'static>(
        &self,
        model: M,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<M, TaskError> {
        let (
            NodeGoal {
                dataset,
                neighbors,
                walks,
                ..
            },
            settings,
        ) = (&self.goal, &self.settings);
        if dataset.split(Split::Train).is_empty() {
            return Err(TaskError::EmptySplit(Split::Train));
        }
        let sampler = self.sampler(Split::Valid, self.evaluation_neighbors())?;
        let valid = self.for_evaluation(sampler.clone());
        let batch_size = settings.batch_size.unwrap_or(if neighbors.is_some() {
            SAMPLED_BATCH_SIZE
        } else {
            usize::MAX
        });
        let train = match walks {
            Some(walks) => settings.loader(WalkSampler::new(dataset, Split::Train, *walks)?, 1),
            None if neighbors.as_ref() == self.evaluation_neighbors() => settings
                .loader(sampler.with_nodes(dataset.split(Split::Train))?, batch_size)
                .sharing_graph_with(&valid),
            None => settings.loader(self.sampler(Split::Train, neighbors.as_ref())?, batch_size),
        };
        Plan::for_labels(&self.settings, dataset.labels(), train, valid).fit(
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
        let loader = self.for_evaluation(self.sampler(split, self.evaluation_neighbors())?);
        evaluate(
            &self.settings,
            &self.settings.for_evaluation(model),
            of_seeds,
            &loader,
            false,
        )
    }

    /// A model's outputs for every node of the labelled type, with a label or without.
    pub fn predict<M: GraphModel>(&self, model: &M) -> Result<Field, TaskError> {
        let all = self
            .sampler(Split::Test, self.evaluation_neighbors())?
            .with_nodes(0..self.goal.dataset.nodes().count())?;
        predict(
            &self.settings.for_evaluation(model),
            of_seeds,
            &self.for_evaluation(all),
        )
    }

    fn evaluation_neighbors(&self) -> Option<&Neighbors> {
        self.goal
            .in_evaluation
            .as_ref()
            .unwrap_or(&self.goal.neighbors)
            .as_ref()
    }

    fn sampler(
        &self,
        split: Split,
        neighbors: Option<&Neighbors>,
    ) -> Result<NodeSampler, TaskError> {
        Ok(neighbors.into_iter().try_fold(
            NodeSampler::new(&self.goal.dataset, split),
            NodeSampler::with_neighbors,
        )?)
    }

    fn for_evaluation(&self, sampler: NodeSampler) -> Loader {
        self.settings
            .evaluation_loader(sampler, self.evaluation_neighbors())
    }
}
