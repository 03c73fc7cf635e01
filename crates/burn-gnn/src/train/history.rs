//! The result of a training run, and its history.

use super::MemoryPlan;
use crate::data::Metric;

/// A finished training run, as returned by a task's `run` method.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::{data::generate_communities, prelude::*, train::Stop};
///
/// let (dataset, device) = (generate_communities(300, 0)?, Device::flex().autodiff());
/// let model = GcnConfig::new(dataset.input_width(), 5).init(&device);
/// let run = NodeTask::new(dataset, &device).with_epochs(3).run(model, FusedAdamConfig::new().init(), 0.01)?;
/// for epoch in &run.history {
///     println!("{}: loss {:.3}, accuracy {:?}", epoch.number, epoch.loss, epoch.valid(Metric::Accuracy));
/// }
/// assert_eq!(run.stop, Stop::LastEpoch);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run<M> {
    /// The model from the best epoch, in evaluation mode. Without a validation split, it is from the last epoch.
    pub model: M,
    /// One entry per epoch, including the epochs before the run was resumed. A checkpoint folder in format version 1
    /// did not store those earlier epochs.
    pub history: Vec<Epoch>,
    /// The epoch with the best validation score, counted from 1, or `None` if no epoch was validated.
    pub best_epoch: Option<usize>,
    /// Why training stopped. A run that diverges returns [an error](super::TaskError::Diverged) instead.
    pub stop: Stop,
    /// The number of epochs that the checkpoint folder already held, or `None` if the run was not resumed.
    pub resumed_from: Option<usize>,
    /// What the task chose in order to keep its memory limit, if it has one.
    pub memory: Option<MemoryPlan>,
}

/// The reason why a training run stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The run completed all its epochs.
    LastEpoch,
    /// The run stopped early, because the validation score had not improved for as many epochs as the task's
    /// [patience](super::Task::with_patience).
    Patience,
}

/// The training loss, learning rate and validation metrics of one epoch.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// The epoch number, counted from 1.
    pub number: usize,
    /// The mean loss over the epoch's training mini-batches.
    pub loss: f64,
    /// The learning rate of the epoch's last step.
    pub learning_rate: f64,
    /// The name and value of each validation metric, such as `accuracy`. It is empty if the epoch was not validated.
    pub metrics: Vec<(String, f64)>,
}

impl Epoch {
    /// Returns the value of a validation metric, or `None` if it was not computed in this epoch.
    pub fn valid(&self, metric: Metric) -> Option<f64> {
        let name = metric.to_string();
        let found = self.metrics.iter().find(|(own, _)| *own == name);
        found.map(|&(_, value)| value)
    }
}
