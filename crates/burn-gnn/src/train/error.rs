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
    memory::MemoryError,
};

/// An error from training, evaluating or predicting with a task.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// A split that the task needs is empty.
    #[error("the data set's {0} split is empty")]
    EmptySplit(Split),
    /// The model's output does not have the shape that the batch or its labels need.
    #[error("the model's output does not fit: {0}")]
    Output(String),
    /// The model panicked in `predict` or `predictor`, as a layer does when its input has the wrong number of features.
    #[error("the model cannot run on this data: {0}")]
    Model(String),
    /// The model's outputs, its weights or the loss contain NaN or infinity.
    #[error("the model's outputs or its loss are not finite; if it diverged, lower the learning rate")]
    NotFinite,
    /// Training diverged after at least one epoch had been validated. [`best_model`](Self::best_model) returns the best
    /// model up to then.
    #[error(
        "training diverged in epoch {}: {}. The best model so far is that of epoch {}",
        .0.epoch, .0.cause, .0.best_epoch
    )]
    Diverged(Box<Divergence>),
    /// The model has more message-passing steps than there are sampled hops.
    #[error(
        "the model has more message-passing steps than there are sampled hops, so its outputs would differ from those \
         on the whole graph; give a fan-out for each step of message passing, or accept the difference with \
         `Neighbors::with_approximation`"
    )]
    TooFewHops,
    /// A force field's energy is not a smooth function of the positions, so its gradient in training would be wrong.
    #[error("the model cannot be trained on forces, because it is not smooth: {0}")]
    NotSmooth(String),
    /// The device does not support the dtype that was chosen for mixed precision.
    #[error("the device cannot compute in {}; train in f32, or try the other of f16 and bf16", .0.name())]
    UnsupportedDtype(DType),
    /// Under mixed precision, every step overflows and is skipped.
    #[error(
        "every step overflows in {} and is skipped; scale the inputs down, lower the learning rate or the initial \
         loss scale, or train in bf16 or f32",
        .0.name()
    )]
    Overflow(DType),
    /// The data is not compatible with the task's settings.
    #[error(transparent)]
    Data(#[from] DataError),
    /// Memory cannot be estimated, or the memory limit cannot be kept.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// A checkpoint could not be written, or the run could not be resumed from it.
    #[error("checkpoint {}: {cause}", path.display())]
    #[non_exhaustive]
    Checkpoint {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// Distributed data parallel training does not support this model, these settings or these devices.
    #[error("distributed data parallel {0}; `with_devices` has no such limit")]
    DataParallel(String),
    /// A device failed, as a remote device does when its server exits.
    #[error("the device {device} failed: {cause}")]
    #[non_exhaustive]
    Device {
        /// The device. For a remote device, this includes the server's address.
        device: String,
        /// The error that Burn reported.
        cause: String,
    },
    /// burn-train stopped on an error.
    #[error("training failed: {0}")]
    Training(Arc<TrainingError>),
}

/// The details of a training run that diverged.
#[derive(Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// The epoch in which training diverged, counted from 1.
    pub epoch: usize,
    /// The cause, which is [`TaskError::NotFinite`] or [`TaskError::Overflow`].
    pub cause: TaskError,
    /// The epoch with the best validation score before training diverged.
    pub best_epoch: usize,
    /// The history of the epochs up to the one that diverged.
    pub history: Vec<Epoch>,
    pub(super) best_model: Mutex<Box<dyn Any + Send>>,
}

impl TaskError {
    /// Returns the best model of a run that [diverged](Self::Diverged).
    ///
    /// `M` must be the type of the model that was trained. The result is `None` for any other type or any other error.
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
            PredictError::Memory(error) => Self::Memory(error),
            PredictError::Device { device, cause } => Self::Device { device, cause },
        }
    }
}
