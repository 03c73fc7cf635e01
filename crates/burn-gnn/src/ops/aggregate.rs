//! Neighbourhood aggregation: an SpMM, generalised to max and min, and its backward pass.

use burn::tensor::{DType, Tensor};
use burn_gnn_kernels::{
    spec::{Aggregate, Combine, EdgeDot, Epilogue, ExtremeBackward, Messages, ScaledAdd, SharedBackward, TieShares},
    working_dtype,
};
use serde::{Deserialize, Serialize};

use super::{EpilogueOp, autodiff::Op, zeros};
use crate::{
    graph::{
        Edges, End, Graph, upload,
        upload::{Scales, Scaling, Words},
    },
    launch::{run, run_wide},
    shape::{expect_device, expect_size, reshaped},
};

/// The reduction that combines a node's incoming messages, or a group of rows, like PyTorch Geometric's `aggr`.
///
/// Every reduction gives zero when there are no values, as for a node without incoming edges.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum of the values.
    Sum,
    /// The sum of the values divided by their count. Edge weights scale the values, but do not change the count.
    Mean,
    /// The maximum, or NaN if any value is NaN. Values that tie for the maximum share the gradient equally.
    Max,
    /// The minimum, or NaN if any value is NaN. Values that tie for the minimum share the gradient equally.
    Min,
}

impl Reduce {
    pub(super) fn combine(self) -> Combine {
        match self {
            Self::Sum | Self::Mean => Combine::Sum,
            Self::Max => Combine::Max,
            Self::Min => Combine::Min,
        }
    }

    /// Whether the reduction commutes with a linear transformation.
    pub(crate) fn is_linear(self) -> bool {
        self.combine() == Combine::Sum
    }

    #[track_caller]
    pub(crate) fn expect_linear(self, operation: &str) {
        assert!(
            self.is_linear(),
            "{operation} takes Reduce::Sum or Reduce::Mean, not {self:?}; use `Graph::propagate` for other reductions"
        );
    }
}

/// Aggregates neighbours' features: for each target node, reduces `weight[edge] * x[source]` over its incoming edges.
///
/// With [`Reduce::Sum`] this is the sparse-dense matrix multiplication (SpMM) `A * x`, where `A` is the
/// `[targets, sources]` adjacency matrix that holds the edge weights. [`Reduce::Mean`] divides each row of the result
/// by the in-degree. [`Reduce::Max`] and [`Reduce::Min`] are generalised SpMMs, which replace the sum.
///
/// # Gradients
///
/// - The gradient of `x` is an SpMM on the transposed graph: `transpose(A) * grad`.
/// - The gradient of the edge weights is an SDDMM, as in [`edge_dot`](fn@super::edge_dot): each edge gets the dot
///   product of `grad[target]` and `x[source]`.
///
/// For a mean, `grad` is first divided by the in-degree. For a max or a min, only the messages that equal the result
/// get a gradient.
///
/// # Shapes
///
/// | x | weights | output |
/// |---|---|---|
/// | `[sources, ...]` | none or `[edges]` | `[targets, ...]` |
/// | `[sources, heads, ...]` | `[edges, heads]` | `[targets, heads, ...]` |
/// | `[sources, 1, ...]` | `[edges, heads]` | `[targets, heads, ...]` |
///
/// The second axis can represent attention heads or time steps. If its size in `x` is 1, all heads share the same
/// features. Pass weights that are stored as `[time, edges]` as their `transpose()`, which is not copied.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(3, [(0, 1), (0, 2), (1, 2)], &device)?;
/// let sums = ops::aggregate(Tensor::<1>::from_floats([1., 2., 3.], &device), &graph, Reduce::Sum);
/// assert_eq!(sums.try_into_vec_as::<f32>().unwrap(), [0., 1., 3.]);
/// # Ok::<(), GraphError>(())
/// ```
#[track_caller]
pub fn aggregate<const D: usize>(x: Tensor<D>, edges: impl Into<Edges>, reduce: Reduce) -> Tensor<D> {
    aggregate_with_epilogue(x, &edges.into(), reduce, EpilogueOp::NONE)
}

