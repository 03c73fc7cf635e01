use std::{
    fmt::Display,
    panic::{self, AssertUnwindSafe},
};

use burn::tensor::Device;

use crate::data::DataError;

/// Why a model could not predict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PredictError {
    /// The data does not fit the model: a column is missing or of another kind, or an id is unknown.
    #[error(transparent)]
    Data(#[from] DataError),
    /// The model's output does not fit the batch.
    #[error("the model's output does not fit: {0}")]
    Output(String),
    /// The model's outputs are not finite.
    #[error("the model's outputs are not finite")]
    NotFinite,
    /// The model panicked on this data, as a layer does on inputs of another width.
    #[error("the model cannot run on this data: {0}")]
    Model(String),
    /// A device failed.
    #[error("the device {device} failed: {cause}")]
    #[non_exhaustive]
    Device {
        /// The device, with its server's address.
        device: String,
        /// What Burn said.
        cause: String,
    },
}

impl PredictError {
    pub(crate) fn device(device: &Device, cause: impl Display) -> Self {
        let cause = cause.to_string();
        Self::Device {
            device: format!("{:?}", device.clone().without_autodiff().as_dispatch()),
            // The rest is a backtrace.
            cause: cause.lines().take(3).map(str::trim).collect::<Vec<_>>().join(" "),
        }
    }
}

/// Runs a model on data from outside. Layers panic on what does not fit, and a service must outlive that.
pub(crate) fn guarded<R>(run: impl FnOnce() -> Result<R, PredictError>) -> Result<R, PredictError> {
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
        let text = text.or_else(|| panic.downcast_ref::<String>().cloned());
        Err(PredictError::Model(text.unwrap_or_else(|| "it panicked".into())))
    })
}
