//! Square roots and norms whose gradient at zero is zero instead of NaN.

use burn::tensor::Tensor;

use super::{autodiff::Op, widened};

/// `1 / sqrt(x)`, and zero with no gradient where `x` is zero.
///
/// Burn's own backward pass uses `powf`, which is infinite at zero and wrong in f64 on Vulkan.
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

/// The squared L2 norm of each row, as `[rows, 1]`.
pub(crate) fn squared_lengths(x: Tensor<2>) -> Tensor<2> {
    (x.clone() * x).sum_dim(1)
}

/// Divides each row by its L2 norm. A row of zeros stays zero, and gets no gradient.
pub(crate) fn unit_rows(x: Tensor<2>) -> Tensor<2> {
    if x.dims().contains(&0) {
        return x;
    }
    widened(x, |x| x.clone() * inverse_sqrt(squared_lengths(x)))
}
