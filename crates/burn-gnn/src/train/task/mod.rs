//! Tasks, which train and evaluate a model without a hand-written batcher or training step.

mod checkpoints;
mod devices;
mod embeddings;
mod evaluate;
mod fit;
mod forces;
mod graphs;
mod identity;
mod links;
mod memory;
mod nodes;
mod objective;
mod plan;
mod predictor;
mod ranking;
mod score;
mod standing;
mod validation;

use std::{fmt, path::PathBuf, sync::Arc};

use burn::prelude::*;
use objective::ClassWeights;

use super::{Batch, ForceLoss, Loader, MixedPrecision, TargetScale, loss::Loss};
use crate::{
    batch::loader::Transform,
    data::{Evaluation, LabelKind, Labels, Metric, Neighbors, Sampler},
};

pub use embeddings::{EmbeddingGoal, EmbeddingTask};
pub use evaluate::Predictions;
pub use forces::{ForceGoal, ForceTask};
pub use graphs::{GraphGoal, GraphTask};
pub use links::{LinkGoal, LinkTask};
pub use nodes::{NodeGoal, NodeTask};

const SAMPLED_BATCH_SIZE: usize = 1024;

type Observer = Arc<dyn Fn(usize, &Evaluation) + Send + Sync>;
type MetricFn = Arc<dyn Fn(&Predictions) -> f64 + Send + Sync>;

/// Trains a model on a data set with burn-train's learner, and evaluates it.
///
/// You create a task as a [`NodeTask`], a [`LinkTask`], a [`GraphTask`], a [`ForceTask`] or an [`EmbeddingTask`], and
/// all of them share the settings on this page.
///
/// A task's `fit` method returns the model from the epoch with the best validation score, in evaluation mode. Without a
/// validation split, it returns the model from the last epoch. Its learning rate argument is either a number or one of
/// Burn's schedulers, which advances once per optimiser step. The `run` method trains in the same way, but also returns
/// the [history and the outcome](super::Run).
#[derive(Clone)]
pub struct Task<G> {
    goal: G,
    settings: Settings,
}

#[derive(Clone)]
struct Settings {
    /// The main device. It always has autodiff, and keeps the caller's choice of gradient checkpointing.
    device: Device,
    /// Further devices that train together with the main one.
    other_devices: Vec<Device>,
    is_data_parallel: bool,
    epochs: usize,
    batch_size: Option<usize>,
    seed: u64,
    workers: usize,
    shows_progress: bool,
    metric: Option<Metric>,
    validation_interval: usize,
    patience: Option<usize>,
    checkpoints: Option<PathBuf>,
    loss: Option<Loss>,
    /// Set if the task trains a force field.
    force_loss: Option<ForceLoss>,
    transform: Option<Transform>,
    observer: Option<Observer>,
    precision: Option<MixedPrecision>,
    accumulation: usize,
    own_metrics: Vec<(Metric, MetricFn)>,
    class_weights: Option<ClassWeights>,
    target_scale: Option<TargetScale>,
    /// The factor and the patience of `with_plateau`.
    plateau: Option<(f64, usize)>,
    memory_limit: Option<u64>,
}

impl<G> Task<G> {
    fn of(goal: G, device: &Device, epochs: usize) -> Self {
        let settings = Settings {
            device: devices::with_autodiff(device.clone()),
            other_devices: Vec::new(),
            is_data_parallel: false,
            epochs,
            batch_size: None,
            seed: 0,
            workers: 1,
            shows_progress: true,
            metric: None,
            validation_interval: 1,
            patience: None,
            checkpoints: None,
            loss: None,
            force_loss: None,
            transform: None,
            observer: None,
            precision: None,
            accumulation: 1,
            own_metrics: Vec::new(),
            class_weights: None,
            target_scale: None,
            plateau: None,
            memory_limit: None,
        };
        Self { goal, settings }
    }

    /// Sets the number of epochs, which are passes over the training split.
    #[must_use]
    pub fn with_epochs(mut self, epochs: usize) -> Self {
        self.settings.epochs = epochs;
        self
    }

    /// Sets the maximum number of seed nodes, seed links or graphs in a mini-batch.
    ///
    /// # Panics
    ///
    /// If `items` is zero.
    #[must_use]
    #[track_caller]
    pub fn with_batch_size(mut self, items: usize) -> Self {
        assert!(items > 0, "the batch size is 0");
        self.settings.batch_size = Some(items);
        self
    }

