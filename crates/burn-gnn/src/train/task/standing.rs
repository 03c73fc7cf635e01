//! The state of a run between two epochs.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::{
    data::Metric,
    train::{Divergence, Epoch, TargetScale, TaskError},
};

pub(super) struct Standing<M> {
    /// The number of epochs that are done.
    pub epoch: usize,
    pub metric: Metric,
    pub best: Option<Best<M>>,
    pub history: Vec<Epoch>,
    pub course: Course,
    pub error: Option<TaskError>,
}

pub(super) struct Best<M> {
    pub epoch: usize,
    pub score: f64,
    pub model: M,
}

/// The state that affects the remaining epochs, apart from the model and its optimiser.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Course {
    /// Each epoch's dropout masks are derived from this seed, because a device's random generator cannot be saved.
    pub dropout_seed: u64,
    pub target_scale: TargetScale,
    /// The epochs after which a plateau lowered the learning rate.
    pub plateaus: Vec<usize>,
}

impl<M> Standing<M> {
    /// Whether the latest epoch of the history is the best so far.
    pub fn has_improved(&self) -> bool {
        let Some((last, score)) = self.history.last().and_then(|last| Some((last, last.valid(self.metric)?))) else {
            return false;
        };
        let Some(best) = &self.best else {
            return true;
        };
        // These ranking metrics often become perfect long before the logits have the right sign, so the loss breaks
        // ties.
        if score == best.score && matches!(self.metric, Metric::RocAuc | Metric::AveragePrecision) {
            let of_best = self.history.iter().rfind(|epoch| epoch.number == best.epoch);
            return last.valid(Metric::Loss) < of_best.and_then(|epoch| epoch.valid(Metric::Loss));
        }
        if self.metric.higher_is_better() { score > best.score } else { score < best.score }
    }

    /// The number of epochs since the best one.
    pub fn waited(&self) -> Option<usize> {
        self.best.as_ref().map(|best| self.epoch - best.epoch)
    }
}

impl<M: Send + 'static> Standing<M> {
    /// The error that ended the run, if any, with the best model if it diverged.
    pub fn take_error(&mut self) -> Option<TaskError> {
        Some(match (self.error.take()?, self.best.take()) {
            (cause @ (TaskError::NotFinite | TaskError::Overflow(_)), Some(best)) => {
                TaskError::Diverged(Box::new(Divergence {
                    epoch: self.epoch,
                    cause,
                    best_epoch: best.epoch,
                    history: std::mem::take(&mut self.history),
                    best_model: Mutex::new(Box::new(best.model)),
                }))
            }
            (error, _) => error,
        })
    }
}
