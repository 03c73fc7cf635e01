//! Burn's arithmetic, made safe for matrices with no rows.
//!
//! Burn's broadcasting, concatenation and reductions are unreliable on empty matrices, and a graph may well have no
//! edges or no nodes.

use std::ops::Range;

use burn::tensor::{DType, Tensor};
use burn_gnn_kernels::{spec::ScaledAdd, working_dtype};

use super::{autodiff::Op, zeros};
use crate::launch::run;

/// Zeros that depend on `inputs`, so that each still gets a gradient.
pub(crate) fn zeros_from(dims: [usize; 2], inputs: impl IntoIterator<Item = Tensor<2>>) -> Tensor<2> {
    let mut op = Op::default();
    let inputs: Vec<_> = inputs.into_iter().map(|input| op.input(input)).collect();
    op.finish(zeros(dims, &inputs[0].0), dims, move |_, grads| {
        for (input, slot) in inputs {
            grads.set(slot, || zeros(input.dims(), &input));
        }
    })
}

/// Adds `part`, which must not require a gradient, to a running total. The first part initialises the total.
///
/// It uses this crate's kernel, because fusion would defer Burn's own additions and search for ways to fuse them in
/// every training step.
pub(crate) fn accumulate(total: &mut Option<Tensor<2>>, part: Tensor<2>) {
    *total = Some(match total.take() {
        Some(earlier) => run(ScaledAdd::sum(earlier, part)),
        None => part,
    });
}

/// Computes `body(x, other)`, with `other` cast to the dtype of `x`. The result must have the shape of `x`. If `x` is
/// empty, `body` is skipped.
pub(crate) fn combine(
    x: Tensor<2>,
    other: Tensor<2>,
    body: impl FnOnce(Tensor<2>, Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let dtype = x.dtype();
    match x.dims() {
        [0, _] | [_, 0] => zeros_from(x.dims(), [x, other]),
        _ if other.dtype() == dtype => body(x, other),
        _ => body(x, other.cast(dtype)),
    }
}

pub(crate) fn plus(x: Tensor<2>, term: Tensor<2>) -> Tensor<2> {
    combine(x, term, Tensor::add)
}

pub(crate) fn minus(x: Tensor<2>, term: Tensor<2>) -> Tensor<2> {
    combine(x, term, Tensor::sub)
}

pub(crate) fn times(x: Tensor<2>, factor: Tensor<2>) -> Tensor<2> {
    combine(x, factor, Tensor::mul)
}

/// Multiplies by an optional factor, such as the edge weights.
pub(crate) fn maybe_times(x: Tensor<2>, factor: Option<Tensor<2>>) -> Tensor<2> {
    match factor {
        Some(factor) => times(x, factor),
        None => x,
    }
}

/// Computes `body(x)`, which must have as many rows as `x`, and `width` columns. If `x` has no rows, `body` is skipped.
pub(crate) fn map_rows(x: Tensor<2>, width: usize, body: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    nodewise([x], width, |[x]| body(x))
}

/// Computes `body(inputs)`, which must have as many rows as the first input, and `width` columns. If there are no rows,
/// `body` is skipped.
pub(crate) fn nodewise<const N: usize>(
    inputs: [Tensor<2>; N],
    width: usize,
    body: impl FnOnce([Tensor<2>; N]) -> Tensor<2>,
) -> Tensor<2> {
    match inputs[0].dims() {
        [0, _] => zeros_from([0, width], inputs),
        _ => body(inputs),
    }
}

/// `body(x)` in the working dtype, for squares and sums that would overflow half precision.
pub(crate) fn widened(x: Tensor<2>, body: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    let (dtype, width) = (x.dtype(), x.dims()[1]);
    map_rows(x, width, |x| body(x.cast(working_dtype(dtype))).cast(dtype))
}

pub(crate) fn scaled(x: Tensor<2>, factor: f64) -> Tensor<2> {
    let width = x.dims()[1];
    map_rows(x, width, |x| x * factor)
}

/// `x / divisor`. The backward pass of Burn's division rounds the divisor to f32, which would leave an f64 gradient
/// with only seven right digits.
pub(crate) fn divided<const D: usize>(x: Tensor<D>, divisor: f64) -> Tensor<D> {
    if x.dtype() == DType::F64 { x * divisor.recip() } else { x / divisor }
}

/// Splits the columns of `x` into `N` equal parts.
pub(crate) fn split_columns<const N: usize>(x: Tensor<2>) -> [Tensor<2>; N] {
    let width = x.dims()[1] / N;
    std::array::from_fn(|part| map_rows(x.clone(), width, |x| x.narrow(1, part * width, width)))
}

/// Concatenates one or more matrices along the feature axis.
pub(crate) fn concat_columns(parts: Vec<Tensor<2>>) -> Tensor<2> {
    match (parts.len(), parts[0].dims()) {
        (1, _) => parts.into_iter().next().expect("there is one"),
        (_, [0, _]) => zeros_from([0, parts.iter().map(|part| part.dims()[1]).sum()], parts),
        _ => Tensor::cat(parts, 1),
    }
}

pub(crate) fn take_rows(x: Tensor<2>, rows: Range<usize>) -> Tensor<2> {
    match x.dims() {
        [all, _] if all == rows.len() => x,
        [_, width] if rows.is_empty() || width == 0 => zeros_from([rows.len(), width], [x]),
        _ => x.slice(rows),
    }
}

/// Concatenates one or more matrices along the row axis.
pub(crate) fn concat_rows(parts: Vec<Tensor<2>>) -> Tensor<2> {
    let mut op = Op::default();
    let parts: Vec<_> = parts.into_iter().map(|part| op.input(part)).collect();
    let slots: Vec<_> = parts.iter().map(|(part, slot)| (part.dims()[0], *slot)).collect();
    let (first, dtype) = (parts[0].0.clone(), parts[0].0.dtype());
    let filled = parts.into_iter().filter(|(part, _)| part.dims()[0] > 0);
    let mut filled: Vec<_> = filled.map(|(part, _)| part.cast(dtype)).collect();
    let whole = if filled.len() > 1 { Tensor::cat(filled, 0) } else { filled.pop().unwrap_or(first) };
    let dims = whole.dims();
    op.finish(whole, dims, move |grad, grads| {
        let mut start = 0;
        for (rows, slot) in slots {
            grads.set(slot, || take_rows(grad.clone(), start..start + rows));
            start += rows;
        }
    })
}
