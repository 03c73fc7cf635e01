//! Roots and lengths whose gradient is zero, not NaN, at zero.

use burn::tensor::Tensor;

use super::{autodiff::Op, widened};

/// `1 / sqrt(x)`, and zero with no gradient where `x` is zero.
///
/// Burn's own backward goes through `powf`, which is infinite at zero and wrong in f64 on Vulkan.
pub(crate) fn inverse_sqrt(x: Tensor<2>) -> Tensor<2> {
    let mut op = Op::default();
    let (x, slot) = op.input(x);
    let (dims, is_zero) = (x.dims(), x.clone().equal_scalar(0.0));
    let y = x.mask_fill(is_zero.clone(), 1.0).sqrt().recip().mask_fill(is_zero, 0.0);
    op.finish(y.clone(), dims, move |grad, grads| {
        grads.set(slot, || grad * y.clone() * y.clone() * y * -0.5);
    })
}

pub(crate) fn root(x: Tensor<2>) -> Tensor<2> {
    let mut op = Op::default();
    let (x, slot) = op.input(x);
    op.finish(x.clone().sqrt(), x.dims(), move |grad, grads| {
        grads.set(slot, || grad * inverse_sqrt(x) * 0.5);
    })
}

/// `[rows, 1]`.
pub(crate) fn squared_lengths(x: Tensor<2>) -> Tensor<2> {
    (x.clone() * x).sum_dim(1)
}

/// Each row over its length. A row of zeros stays, with no gradient.
pub(crate) fn unit_rows(x: Tensor<2>) -> Tensor<2> {
    if x.dims().contains(&0) {
        return x;
    }
    widened(x, |x| x.clone() * inverse_sqrt(squared_lengths(x)))
}
