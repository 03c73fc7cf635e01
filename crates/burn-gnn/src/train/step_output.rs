//! The output of a step, as burn-train's metrics receive it.

use burn::{prelude::*, tensor::ExecutionError};
use burn_train::{
    ItemLazy,
    metric::{Adaptor, LossInput},
};

/// The output of a training or validation step, which reports the loss to burn-train's `LossMetric`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StepOutput {
    /// The batch's loss, without autodiff.
    pub loss: Tensor<1>,
}

impl StepOutput {
    /// Creates the output of a custom step from its loss.
    pub fn new(loss: Tensor<1>) -> Self {
        Self { loss: loss.without_autodiff() }
    }
}

impl ItemLazy for StepOutput {
    fn sync(self) -> Result<Self, ExecutionError> {
        Ok(Self { loss: Tensor::from_data(self.loss.try_into_data()?, &Device::flex()) })
    }
}

impl Adaptor<LossInput> for StepOutput {
    fn adapt(&self) -> LossInput {
        LossInput::new(self.loss.clone())
    }
}