/// [`aggregate`] followed by an epilogue (bias, activation and dropout). With an epilogue, `x` must be a matrix.
#[track_caller]
pub(crate) fn aggregate_with_epilogue<const D: usize>(
    x: Tensor<D>,
    edges: &Edges,
    reduce: Reduce,
    epilogue: EpilogueOp,
) -> Tensor<D> {
    let graph = edges.graph();
    let dtype = working_dtype(x.dtype());
    match reduce {
        Reduce::Sum => scaled_sum(x, edges, Summing::default(), epilogue),
        Reduce::Mean => {
            let scales = Some(mean_scales(graph, dtype));
            scaled_sum(x, edges, Summing { scales, skip_loops: false }, epilogue)
        }
        // The backward pass needs the max or min itself, so the epilogue cannot be fused and overwrite it.
        Reduce::Max | Reduce::Min if edges.weights().is_none() || x.dtype() == dtype => {
            epilogue.apply(extreme(x, edges, reduce.combine()))
        }
        // The backward pass finds the winning edges by comparing each `weight * x` with the max or min, which must
        // therefore not be rounded to half precision.
        Reduce::Max | Reduce::Min => {
            let half = x.dtype();
            epilogue.apply(extreme(x.cast(dtype), edges, reduce.combine()).cast(half))
        }
    }
}

pub(super) fn mean_scales(graph: &Graph, dtype: DType) -> Scales {
    let make = || upload::mean_scales(graph.topology().adjacency(End::Target), graph.device(), dtype);
    graph.scales().get_or((Scaling::Mean, dtype), make)
}

#[derive(Default)]
pub(super) struct Summing {
    /// If the edge weights require a gradient, only per-row (per-target) factors are allowed.
    pub scales: Option<Scales>,
    pub skip_loops: bool,
}

/// An SpMM with optional per-node scale factors and a fused epilogue. Its backward pass is an SDDMM (`EdgeDot`) for the
/// edge weights, and an SpMM on the transposed graph for `x`.
#[track_caller]
pub(super) fn scaled_sum<const D: usize>(
    x: Tensor<D>,
    edges: &Edges,
    summing: Summing,
    epilogue: EpilogueOp,
) -> Tensor<D> {
    let Summing { scales, skip_loops } = summing;
    let (dims, layout) = Layout::of(&x, edges);
    let mut op = Op::default();
    let ((x, x_slot), (weights, weight_slot)) = (op.input(x), op.optional(edges.weights()));
    let has_wider_weights = weights.is_some_and(|weights| weights.dtype() != x.dtype());
    let saved_x = weight_slot.is_tracked().then(|| x.clone());
    let edges = edges.detached();
    let messages = move |rows| Messages { skip_loops, ..edges.messages(rows, layout.channels) };
    let (output, saved) = epilogue.fuse(&mut op, layout.heads * layout.channels, &x.device(), |epilogue| {
        run(Aggregate { messages: messages(End::Target), x, combine: Combine::Sum, scales: scales.clone(), epilogue })
    });
    op.finish(output, dims, move |grad, grads| {
        let grad = saved.pull_back(grad, grads);
        if let Some(x) = saved_x {
            let at_rows = scale_rows(grad.clone(), scales.as_ref());
            let messages = Messages { weights: None, ..messages(End::Target) };
            let dots = EdgeDot { messages, at_rows, at_columns: x, extreme: None };
            grads.set(weight_slot, || if has_wider_weights { run_wide(dots) } else { run(dots) });
        }
        grads.set(x_slot, || {
            if layout.is_shared && !grad.dims().contains(&0) {
                let [by_target, by_source] = [End::Target, End::Source].map(messages);
                return run(SharedBackward { by_target, by_source, grad: scale_rows(grad, scales.as_ref()) });
            }
            let (messages, scales) = (messages(End::Source), scales.map(Scales::transposed));
            layout.join_heads(run(Aggregate {
                messages,
                x: grad,
                combine: Combine::Sum,
                scales,
                epilogue: Epilogue::NONE,
            }))
        });
    })
}

