//! The SDDMM: a dot product for each edge, from the features of its two endpoints.

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::{EdgeDot, Messages};

use super::{aggregate::plain_sum, autodiff::Op};
use crate::{
    graph::{End, Graph, upload::Words},
    launch::{run, run_wide},
    shape::{expect_device, expect_size},
};

mod sealed {
    pub trait Sealed {}
    impl Sealed for burn::tensor::Tensor<2> {}
    impl Sealed for burn::tensor::Tensor<3> {}
}

/// The node features that [`edge_dot`] accepts: a `Tensor<2>` of shape `[nodes, width]`, or a `Tensor<3>` of shape
/// `[nodes, heads, width]`.
pub trait NodeRows: sealed::Sealed {
    /// The result of [`edge_dot`], which has one axis fewer: `[edges]` or `[edges, heads]`.
    type PerEdge;

    #[doc(hidden)]
    #[track_caller]
    fn dot(self, targets: Self, graph: &Graph) -> Self::PerEdge;
}

impl NodeRows for Tensor<2> {
    type PerEdge = Tensor<1>;

    fn dot(self, targets: Self, graph: &Graph) -> Tensor<1> {
        dots(self, targets, graph, [graph.num_edges()], run)
    }
}

impl NodeRows for Tensor<3> {
    type PerEdge = Tensor<2>;

    fn dot(self, targets: Self, graph: &Graph) -> Tensor<2> {
        let heads = self.dims()[1];
        dots(self, targets, graph, [graph.num_edges(), heads], run)
    }
}

/// For each edge, computes the dot product of `sources[source]` and `targets[target]`. The result is in the graph's
/// edge order.
///
/// This is a sampled dense-dense matrix multiplication (SDDMM): it evaluates `sources * transpose(targets)` only at the
/// entries where the graph has an edge.
///
/// # Gradients
///
/// Both gradients are SpMMs, as in [`aggregate`](fn@super::aggregate), with the output's gradient as the edge weights.
/// The gradient of `targets` aggregates `sources` over the graph, and the gradient of `sources` aggregates `targets`
/// over the transposed graph.
///
/// # Shapes
///
/// | sources | targets | output |
/// |---|---|---|
/// | `[sources, width]` | `[targets, width]` | `[edges]` |
/// | `[sources, heads, width]` | `[targets, heads, width]` | `[edges, heads]` |
#[track_caller]
pub fn edge_dot<X: NodeRows>(sources: X, targets: X, graph: &Graph) -> X::PerEdge {
    sources.dot(targets, graph)
}

/// [`edge_dot`] with its output in the working dtype, which is f32 for half-precision inputs.
pub(super) fn wide_dots(sources: Tensor<3>, targets: Tensor<3>, graph: &Graph) -> Tensor<2> {
    let heads = sources.dims()[1];
    dots(sources, targets, graph, [graph.num_edges(), heads], run_wide)
}

#[track_caller]
fn dots<const D: usize, const R: usize>(
    sources: Tensor<D>,
    targets: Tensor<D>,
    graph: &Graph,
    dims: [usize; R],
    run: fn(EdgeDot<Tensor<2>, Words>) -> Tensor<2>,
) -> Tensor<R> {
    let source_dims = sources.dims();
    for (name, x, end) in [("sources", &sources, End::Source), ("targets", &targets, End::Target)] {
        expect_size("edge_dot", name, &x.dims(), 0, graph.nodes().count(end), "one row per source or target node");
        expect_device("edge_dot", name, &x.device(), graph.device());
    }
    for (axis, &size) in source_dims.iter().enumerate().skip(1) {
        expect_size("edge_dot", "targets", &targets.dims(), axis, size, "as many features as `sources`");
    }
    let (heads, channels) = (dims[1..].iter().product(), source_dims[D - 1]);
    let mut op = Op::default();
    let ((sources, source_slot), (targets, target_slot)) = (op.input(sources), op.input(targets));
    let messages = Messages { heads, order: graph.order(End::Target), ..graph.messages(End::Target, channels, None) };
    let output = run(EdgeDot { messages, at_rows: targets.clone(), at_columns: sources.clone(), extreme: None });
    let graph = graph.clone();
    // Each endpoint's gradient is an SpMM of the other endpoint's features, with `grad` as the edge weights.
    let sides = [(source_slot, End::Source, targets), (target_slot, End::Target, sources)];
    let sides = sides.map(|side| side.0.is_tracked().then_some(side));
    op.finish(output, dims, move |grad, grads| {
        for (slot, end, other) in sides.into_iter().flatten() {
            grads.set(slot, || plain_sum(graph.messages(end, channels, Some(grad.clone())), other));
        }
    })
}
