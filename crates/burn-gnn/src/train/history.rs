//! What a run leaves beside its model.

use crate::data::Metric;

/// A finished run, from a task's `run`.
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
    /// The model of the best epoch, or with no validation split that of the last, in evaluation mode.
    pub model: M,
    /// Each epoch, with those from before a restart. A checkpoint folder of version 1 kept none.
    pub history: Vec<Epoch>,
    /// The epoch that validated best, from 1.
    pub best_epoch: Option<usize>,
    /// Why it ended. A run that diverges is [an error](super::TaskError::Diverged).
    pub stop: Stop,
    /// The number of epochs that its checkpoint folder already held.
    pub resumed_from: Option<usize>,
}

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// It trained all its epochs.
    LastEpoch,
    /// Validation had not improved for as long as its [patience](super::Task::with_patience).
    Patience,
}

/// One epoch of a run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// From 1.
    pub number: usize,
    /// The mean of its training batches' losses.
    pub loss: f64,
    /// The learning rate of its last step.
    pub learning_rate: f64,
    /// Each validation metric by its name, such as `accuracy`. Empty if it was not validated.
    pub metrics: Vec<(String, f64)>,
}

impl Epoch {
    /// One of the validation metrics.
    pub fn valid(&self, metric: Metric) -> Option<f64> {
        let name = metric.to_string();
        let found = self.metrics.iter().find(|(own, _)| *own == name);
        found.map(|&(_, value)| value)
    }
}