/// Max or min aggregation. The backward pass divides each output's gradient among the messages that tie for it. The
/// rest is the SDDMM and the transposed SpMM of a sum, restricted to those messages.
#[track_caller]
fn extreme<const D: usize>(x: Tensor<D>, edges: &Edges, combine: Combine) -> Tensor<D> {
    let (dims, layout) = Layout::of(&x, edges);
    let mut op = Op::default();
    let ((x, x_slot), (_, weight_slot)) = (op.input(x), op.optional(edges.weights()));
    let edges = edges.detached();
    let messages = move |rows| edges.messages(rows, layout.channels);
    let extreme = run(Aggregate {
        messages: messages(End::Target),
        x: x.clone(),
        combine,
        scales: None,
        epilogue: Epilogue::NONE,
    });
    op.finish(extreme.clone(), dims, move |grad, grads| {
        let (mut grad, mut by_target) = (grad, Some(messages(End::Target)));
        // Only the weights' gradient needs the shares themselves. Otherwise the next kernel may do without them.
        if let Some(messages) = by_target.take_if(|_| weight_slot.is_tracked()) {
            grad = run(TieShares { messages: messages.clone(), x: x.clone(), extreme: extreme.clone(), grad });
            let (at_rows, at_columns, extreme) = (grad.clone(), x.clone(), Some(extreme.clone()));
            grads.set(weight_slot, || run(EdgeDot { messages, at_rows, at_columns, extreme }));
        }
        grads.set(x_slot, || {
            layout.join_heads(run(ExtremeBackward { by_target, by_source: messages(End::Source), x, extreme, grad }))
        });
    })
}

/// A plain SpMM without autodiff, for the backward passes of other operations.
pub(super) fn plain_sum(messages: Messages<Tensor<2>, Words>, x: Tensor<2>) -> Tensor<2> {
    run(summing(messages, x))
}

pub(super) fn summing(messages: Messages<Tensor<2>, Words>, x: Tensor<2>) -> Aggregate<Tensor<2>, Words> {
    Aggregate { messages, x, combine: Combine::Sum, scales: None, epilogue: Epilogue::NONE }
}

/// Multiplies each row by its factor of a mean, `1 / count`. Without `scales` it does nothing.
pub(super) fn scale_rows(grad: Tensor<2>, scales: Option<&Scales>) -> Tensor<2> {
    let Some(scales) = scales.filter(|_| !grad.dims().contains(&0)) else {
        return grad;
    };
    assert!(scales.columns.is_none() && scales.loops.is_none(), "only a mean scales by row alone");
    let factors = reshaped(scales.values.clone(), [grad.dims()[0], 1]);
    run(ScaledAdd::product(grad, factors))
}

/// How a node's features split into heads, one for each weight of an edge. With `is_shared`, all heads read the same
/// `channels` features.
#[derive(Clone, Copy)]
struct Layout {
    heads: usize,
    channels: usize,
    is_shared: bool,
}

impl Layout {
    /// Checks the arguments, and also gives the shape of the output.
    #[track_caller]
    fn of<const D: usize>(x: &Tensor<D>, edges: &Edges) -> ([usize; D], Self) {
        let (mut dims, heads, graph) = (x.dims(), edges.heads(), edges.graph());
        edges.expect_features("aggregate", None);
        edges.refuse_relations("aggregate");
        expect_size("aggregate", "x", &dims, 0, graph.num_sources(), "one row per source node");
        expect_device("aggregate", "x", &x.device(), graph.device());
        let mut layout = Self { heads, channels: dims[1..].iter().product(), is_shared: false };
        if heads != 1 {
            let rest = &dims[1..];
            assert!(
                rest.first().is_some_and(|&own| own == heads || own == 1),
                "aggregate: `x` has shape {dims:?}, but weights of shape {:?} need a second axis of {heads} or 1",
                [graph.num_edges(), heads],
            );
            (layout.channels, layout.is_shared) = (rest[1..].iter().product(), rest[0] == 1);
            dims[1..][0] = heads;
        }
        dims[0] = graph.num_targets();
        (dims, layout)
    }

    /// Adds up the gradients of features that all heads share.
    fn join_heads(self, grad: Tensor<2>) -> Tensor<2> {
        let rows = grad.dims()[0];
        if !self.is_shared {
            return grad;
        }
        if grad.dims().contains(&0) {
            return zeros([rows, self.channels], &grad);
        }
        reshaped(reshaped(grad, [rows, self.heads, self.channels]).sum_dim(1), [rows, self.channels])
    }
}
