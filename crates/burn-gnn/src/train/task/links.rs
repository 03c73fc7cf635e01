use burn::{
    module::ModuleDisplay,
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
    plan::{Evaluate, Plan},
    predictor::Trained,
    ranking::Ranking,
};
use crate::{
    batch::of_seeds,
    data::{
        DataError, Evaluation, Field, LinkDataset, LinkSampler, Links, Negatives, Neighbors, NodeSampler, Split,
        TimeBound,
    },
    memory::{MemoryEstimate, warn},
    nn::Decoder,
    predict::{Predictor, Target},
    train::{GraphModel, LinkModel, Loader, Run, TargetScale, TaskError},
};

const NEGATIVES: usize = 8;
/// The default on the whole graph. A batch's own links are excluded from message passing, so each batch must be small
/// enough to leave most edges in place.
const BATCHES_PER_EPOCH: usize = 10;
/// Ranking scores pairs with a matrix product, which is at least this many times cheaper per pair than training.
const RANKED_PER_TRAINED: usize = 32;
/// The minimum number of links that validation ranks, however large the graph is.
const LEAST_RANKED: usize = 512;

/// A task for link prediction: it predicts whether links exist, or predicts their labels.
///
/// See [`Task`] for the settings that all tasks share.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::{data::{EdgeSplit, generate_communities}, prelude::*};
///
/// let device = Device::flex().autodiff();
/// let dataset = EdgeSplit::new(0.05, 0.1).apply(generate_communities(300, 0)?.graph())?;
/// let model = LinkModel::new(GcnConfig::new(200, 16).init(&device), DotProduct::new());
///
/// let task = LinkTask::new(dataset, &device).with_epochs(2);
/// let model = task.fit(model, FusedAdamConfig::new().init(), 0.01)?;
/// println!("{}", task.evaluate(&model, Split::Test)?.get(Metric::HitsAt(10))?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type LinkTask = Task<LinkGoal>;

/// The data set and the settings that are specific to a [`LinkTask`].
#[derive(Debug, Clone)]
pub struct LinkGoal {
    dataset: LinkDataset,
    neighbors: Option<Neighbors>,
    negatives: Option<Negatives>,
    excludes: Option<bool>,
    ranks_among_all: Option<bool>,
}

impl LinkTask {
    /// Creates a task that trains for 100 epochs by default. Each epoch splits the training links into ten
    /// mini-batches, and each mini-batch runs on the whole graph.
    ///
    /// If the links have no labels, each link gets 8 negative samples by default.
    pub fn new(dataset: LinkDataset, device: &Device) -> Self {
        let is_labelled = Split::ALL.iter().any(|&split| dataset.links(split).labels().is_some());
        Self::of(
            LinkGoal {
                dataset,
                neighbors: None,
                negatives: (!is_labelled).then(|| Negatives::new(NEGATIVES)),
                excludes: None,
                ranks_among_all: None,
            },
            device,
            100,
        )
    }

    /// Trains and evaluates on mini-batches from neighbour sampling. The default batch size is 1,024 seed links.
    #[must_use]
    pub fn with_neighbors(mut self, neighbors: Neighbors) -> Self {
        self.goal.neighbors = Some(neighbors);
        self
    }

    /// Configures negative sampling, or turns it off with `None`.
    ///
    /// This also decides which endpoints of a link are replaced by candidates when ranking metrics are computed.
    #[must_use]
    pub fn with_negatives(mut self, negatives: impl Into<Option<Negatives>>) -> Self {
        self.goal.negatives = negatives.into();
        self
    }

    /// Sets whether the seed links of a training mini-batch are excluded from message passing in that mini-batch,
    /// together with their duplicates and reverses.
    ///
    /// By default they are excluded, unless sampling uses [`TimeBound::Before`], which already keeps each link out of
    /// its own neighbourhood.
    #[must_use]
    pub fn with_exclusion(mut self, excludes: bool) -> Self {
        self.goal.excludes = Some(excludes);
        self
    }

    /// Sets whether a link without labels is ranked against all nodes, or only against its own negative samples.
    ///
    /// The default is all nodes. Ranking against the negative samples is faster. Under a time bound it is the only
    /// option, and therefore the default.
    ///
    /// If you do not call this method, validation during training ranks only a fixed subset of the links of a large
    /// graph, so that it takes no longer than a training epoch. [`evaluate`](Self::evaluate) always ranks all links.
    #[must_use]
    pub fn with_ranking_among_all(mut self, ranks_among_all: bool) -> Self {
        self.goal.ranks_among_all = Some(ranks_among_all);
        self
    }

