use std::{
    any::Any,
    fmt::Display,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use burn::tensor::{DType, Device};
use burn_train::TrainingError;

use super::Epoch;
use crate::{
    batch::PredictError,
    data::{DataError, Split},
};

/// Why a task could not train or evaluate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// A split that is needed is empty.
    #[error("the data set's {0} split is empty")]
    EmptySplit(Split),
    /// The model's output does not fit the batch or its labels.
    #[error("the model's output does not fit: {0}")]
    Output(String),
    /// In `predict` or `predictor`, the model panicked, as a layer does on inputs of another width.
    #[error("the model cannot run on this data: {0}")]
    Model(String),
    /// The model's outputs, its weights or the loss are not finite.
    #[error("the model's outputs or its loss are not finite; if it diverged, lower the learning rate")]
    NotFinite,
    /// Training diverged after some epochs had validated. [`best_model`](Self::best_model) gives the best of those.
    #[error("training diverged in epoch {}: {}. The best model so far is that of epoch {}", .0.epoch, .0.cause, .0.best_epoch)]
    Diverged(Box<Divergence>),
    /// The model reads further from the seeds than their neighbourhoods were sampled.
    #[error(
        "the model reads further from the seeds than the sampled hops reach, so its outputs would not be those on the whole graph; give a fan-out for each step of message passing, or accept the difference with `Neighbors::with_approximation`"
    )]
    TooFewHops,
    /// The device cannot compute in the dtype of mixed precision.
    #[error("the device cannot compute in {}; train in f32, or try the other half precision", .0.name())]
    UnsupportedDtype(DType),
    /// Mixed precision skips every step.
    #[error("every step overflows in {} and is skipped; scale the inputs down, lower the learning rate or the first loss scale, or train in bf16 or f32", .0.name())]
    Overflow(DType),
    /// The data does not fit the task's settings.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A checkpoint could not be written, or resumed from.
    #[error("checkpoint {}: {cause}", path.display())]
    #[non_exhaustive]
    Checkpoint {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// The task cannot use its devices in the way that was asked.
    #[error("distributed data parallel {0}; `with_devices` has no such limit")]
    DataParallel(String),
    /// A device failed, as a server's does when the server ends.
    #[error("the device {device} failed: {cause}")]
    #[non_exhaustive]
    Device {
        /// The device, with its server's address.
        device: String,
        /// What Burn said.
        cause: String,
    },
    /// burn-train stopped on an error.
    #[error("training failed: {0}")]
    Training(Arc<TrainingError>),
}

/// What is left of a run that diverged.
#[derive(Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// The epoch in which it diverged, from 1.
    pub epoch: usize,
    /// [`TaskError::NotFinite`] or [`TaskError::Overflow`].
    pub cause: TaskError,
    /// The epoch that validated best before that.
    pub best_epoch: usize,
    /// The epochs up to the one that diverged.
    pub history: Vec<Epoch>,
    pub(super) best_model: Mutex<Box<dyn Any + Send>>,
}

impl TaskError {
    /// The best model of a run that [diverged](Self::Diverged), given the type that was trained.
    pub fn best_model<M: Clone + 'static>(&self) -> Option<M> {
        let Self::Diverged(divergence) = self else {
            return None;
        };
        let model = divergence.best_model.lock().unwrap_or_else(PoisonError::into_inner);
        model.downcast_ref().cloned()
    }

    pub(super) fn device(device: &Device, cause: impl Display) -> Self {
        PredictError::device(device, cause).into()
    }
}

impl From<PredictError> for TaskError {
    fn from(error: PredictError) -> Self {
        match error {
            PredictError::Data(error) => Self::Data(error),
            PredictError::Output(cause) => Self::Output(cause),
            PredictError::NotFinite => Self::NotFinite,
            PredictError::Model(cause) => Self::Model(cause),
            PredictError::Device { device, cause } => Self::Device { device, cause },
        }
    }
}
