//! Gather, scatter and grouped softmax, by an [`Index`].

use burn::{backend::DispatchTensorKind, tensor::Tensor};
use burn_gnn_kernels::{
    spec::{Aggregate, Epilogue, Gather, Messages, Softmax, TieShares},
    working_dtype,
};

use super::{
    Reduce,
    aggregate::{plain_sum, scale_rows},
    autodiff::Op,
};
use crate::{
    graph::{
        Index,
        upload::{Adjacency, Words},
    },
    launch::run,
    shape::{expect_device, expect_size, reshaped},
};

/// Selects rows by an index: row `i` of the output is row `index[i]` of `x`.
///
/// The gradient is a [`scatter`] with a sum.
///
/// Gathering node features by [`Graph::sources`](crate::graph::Graph::sources) allocates an `[edges, features]` tensor.
/// If you only reduce those rows at the targets, use [`aggregate`](super::aggregate), which avoids that tensor.
///
/// # Shapes
///
/// - x: `[index.bound(), ...]`
/// - output: `[index.len(), ...]`
#[track_caller]
pub fn gather<const D: usize>(x: Tensor<D>, index: &Index) -> Tensor<D> {
    let dims = check("gather", &x, index, [index.bound(), index.len()], "as many rows as the index's bound");
    let (mut op, index) = (Op::default(), index.clone());
    let (x, slot) = op.input(x);
    op.finish(pick(x, &index, None), dims, move |grad, grads| {
        grads.set(slot, || plain_sum(by_group(&index, &grad), grad));
    })
}

/// Reduces groups of rows: row `g` of the output is the reduction of all rows `i` of `x` for which `index[i]` is `g`.
///
/// This runs as an SpMM with an edge from each row to its group. The gradient is a [`gather`] of the output's gradient.
/// For a mean it is divided by the group's size, and for a max or a min only the values that equal the result get any.
///
/// # Shapes
///
/// - x: `[index.len(), ...]`
/// - output: `[index.bound(), ...]`
#[track_caller]
pub fn scatter<const D: usize>(x: Tensor<D>, index: &Index, reduce: Reduce) -> Tensor<D> {
    let dims = check("scatter", &x, index, [index.len(), index.bound()], "one row per id");
    let (mut op, index) = (Op::default(), index.clone());
    let (x, slot) = op.input(x);
    let scales = (reduce == Reduce::Mean).then(|| index.mean_scales(working_dtype(x.dtype())));
    let (messages, combine) = (by_group(&index, &x), reduce.combine());
    let output = run(Aggregate { messages, x: x.clone(), combine, scales: scales.clone(), epilogue: Epilogue::NONE });
    let winners = (!reduce.is_linear()).then(|| [x, output.clone()]);
    op.finish(output, dims, move |grad, grads| {
        let shares = match winners.clone() {
            Some([x, extreme]) => run(TieShares { messages: by_group(&index, &x), x, extreme, grad }),
            None => scale_rows(grad, scales.as_ref()),
        };
        grads.set(slot, || pick(shares, &index, winners));
    })
}

/// Computes a softmax within each group of rows that have the same id, separately for each feature. With a graph's
/// targets as the index, this is the edge softmax of attention.
///
/// A score of `-inf` gives zero. A group whose scores are all `-inf` gives zeros, and gets no gradient.
///
/// # Shapes
///
/// - x and output: `[index.len(), ...]`
#[track_caller]
pub fn softmax<const D: usize>(x: Tensor<D>, index: &Index) -> Tensor<D> {
    let dims = check("softmax", &x, index, [index.len(); 2], "one row per id");
    let mut op = Op::default();
    let (x, slot) = op.input(x);
    let (ids, groups) = (index.words(), index.groups());
    let output = run(Softmax { x, ids: ids.clone(), groups: groups.clone(), grad: None });
    op.finish(output.clone(), dims, move |grad, grads| {
        grads.set(slot, || run(Softmax { x: output, ids, groups, grad: Some(grad) }));
    })
}

/// Checks that `x` has `rows_in` rows and is on the index's device. Returns the output's shape, with `rows_out` rows.
#[track_caller]
fn check<const D: usize>(
    operation: &str,
    x: &Tensor<D>,
    index: &Index,
    [rows_in, rows_out]: [usize; 2],
    meaning: &str,
) -> [usize; D] {
    let mut dims = x.dims();
    expect_size(operation, "x", &dims, 0, rows_in, meaning);
    expect_device(operation, "x", &x.device(), index.device());
    dims[0] = rows_out;
    dims
}

/// A gather without autodiff. `x` may have more rows than the index's bound.
pub(crate) fn pick(x: Tensor<2>, index: &Index, winners: Option<[Tensor<2>; 2]>) -> Tensor<2> {
    run(Gather { x, ids: index.words(), count: index.len(), winners })
}

/// Copies a matrix without autodiff if it is on the CPU and its rows are not contiguous, as after a transpose.
/// Otherwise, every [`pick`] from it would copy all of it.
pub(crate) fn with_contiguous_rows(x: Tensor<2>) -> Tensor<2> {
    let DispatchTensorKind::Flex(host) = x.clone().into_dispatch().kind else { return x };
    let ([rows, width], host) = (x.dims(), host.float());
    match host.layout().strides() {
        &[row, column] if row >= 0 && (column == 1 || width <= 1) => x,
        _ => reshaped(reshaped(x, [rows * width]), [rows, width]),
    }
}

/// The sparse operand that sends each row of `x` to its group.
fn by_group(index: &Index, x: &Tensor<2>) -> Messages<Tensor<2>, Words> {
    messages_along(index.groups(), x.dims()[1])
}

/// The sparse operand of an unweighted SpMM on rows of `channels` features.
pub(crate) fn messages_along(adjacency: Adjacency, channels: usize) -> Messages<Tensor<2>, Words> {
    Messages { adjacency, heads: 1, channels, weights: None, order: None, skip_loops: false }
}