    /// Returns the task's data set.
    pub fn dataset(&self) -> &LinkDataset {
        &self.goal.dataset
    }

    /// Trains an encoder and a decoder, and returns them in evaluation mode as they were in the epoch with the best
    /// validation score.
    ///
    /// Without a validation split, the result is the model from the last epoch.
    pub fn fit<E, D>(
        &self,
        model: LinkModel<E, D>,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<LinkModel<E, D>, TaskError>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        Ok(self.run(model, optimizer, learning_rate)?.model)
    }

    /// Trains a model as [`fit`](Self::fit) does, and returns it in a [`Run`] with the training history and outcome.
    pub fn run<E, D>(
        &self,
        model: LinkModel<E, D>,
        optimizer: ModuleOptimizer,
        learning_rate: impl Into<ModuleLrScheduler>,
    ) -> Result<Run<LinkModel<E, D>>, TaskError>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        self.warnings().into_iter().for_each(warn);
        let LinkGoal { dataset, neighbors, negatives, .. } = &self.goal;
        let (links, train) = (dataset.links(Split::Train), self.training_loader()?);
        let evaluate = (!dataset.links(Split::Valid).is_empty())
            .then(|| self.evaluator(Split::Valid, self.most_ranked_in_validation()))
            .transpose()?;
        let identity = || {
            let all = Split::ALL.map(|split| dataset.links(split));
            let labels = all.iter().filter_map(|links| links.labels());
            json!({
                "graph": identity::of_graphs(Split::ALL.map(|split| dataset.graph(split))),
                "labels": labels.fold(Fingerprint::default(), Fingerprint::labels).to_string(),
                "split": all.into_iter().fold(Fingerprint::default(), Fingerprint::links).to_string(),
                "neighbours": neighbors.as_ref().map(Neighbors::identity),
                "negatives": negatives.as_ref().map(Negatives::identity),
                "exclusion": self.excludes(),
                "ranking among all": self.ranks_among_all(),
            })
        };
        let settings = &self.settings;
        settings.blaming_servers(|| {
            let model = settings.for_evaluation(&model);
            let memory = settings.plan_memory(&model, (&train, links.labels()), evaluate.as_ref())?;
            check_depth(&model, LinkModel::score, &train, neighbors.as_ref())?;
            let plan = Plan {
                train,
                labels: links.labels().cloned(),
                forward: LinkModel::score,
                metric: settings.metric(dataset.links(Split::Valid).labels().or(links.labels())),
                evaluate,
                memory,
                identity: &identity,
            };
            plan.run(settings, model, optimizer, learning_rate.into())
        })
    }

    /// Estimates the peak memory of training this model, without training it and whatever the memory limit.
    ///
    /// The model is measured on scaled-down mini-batches, as for a [memory limit](Self::with_memory_limit), and with the
    /// same requirements.
    pub fn estimate_memory<E, D>(&self, model: &LinkModel<E, D>) -> Result<MemoryEstimate, TaskError>
    where
        E: GraphModel + ModuleDisplay,
        D: Decoder + ModuleDisplay,
    {
        self.settings.estimate_memory(model, self.training_loader()?)
    }

    /// Returns warnings of possible data leakage: timestamps that the task ignores, and held-out links that the model
    /// can see. `fit` and `run` print them.
    pub fn warnings(&self) -> Vec<String> {
        let (dataset, mut warnings) = (&self.goal.dataset, Vec::new());
        let has_times = dataset.graph(Split::Train).has_times();
        if has_times && !dataset.is_split_by_time() && self.time_bound().is_none() {
            warnings.push(
                "the graph has times, but this task ignores them, so training may see future data. To prevent that \
                 leakage, split with `EdgeSplit::by_time`, or sample with `Neighbors::with_time_bound`"
                    .into(),
            );
        }
        for split in [Split::Valid, Split::Test] {
            let (leaked, all) = (dataset.leaked_links(split), dataset.links(split).len());
            if leaked > 0 {
                warnings.push(format!(
                    "{leaked} of the {all} {split} links are also training links or edges of the graph, so the \
                     {split} metrics are too optimistic"
                ));
            }
        }
        warnings
    }

    /// Evaluates a model on one split, and returns its loss and metrics.
    ///
    /// Classification metrics such as ROC-AUC compare the links with their negative samples.
    pub fn evaluate<E, D>(&self, model: &LinkModel<E, D>, split: Split) -> Result<Evaluation, TaskError>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        if self.goal.dataset.links(split).is_empty() {
            return Err(TaskError::EmptySplit(split));
        }
        check_fitted(self.goal.dataset.graph(split))?;
        let model = self.settings.for_evaluation(model);
        if self.goal.neighbors.is_some() {
            let loader = self.pairs(&self.goal.dataset, split, None)?;
            check_depth(&model, LinkModel::score, &loader, self.goal.neighbors.as_ref())?;
        }
        self.evaluator(split, usize::MAX)?(&model, &self.objective(&model)?)
    }

    /// Returns a model's outputs for the given links, with message passing on the graph of the test split.
    ///
    /// To predict on another graph, use a [`predictor`](Self::predictor).
    pub fn predict<E, D>(&self, model: &LinkModel<E, D>, links: Links) -> Result<Field, TaskError>
    where
        E: GraphModel + ModuleDisplay,
        D: Decoder + ModuleDisplay,
    {
        check_fitted(self.goal.dataset.graph(Split::Test))?;
        let asked = LinkDataset::new(self.goal.dataset.graph(Split::Test).clone()).with_links(Split::Test, links)?;
        let (model, loader) = (self.settings.for_evaluation(model), self.pairs(&asked, Split::Test, None)?);
        without_panics(|| {
            check_depth(&model, LinkModel::score, &loader, self.goal.neighbors.as_ref())?;
            predict(&model, LinkModel::score, &loader, &self.objective(&model)?.scale)
        })
    }

    /// Bundles a model that this task trained with the preprocessing of its data, to save it or to predict on new data.
    pub fn predictor<E, D>(&self, model: &LinkModel<E, D>) -> Result<Predictor<LinkModel<E, D>>, TaskError>
    where
        E: GraphModel + ModuleDisplay,
        D: Decoder + ModuleDisplay,
    {
        let LinkGoal { dataset, neighbors, .. } = &self.goal;
        let split = Objective::split_to_fit(|split| dataset.links(split).len());
        let trained = Trained {
            target: Target::Links,
            graph: dataset.graph(Split::Train),
            labels: dataset.links(split).labels(),
            neighbors: neighbors.as_ref(),
            batch_size: neighbors.as_ref().map(|_| self.settings.batch_size.unwrap_or(SAMPLED_BATCH_SIZE)),
            sampler: &|neighbors| {
                let sampler = LinkSampler::new(dataset, split);
                Ok(Box::new(neighbors.into_iter().try_fold(sampler, LinkSampler::with_neighbors)?))
            },
        };
        trained.predictor(&self.settings, model, LinkModel::score, || self.target_scale(model))
    }

    /// Returns the scale that converts the model's raw outputs to the labels' units, which `evaluate` and `predict`
    /// apply.
    pub fn target_scale<E, D>(&self, model: &LinkModel<E, D>) -> Result<TargetScale, TaskError>
    where
        E: GraphModel + ModuleDisplay,
        D: Decoder + ModuleDisplay,
    {
        Ok(self.objective(&self.settings.for_evaluation(model))?.scale)
    }

    fn objective<E, D>(&self, model: &LinkModel<E, D>) -> Result<Objective, TaskError>
    where
        E: GraphModel + ModuleDisplay,
        D: Decoder + ModuleDisplay,
    {
        let dataset = &self.goal.dataset;
        let split = Objective::split_to_fit(|split| dataset.links(split).len());
        let labels = (split, dataset.links(split).labels());
        Objective::for_model(&self.settings, labels, (model, LinkModel::score), || self.pairs(dataset, split, None))
    }

    fn training_loader(&self) -> Result<Loader, TaskError> {
        let LinkGoal { dataset, neighbors, negatives, .. } = &self.goal;
        let links = dataset.links(Split::Train).len();
        let batch_size = if neighbors.is_some() { SAMPLED_BATCH_SIZE } else { links.div_ceil(BATCHES_PER_EPOCH) };
        let sampler = self.sampler(dataset, Split::Train, *negatives)?.with_exclusion(self.excludes());
        Ok(self.settings.loader(sampler, self.settings.batch_size.unwrap_or(batch_size)))
    }

    /// Whether a mini-batch's own links are removed from its graph.
    fn excludes(&self) -> bool {
        self.goal.excludes.unwrap_or(self.time_bound() != Some(TimeBound::Before))
    }

    fn ranks_among_all(&self) -> bool {
        self.goal.ranks_among_all.unwrap_or(self.time_bound().is_none())
    }

    /// An evaluation loader over a split's links.
    fn pairs(&self, dataset: &LinkDataset, split: Split, negatives: Option<Negatives>) -> Result<Loader, TaskError> {
        Ok(self.for_evaluation(self.sampler(dataset, split, negatives)?.with_fixed_draws(self.settings.seed)))
    }

    fn time_bound(&self) -> Option<TimeBound> {
        self.goal.neighbors.as_ref()?.time_bound()
    }

    fn sampler(
        &self,
        dataset: &LinkDataset,
        split: Split,
        negatives: Option<Negatives>,
    ) -> Result<LinkSampler, TaskError> {
        let sampler = negatives.into_iter().fold(LinkSampler::new(dataset, split), LinkSampler::with_negatives);
        Ok(self.goal.neighbors.iter().try_fold(sampler, LinkSampler::with_neighbors)?)
    }

    fn for_evaluation(&self, sampler: impl crate::data::Sampler + 'static) -> Loader {
        self.settings.evaluation_loader(sampler, self.goal.neighbors.as_ref())
    }

    /// The number of links that validation may rank. Ranking every link against every node takes links × nodes scores,
    /// which on a large graph costs as much as many training epochs.
    fn most_ranked_in_validation(&self) -> usize {
        let LinkGoal { dataset, negatives, ranks_among_all, .. } = &self.goal;
        if ranks_among_all.is_some() {
            return usize::MAX;
        }
        let negatives = negatives.unwrap_or(Negatives::new(0));
        let trained = dataset.links(Split::Train).len().saturating_mul(1 + negatives.count());
        let scores_per_link = dataset.graph(Split::Valid).num_nodes() * negatives.ends().len();
        (trained.saturating_mul(RANKED_PER_TRAINED) / scores_per_link.max(1)).max(LEAST_RANKED)
    }

    fn evaluator<E, D>(&self, split: Split, most_ranked: usize) -> Result<Evaluate<LinkModel<E, D>>, TaskError>
    where
        E: GraphModel + ModuleDisplay + 'static,
        D: Decoder + ModuleDisplay + 'static,
    {
        let (LinkGoal { dataset, neighbors, negatives, .. }, settings) = (&self.goal, self.settings.clone());
        let (graph, is_ranked) = (dataset.graph(split), dataset.links(split).labels().is_none());
        let among_all = is_ranked && self.ranks_among_all();
        if among_all && self.time_bound().is_some() {
            return Err(DataError::Invalid(
                "links cannot be ranked among all nodes under a time bound, because a node's embedding then depends on \
                 the link's time; use `with_ranking_among_all(false)`".into(),
            )
            .into());
        }
        let ranking =
            among_all.then(|| Ranking::new(dataset, split, negatives.unwrap_or(Negatives::new(0)).ends(), most_ranked));
        let mut nodes = Vec::new();
        for set in ranking.iter().flat_map(Ranking::node_sets) {
            let sampler = neighbors
                .iter()
                .try_fold(NodeSampler::of_type(graph, graph.node_sets()[set].name())?, NodeSampler::with_neighbors)?;
            nodes.push((set, self.for_evaluation(sampler.with_fixed_draws(settings.seed))));
        }
        let (pairs, among_negatives) =
            (self.pairs(dataset, split, *negatives)?, is_ranked && !among_all && negatives.is_some());
        Ok(Box::new(move |model, objective| {
            let mut evaluation = evaluate((&settings, objective), model, LinkModel::score, &pairs, among_negatives)?;
            if let Some(ranking) = &ranking {
                let embeddings = nodes
                    .iter()
                    .map(|(set, loader)| Ok((*set, predict(&model.encoder, of_seeds, loader, &TargetScale::none())?)))
                    .collect::<Result<_, TaskError>>()?;
                ranking.rank(
                    &model.decoder,
                    &embeddings,
                    &settings.device.clone().without_autodiff(),
                    &mut evaluation,
                )?;
            }
            Ok(evaluation)
        }))
    }
}