    /// Sets the random seed for shuffling and sampling.
    ///
    /// Weight initialisation and dropout are controlled by `device.seed` instead.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the number of worker threads that build mini-batches, which is 1 by default. It does not affect the
    /// results.
    #[must_use]
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// Sets whether training progress is shown on standard error. By default it is.
    #[must_use]
    pub fn with_progress(mut self, shows_progress: bool) -> Self {
        self.settings.shows_progress = shows_progress;
        self
    }

    /// Sets the validation metric that selects the best epoch.
    ///
    /// The default is ROC-AUC for two classes and for binary labels, accuracy for more classes, RMSE for regression,
    /// and MRR for links without labels. If the validation split contains only one of two classes, the default is
    /// accuracy. If two epochs have the same ROC-AUC or average precision, the one with the lower validation loss is
    /// better.
    #[must_use]
    pub fn with_metric(mut self, metric: Metric) -> Self {
        self.settings.metric = Some(metric);
        self
    }

    /// Adds a custom metric to every evaluation. It is computed from the [`Predictions`] on the whole split.
    ///
    /// Name the metric with [`Metric::Maximized`] or [`Metric::Minimized`]. The first custom metric selects the best
    /// epoch, unless [`with_metric`](Self::with_metric) names another metric.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::{data::generate_communities, prelude::*};
    /// # let task = NodeTask::new(generate_communities(100, 0)?, &Device::flex());
    /// let task = task.with_metric_fn(Metric::Minimized("largest_logit"), |predictions| {
    ///     predictions.outputs.to_floats().iter().copied().fold(0.0, f32::max).into()
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_metric_fn(
        mut self,
        metric: Metric,
        compute: impl Fn(&Predictions) -> f64 + Send + Sync + 'static,
    ) -> Self {
        self.settings.metric.get_or_insert(metric);
        self.settings.own_metrics.push((metric, Arc::new(compute)));
        self
    }

    /// Weights each label in the standard loss by its class, like the `weight` argument of PyTorch's losses.
    ///
    /// Binary labels take two weights: first that of the negative class, then that of the positive class.
    #[must_use]
    pub fn with_class_weights(mut self, weights: impl IntoIterator<Item = f32>) -> Self {
        self.settings.class_weights = Some(ClassWeights::Given(weights.into_iter().collect()));
        self
    }

    /// Weights each class in the standard loss by the inverse of its frequency in the training labels, like
    /// scikit-learn's `balanced` class weights.
    #[must_use]
    pub fn with_balanced_classes(mut self) -> Self {
        self.settings.class_weights = Some(ClassWeights::Balanced);
        self
    }

    /// Sets how regression targets are scaled. By default, the scale is fitted on the training labels.
    ///
    /// To evaluate or fine-tune a saved model, pass its predictor's
    /// [`target_scale`](crate::predict::Predictor::target_scale).
    #[must_use]
    pub fn with_target_scale(mut self, scale: TargetScale) -> Self {
        self.settings.target_scale = Some(scale);
        self
    }

    /// Multiplies the learning rate by `factor` whenever the validation score has not improved for more than `patience`
    /// epochs, like PyTorch's `ReduceLROnPlateau`.
    ///
    /// The factor is applied on top of any learning rate scheduler.
    ///
    /// # Panics
    ///
    /// If `factor` is not strictly between 0 and 1.
    #[must_use]
    #[track_caller]
    pub fn with_plateau(mut self, factor: f64, patience: usize) -> Self {
        assert!(factor > 0.0 && factor < 1.0, "`with_plateau`: the factor is {factor}, expected between 0 and 1");
        self.settings.plateau = Some((factor, patience));
        self
    }

    /// Validates only once every `epochs` epochs, and after the last epoch. By default, every epoch is validated.
    #[must_use]
    pub fn with_validation_interval(mut self, epochs: usize) -> Self {
        self.settings.validation_interval = epochs.max(1);
        self
    }

    /// Turns on early stopping: training stops at the first validation that is at least `epochs` epochs after the best
    /// one.
    #[must_use]
    pub fn with_patience(mut self, epochs: usize) -> Self {
        self.settings.patience = Some(epochs);
        self
    }

