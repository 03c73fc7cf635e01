use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use burn::tensor::Tensor;
use burn_gnn_kernels::working_dtype;

use super::{autodiff::Op, transcendental};

/// The exact GELU, `x * Phi(x)`, of a non-empty matrix. Burn's own GELU has only an approximate gradient on GPUs.
pub(crate) fn gelu(x: Tensor<2>) -> Tensor<2> {
    let (mut op, dims, dtype) = (Op::default(), x.dims(), x.dtype());
    let (x, slot) = op.input(x);
    let inner = working_dtype(dtype);
    let x = x.cast(inner);
    let below = |x: Tensor<2>| (transcendental(x * FRAC_1_SQRT_2, Tensor::erf) + 1.0) * 0.5;
    op.finish((below(x.clone()) * x.clone()).cast(dtype), dims, move |grad, grads| {
        let density = transcendental(x.clone() * x.clone() * -0.5, Tensor::exp) / TAU.sqrt();
        grads.set(slot, || grad.cast(inner) * (below(x.clone()) + x * density));
    })
}
