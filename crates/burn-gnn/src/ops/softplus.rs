use std::f64::consts::LN_2;

use burn::tensor::{Tensor, activation::softplus};
use burn_gnn_kernels::working_dtype;

use super::{autodiff::Op, map_rows, transcendental};

/// `log(1 + exp(x)) - log(2)`, SchNet's activation. It has its own backward pass, because that of Burn's softplus takes
/// a dozen passes over the tensor.
pub(crate) fn shifted_softplus(x: Tensor<2>) -> Tensor<2> {
    let (dims, dtype) = (x.dims(), x.dtype());
    let wide = working_dtype(dtype);
    map_rows(x, dims[1], |x| {
        let mut op = Op::default();
        let (x, slot) = op.input(x);
        let y = transcendental(x.clone().cast(wide), |x| softplus(x, 1.0)) - LN_2;
        op.finish(y.cast(dtype), dims, move |grad, grads| {
            // This avoids Burn's sigmoid, which has only f32 precision on a GPU.
            grads.set(slot, || grad.cast(wide) / (transcendental(-x.cast(wide), Tensor::exp) + 1.0));
        })
    })
}
