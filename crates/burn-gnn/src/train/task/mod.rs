//! Training and evaluation with no batcher and no step to write.

mod checkpoints;
mod devices;
mod evaluate;
mod fit;
mod graphs;
mod identity;
mod links;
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

use super::{Batch, Loader, MixedPrecision, TargetScale, loss::Loss};
use crate::{
    batch::loader::Transform,
    data::{Evaluation, LabelKind, Labels, Metric, Neighbors, Sampler},
};

pub use evaluate::Predictions;
pub use graphs::{GraphGoal, GraphTask};
pub use links::{LinkGoal, LinkTask};
pub use nodes::{NodeGoal, NodeTask};

const SAMPLED_BATCH_SIZE: usize = 1024;

type Observer = Arc<dyn Fn(usize, &Evaluation) + Send + Sync>;
type MetricFn = Arc<dyn Fn(&Predictions) -> f64 + Send + Sync>;

/// Trains a model on a data set through burn-train's learner, and evaluates it.
///
/// The settings here are shared by [`NodeTask`], [`LinkTask`] and [`GraphTask`]. Their `fit` returns
/// the model of the epoch that validated best, or with no validation split that of the last, in
/// evaluation mode. Its learning rate is a number or one of Burn's schedulers, which step with the optimiser.
/// Their `run` does the same, and also gives the [history and the outcome](super::Run).
#[derive(Clone)]
pub struct Task<G> {
    goal: G,
    settings: Settings,
}

