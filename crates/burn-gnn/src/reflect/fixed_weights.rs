//! Deterministic weights, with which the outputs of two models show whether their architectures differ.

use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
};

use super::names::EMBEDDING_ROWS;

/// Deterministic pseudo-random values between `-size` and `size`.
pub(crate) fn pattern<const D: usize>(dims: [usize; D], size: f32) -> TensorData {
    let value = |at: usize| size * ((at as u64 * 7919 % 1009) as f32 / 504.0 - 1.0);
    TensorData::new(Vec::from_iter((0..dims.iter().product()).map(value)), dims)
}

/// Replaces a model's random weights, so that its outputs depend on its layers and their settings alone.
#[derive(Default)]
pub(crate) struct FixedWeights {
    is_optimizer_state: bool,
}

impl ModuleMapper for FixedWeights {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.is_optimizer_state = container == EMBEDDING_ROWS && name != "weight";
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if self.is_optimizer_state || param.val().dims().contains(&0) {
            return param;
        }
        param.map(|tensor| {
            let (dims, dtype) = (tensor.dims(), tensor.dtype());
            let size = (dims[D - 1].max(dims[0].min(256)) as f32).sqrt().recip();
            let fixed = Tensor::from_data(pattern(dims, size), (&tensor.device(), dtype));
            // A vector may be a running variance, so keep it positive.
            if D == 1 { fixed.abs() + 0.5 } else { fixed }
        })
    }
}
