use std::{fmt::Display, path::PathBuf, sync::Arc};

use burn::tensor::{DType, Device};
use burn_train::TrainingError;

use crate::data::{DataError, Split};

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
    /// The model's outputs are not finite.
    #[error("the model's outputs are not finite; if it diverged, lower the learning rate")]
    NotFinite,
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

impl TaskError {
    pub(super) fn device(device: &Device, cause: impl Display) -> Self {
        let cause = cause.to_string();
        Self::Device {
            device: format!("{:?}", device.clone().without_autodiff().as_dispatch()),
            // The rest is a backtrace.
            cause: cause
                .lines()
                .take(3)
                .map(str::trim)
                .collect::<Vec<_>>()
                .join(" "),
        }
    }
}