#[derive(Clone)]
struct Settings {
    /// With autodiff, and the caller's choice of gradient checkpointing.
    device: Device,
    /// Those that train beside it.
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
    transform: Option<Transform>,
    observer: Option<Observer>,
    precision: Option<MixedPrecision>,
    accumulation: usize,
    own_metrics: Vec<(Metric, MetricFn)>,
    class_weights: Option<ClassWeights>,
    target_scale: Option<TargetScale>,
    /// The factor, and the patience.
    plateau: Option<(f64, usize)>,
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
            transform: None,
            observer: None,
            precision: None,
            accumulation: 1,
            own_metrics: Vec::new(),
            class_weights: None,
            target_scale: None,
            plateau: None,
        };
        Self { goal, settings }
    }

    /// Sets the number of passes over the training split.
    #[must_use]
    pub fn with_epochs(mut self, epochs: usize) -> Self {
        self.settings.epochs = epochs;
        self
    }

    /// Sets the most seed nodes, links or graphs in a batch.
    ///
    /// # Panics
    ///
    /// If it is zero.
    #[must_use]
    #[track_caller]
    pub fn with_batch_size(mut self, items: usize) -> Self {
        assert!(items > 0, "the batch size is 0");
        self.settings.batch_size = Some(items);
        self
    }

    /// Sets the seed of the order and of the sampling. Weights and dropout follow `device.seed`.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the number of threads that make batches, 1 by default. It changes no result.
    #[must_use]
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// Sets whether progress is shown on standard error, as it is by default.
    #[must_use]
    pub fn with_progress(mut self, shows_progress: bool) -> Self {
        self.settings.shows_progress = shows_progress;
        self
    }

    /// Sets what the best epoch is chosen by. By default that is ROC-AUC for two classes and for binary
    /// labels, accuracy for more classes, RMSE for values, and MRR for links without labels. Of epochs
    /// with the same ROC-AUC or average precision, the one with the lower loss is better.
    #[must_use]
    pub fn with_metric(mut self, metric: Metric) -> Self {
        self.settings.metric = Some(metric);
        self
    }

    /// Adds a metric of your own to every evaluation, as a [`Metric::Maximized`] or [`Metric::Minimized`].
    /// The first one chooses the best epoch, unless [`with_metric`](Self::with_metric) names another.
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

    /// Weights each label in the standard loss by its class, as PyTorch's `weight` does. Binary labels take
    /// two weights, for no and for yes.
    #[must_use]
    pub fn with_class_weights(mut self, weights: impl IntoIterator<Item = f32>) -> Self {
        self.settings.class_weights = Some(ClassWeights::Given(weights.into_iter().collect()));
        self
    }

    /// Weights each class by the inverse of its share of the training labels, as scikit-learn's `balanced` does.
    #[must_use]
    pub fn with_balanced_classes(mut self) -> Self {
        self.settings.class_weights = Some(ClassWeights::Balanced);
        self
    }

    /// Sets how a regression's targets are scaled. By default they are standardised by the training labels.
    /// To evaluate a saved model or to train it further, give the one that its predictor has.
    #[must_use]
    pub fn with_target_scale(mut self, scale: TargetScale) -> Self {
        self.settings.target_scale = Some(scale);
        self
    }

    /// Multiplies the learning rate by `factor` whenever validation has not improved for more than
    /// `patience` epochs, as PyTorch's `ReduceLROnPlateau` does. It acts on top of any scheduler.
    ///
    /// # Panics
    ///
    /// Unless the factor is between 0 and 1.
    #[must_use]
    #[track_caller]
    pub fn with_plateau(mut self, factor: f64, patience: usize) -> Self {
        assert!(factor > 0.0 && factor < 1.0, "the factor of a plateau is {factor}, expected between 0 and 1");
        self.settings.plateau = Some((factor, patience));
        self
    }

    /// Validates only once in this many epochs, and after the last.
    #[must_use]
    pub fn with_validation_interval(mut self, epochs: usize) -> Self {
        self.settings.validation_interval = epochs.max(1);
        self
    }

    /// Stops early, at a validation that comes this many epochs after the best.
    #[must_use]
    pub fn with_patience(mut self, epochs: usize) -> Self {
        self.settings.patience = Some(epochs);
        self
    }

    /// Saves the run in this folder after each epoch, and resumes from what it holds, as if it had not stopped.
    /// Without this, a task writes no files.
    ///
    /// A folder belongs to one run. Only the number of epochs, the patience, the validation interval and the
    /// devices may change; other data or settings are refused, and so is a second run at the same time.
    #[must_use]
    pub fn with_checkpoints(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.checkpoints = Some(folder.into());
        self
    }

    /// Sets the loss, which takes a row of outputs for each seed; see [`loss`](super::loss).
    #[must_use]
    pub fn with_loss(mut self, loss: impl Fn(Tensor<2>, &Batch) -> Tensor<1> + Send + Sync + 'static) -> Self {
        self.settings.loss = Some(Arc::new(loss));
        self
    }

    /// Trains in half precision, with about half the memory. The model, the loss and evaluation stay in f32.
    #[must_use]
    pub fn with_mixed_precision(mut self, precision: MixedPrecision) -> Self {
        self.settings.precision = Some(precision);
        self
    }

    /// Takes one optimiser step on the mean gradient of this many batches, or of an epoch's last few.
    #[must_use]
    pub fn with_accumulation(mut self, batches: usize) -> Self {
        self.settings.accumulation = batches.max(1);
        self
    }

    /// Changes every batch before the model sees it. In training, `batch.device().is_autodiff()`.
    #[must_use]
    pub fn with_transform(mut self, transform: impl Fn(Batch) -> Batch + Send + Sync + 'static) -> Self {
        self.settings.transform = Some(Arc::new(transform));
        self
    }

    /// Calls this after each validation, with the epoch from 1.
    #[must_use]
    pub fn with_observer(mut self, observer: impl Fn(usize, &Evaluation) + Send + Sync + 'static) -> Self {
        self.settings.observer = Some(Arc::new(observer));
        self
    }
}

impl Settings {
    /// A loader for evaluation, which makes the same batches whenever a clone of it starts.
    fn loader(&self, sampler: impl Sampler + 'static, batch_size: usize) -> Loader {
        let loader = Loader::new(sampler, &self.device.clone().without_autodiff())
            .with_batch_size(batch_size.max(1))
            .with_seed(self.seed)
            .with_workers(self.workers);
        match self.transform.clone() {
            Some(transform) => loader.with_transform(move |batch| transform(batch)),
            None => loader,
        }
    }

    /// On the whole graph one pass gives every seed, whatever the batch size.
    fn evaluation_loader(&self, sampler: impl Sampler + 'static, neighbors: Option<&Neighbors>) -> Loader {
        self.loader(sampler, neighbors.map_or(usize::MAX, |_| self.batch_size.unwrap_or(SAMPLED_BATCH_SIZE)))
    }

    /// What chooses the best epoch, given the validation labels.
    fn metric(&self, labels: Option<&Labels>) -> Metric {
        // Where one of two classes is rare, never predicting it is accurate.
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

    /// The model in evaluation mode on this device, whatever it came as.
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
