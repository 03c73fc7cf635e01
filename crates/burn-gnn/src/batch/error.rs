use std::{
    fmt::Display,
    panic::{self, AssertUnwindSafe},
};

use burn::tensor::Device;

use crate::{data::DataError, memory::MemoryError};

/// An error from running a model to make predictions.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PredictError {
    /// The data does not match the model: for example, a column is missing or has a different type, or an id is
    /// unknown.
    #[error(transparent)]
    Data(#[from] DataError),
    /// The model's output does not have the shape or the node types that the batch needs.
    #[error("the model's output does not fit: {0}")]
    Output(String),
    /// The model's outputs contain NaN or infinity.
    #[error("the model's outputs are not finite")]
    NotFinite,
    /// The model panicked on this data, as a layer does when its input has the wrong number of features.
    #[error("the model cannot run on this data: {0}")]
    Model(String),
    /// The memory limit cannot be kept.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// A device failed.
    #[error("the device {device} failed: {cause}")]
    #[non_exhaustive]
    Device {
        /// The device. For a remote device, this includes the server's address.
        device: String,
        /// The error that Burn reported.
        cause: String,
    },
}

impl PredictError {
    pub(crate) fn device(device: &Device, cause: impl Display) -> Self {
        let cause = cause.to_string();
        Self::Device {
            device: format!("{:?}", device.clone().without_autodiff().as_dispatch()),
            // Any further lines are a backtrace.
            cause: cause.lines().take(3).map(str::trim).collect::<Vec<_>>().join(" "),
        }
    }
}

/// Runs a model on external data, and turns a panic into an error. Layers panic on inputs that do not fit them, and
/// that must not bring down a service.
pub(crate) fn guarded<R>(run: impl FnOnce() -> Result<R, PredictError>) -> Result<R, PredictError> {
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
        let text = text.or_else(|| panic.downcast_ref::<String>().cloned());
        Err(PredictError::Model(text.unwrap_or_else(|| "it panicked".into())))
    })
}
