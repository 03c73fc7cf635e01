//! PReLU, whose slope is a tensor, and so cannot be a setting of the epilogue kernels.

use burn::tensor::Tensor;
use burn_gnn_kernels::working_dtype;

use super::{
    autodiff::{Grads, Slot},
    zeros,
};

pub(super) struct SavedPrelu {
    input: Tensor<2>,
    /// `[1, 1]`.
    slope: Tensor<2>,
    slot: Slot,
}

/// Applies PReLU to a matrix without autodiff, with a slope that has been registered with the operation.
pub(super) fn prelu(input: Tensor<2>, (slope, slot): (Tensor<2>, Slot)) -> (Tensor<2>, SavedPrelu) {
    let saved = SavedPrelu { slope: slope.cast(input.dtype()), input, slot };
    (saved.scale_negatives(saved.input.clone()), saved)
}

impl SavedPrelu {
    /// Sets the gradient of the slope, and returns that of the input.
    pub fn pull_back(self, grad: Tensor<2>, grads: &mut Grads) -> Tensor<2> {
        grads.set(self.slot, || {
            if grad.dims().contains(&0) {
                return zeros([1, 1], &grad);
            }
            let wide = working_dtype(grad.dtype());
            (grad.clone().cast(wide) * self.input.clone().clamp_max(0.0).cast(wide))
                .sum_dim(1)
                .sum_dim(0)
        });
        self.scale_negatives(grad)
    }

    /// Multiplies the values by the slope wherever the input is not positive.
    fn scale_negatives(&self, values: Tensor<2>) -> Tensor<2> {
        if values.dims().contains(&0) {
            return values;
        }
        (values.clone() * self.slope.clone()).mask_where(self.input.clone().greater_scalar(0.0), values)
    }
}
