//! Picking and grouping rows by an [`Index`].

use burn::tensor::Tensor;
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
    shape::{expect_device, expect_size},
};

/// Row `i` of the output is row `index[i]` of `x`.
///
/// Gathering node features by [`Graph::sources`](crate::graph::Graph::sources) makes a tensor of
/// edges by features. Where they are only summed, [`aggregate`](super::aggregate) does without it.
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

/// Row `g` of the output reduces the rows `i` of `x` for which `index[i]` is `g`.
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

/// The softmax over each group of rows with the same id, for each feature by itself.
///
/// A score of `-inf` gets zero. A group that is all `-inf` gets zeros, and no gradient.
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

/// Checks `x` against the rows that go in, and gives its shape with the rows that come out.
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

/// Rows of a tensor without autodiff, which may have more of them than the index's bound.
pub(crate) fn pick(x: Tensor<2>, index: &Index, winners: Option<[Tensor<2>; 2]>) -> Tensor<2> {
    run(Gather { x, ids: index.words(), count: index.len(), winners })
}

/// The rows of `x` as messages to their groups.
fn by_group(index: &Index, x: &Tensor<2>) -> Messages<Tensor<2>, Words> {
    messages_along(index.groups(), x.dims()[1])
}

/// Rows of this width, sent as they are along some edges.
pub(crate) fn messages_along(adjacency: Adjacency, channels: usize) -> Messages<Tensor<2>, Words> {
    Messages { adjacency, heads: 1, channels, weights: None, order: None, skip_loops: false }
}