    /// Saves a checkpoint in this folder after each epoch, and resumes from the folder if it already holds one.
    ///
    /// A resumed run gives the same results as an uninterrupted one. Without this setting, a task writes no files.
    ///
    /// A folder belongs to one run. When you resume, only the number of epochs, the patience, the validation interval
    /// and the devices may change. Training returns an error if the data or any other setting differs, or if another
    /// run is using the folder.
    #[must_use]
    pub fn with_checkpoints(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.checkpoints = Some(folder.into());
        self
    }

    /// Sets a custom loss function. It receives the batch, and one row of outputs per seed node, pair of nodes or
    /// graph.
    ///
    /// The [`loss`](super::loss) module has the built-in losses.
    #[must_use]
    pub fn with_loss(mut self, loss: impl Fn(Tensor<2>, &Batch) -> Tensor<1> + Send + Sync + 'static) -> Self {
        self.settings.loss = Some(Arc::new(loss));
        self
    }

    /// Trains with mixed precision: the forward and backward passes run in half precision, with about half the memory.
    ///
    /// The master weights, the loss and evaluation stay in f32.
    #[must_use]
    pub fn with_mixed_precision(mut self, precision: MixedPrecision) -> Self {
        self.settings.precision = Some(precision);
        self
    }

    /// Turns on gradient accumulation: each optimiser step uses the mean gradient of this many mini-batches.
    ///
    /// The last step of an epoch uses the mini-batches that remain, which may be fewer.
    #[must_use]
    pub fn with_accumulation(mut self, batches: usize) -> Self {
        self.settings.accumulation = batches.max(1);
        self
    }

    /// Sets a transform that is applied to every batch before the model sees it, in both training and evaluation.
    ///
    /// To transform only training batches, check `batch.device().is_autodiff()`, which is true only for those.
    #[must_use]
    pub fn with_transform(mut self, transform: impl Fn(Batch) -> Batch + Send + Sync + 'static) -> Self {
        self.settings.transform = Some(Arc::new(transform));
        self
    }

    /// Calls `observer` after each validation, with the epoch number (counted from 1) and the validation results.
    #[must_use]
    pub fn with_observer(mut self, observer: impl Fn(usize, &Evaluation) + Send + Sync + 'static) -> Self {
        self.settings.observer = Some(Arc::new(observer));
        self
    }
}

impl Settings {
    /// Creates a loader without autodiff or shuffling. Every clone of it yields the same batches, as evaluation needs.
    fn loader(&self, sampler: impl Sampler + 'static, batch_size: usize) -> Loader {
        let loader = Loader::new(sampler, &self.device.clone().without_autodiff())
            .with_batch_size(batch_size.max(1))
            .with_seed(self.seed)
            .with_workers(self.workers)
            .with_memory_limit(self.memory_limit);
        match self.transform.clone() {
            Some(transform) => loader.with_transform(move |batch| transform(batch)),
            None => loader,
        }
    }

    /// Without neighbour sampling the batch size is ignored, because one forward pass gives the outputs of all seeds.
    fn evaluation_loader(&self, sampler: impl Sampler + 'static, neighbors: Option<&Neighbors>) -> Loader {
        self.loader(sampler, neighbors.map_or(usize::MAX, |_| self.batch_size.unwrap_or(SAMPLED_BATCH_SIZE)))
    }

    /// The metric that selects the best epoch, given the validation labels.
    fn metric(&self, labels: Option<&Labels>) -> Metric {
        // If one of two classes is rare, a model that never predicts it has a high accuracy, so ROC-AUC is used.
        let has_two_classes = |labels: &Labels| {
            labels.num_outputs() == 2 && [0.0, 1.0].iter().all(|class| labels.as_floats().contains(class))
        };
        self.metric.unwrap_or(match labels.map(|labels| (labels.kind(), labels)) {
            None => Metric::Mrr,
            Some((LabelKind::Classes, labels)) if !has_two_classes(labels) => Metric::Accuracy,
            Some((LabelKind::Classes | LabelKind::Binary, _)) => Metric::RocAuc,
            Some(_) => Metric::Rmse,
        })
    }

    /// A copy of the model in evaluation mode on the task's device, whatever its mode and device were.
    fn for_evaluation<M: Module>(&self, model: &M) -> M {
        model.valid().to_device(&self.device.clone().without_autodiff())
    }
}

impl<G: fmt::Debug> fmt::Debug for Task<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("goal", &self.goal)
            .field("device", &self.settings.device)
            .field("epochs", &self.settings.epochs)
            .finish_non_exhaustive()
    }
}
