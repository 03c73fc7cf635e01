//! Relational SpMM and SDDMM, in which each edge transforms its source's features by the matrix of its relation.
//!
//! Both are derivatives of `sum over edges of weight * (x[source] * matrix[relation]) . y[target]`: the SpMM with
//! respect to `y`, and the SDDMM with respect to `weight`. That expression is linear in each of its four factors, so
//! the same two sweeps compute the forward and the backward passes.
//!
//! A sweep processes one chunk of (relation, node) pairs at a time. It collects a row for each pair, multiplies it by
//! the relation's matrix, and adds the results to the output nodes.

use std::sync::Arc;

use burn::tensor::Tensor;
use burn_gnn_kernels::{
    spec::{AddRows, BlockShape, EdgeDot, Messages},
    working_dtype,
};

use super::{
    EpilogueOp,
    aggregate::summing,
    autodiff::{Grads, Op, Slot},
    concat_rows, dense, gather,
    segment::Segments,
    zeros, zeros_from,
};
use crate::{
    graph::{
        End,
        relations::{Chunk, Link, Plan, Relations},
        upload::{Adjacency, Words},
    },
    launch::{run, run_wide},
    shape::reshaped,
};

/// Transforming every node by every relation is faster than a sweep, as long as the resulting table has at most this
/// many rows per edge.
const TABLE_ROWS_PER_EDGE: usize = 4;

/// The weight matrices of the relations that have edges, each flattened into one row.
#[derive(Clone)]
pub(crate) struct RelationMatrices {
    pub rows: Tensor<2>,
    pub shape: BlockShape,
}

impl RelationMatrices {
    fn width(&self) -> usize {
        self.shape.blocks * self.shape.outputs
    }

    fn longer_side(&self) -> usize {
        self.shape.blocks * self.shape.inputs.max(self.shape.outputs)
    }
}

/// The relational SpMM: for each target, the sum of `weights[edge, head] * (x[source] * matrix[relation])`.
///
/// The gradient of `x` is a relational SpMM with the graph and the matrices transposed. The gradient of the weights is
/// a relational SDDMM, and that of the matrices is a `transpose(inputs) * grad` product for each relation.
pub(crate) fn relational_sum(
    x: Tensor<2>,
    matrices: RelationMatrices,
    weights: Option<Tensor<2>>,
    relations: &Arc<Relations>,
) -> Tensor<2> {
    sum_along(x, matrices, weights, relations, None)
}

/// For each edge, `x[node] * matrix[relation]`, where `node` is its endpoint at `end`. The matrices must not be
/// block-diagonal, and should have few columns because the result has a row per edge.
pub(crate) fn relational_ends(
    x: Tensor<2>,
    matrices: RelationMatrices,
    end: End,
    relations: &Arc<Relations>,
) -> Tensor<2> {
    let (nodes, count, BlockShape { inputs, outputs, .. }) = (x.dims()[0], relations.present.len(), matrices.shape);
    if nodes * count > TABLE_ROWS_PER_EDGE * relations.ids.len() {
        return sum_along(x, matrices, None, relations, Some(end));
    }
    let side_by_side = matrices
        .rows
        .reshape([count, inputs, outputs])
        .swap_dims(0, 1)
        .reshape([inputs, count * outputs]);
    let table = reshaped(dense(x, side_by_side, None, EpilogueOp::NONE), [nodes * count, outputs]);
    gather(table, relations.cells(end))
}

/// The relational SpMM. With `to_edges`, the output has a row per edge instead, computed from that endpoint's features.
fn sum_along(
    x: Tensor<2>,
    matrices: RelationMatrices,
    weights: Option<Tensor<2>>,
    relations: &Arc<Relations>,
    to_edges: Option<End>,
) -> Tensor<2> {
    let (graph, dtype) = (&relations.graph, x.dtype());
    let dims = [to_edges.map_or(graph.num_targets(), |_| graph.num_edges()), matrices.width()];
    if graph.num_edges() == 0 {
        return zeros_from(dims, [x, matrices.rows].into_iter().chain(weights));
    }
    let mut op = Op::default();
    let heads = weights.as_ref().map_or(1, |weights| weights.dims()[1]);
    let plan = match to_edges {
        Some(end) => relations.plan_to_edges(end, matrices.longer_side()),
        None => relations.plan(heads, matrices.longer_side()),
    };
    let mut sweep = Sweep::record(&mut op, x, matrices, heads, plan);
    let (weights, weight_slot) = op.optional(weights);
    sweep.weights = weights;
    op.finish(sweep.sum().cast(dtype), dims, move |grad, grads| {
        let dots = sweep.pull_back(grad, Some(grads), weight_slot.is_tracked());
        grads.set(weight_slot, || dots.expect("they were asked for"));
    })
}

/// The relational SDDMM: for each edge and head, `(x[source] * matrix[relation]) . queries[target]`.
///
/// The gradients of `queries` and `x` are relational SpMMs, with the output's gradient as the edge weights.
pub(crate) fn relational_dot(
    x: Tensor<2>,
    matrices: RelationMatrices,
    queries: Tensor<2>,
    heads: usize,
    relations: &Arc<Relations>,
) -> Tensor<2> {
    let dims = [relations.graph.num_edges(), heads];
    if dims[0] == 0 {
        return zeros_from(dims, [x, matrices.rows, queries]);
    }
    let mut op = Op::default();
    let plan = relations.plan(heads, matrices.longer_side());
    let mut sweep = Sweep::record(&mut op, x, matrices, heads, plan);
    let (queries, query_slot) = op.input(queries);
    let dots = sweep.pull_back(queries.clone(), None, true).expect("they were asked for");
    op.finish(dots, dims, move |grad, grads| {
        sweep.weights = Some(grad);
        grads.set(query_slot, || sweep.sum());
        sweep.pull_back(queries, Some(grads), false);
    })
}

struct Sweep {
    plan: Arc<Plan>,
    heads: usize,
    x: Tensor<2>,
    matrices: RelationMatrices,
    weights: Option<Tensor<2>>,
    x_slot: Slot,
    matrix_slot: Slot,
}

impl Sweep {
    fn record(op: &mut Op, x: Tensor<2>, matrices: RelationMatrices, heads: usize, plan: Arc<Plan>) -> Self {
        let ((x, x_slot), (rows, matrix_slot)) = (op.input(x), op.input(matrices.rows));
        // Sums accumulate over many chunks, so everything but the node features is in the working dtype.
        let dtype = working_dtype(x.dtype());
        let matrices = RelationMatrices { rows: rows.cast(dtype), ..matrices };
        Self { plan, heads, x, matrices, weights: None, x_slot, matrix_slot }
    }

    fn segments(&self, chunk: &Chunk) -> Segments {
        let matrices = match self.matrices.rows.clone() {
            all if chunk.relations.len() == chunk.relations.bound() => all,
            all => gather(all, &chunk.relations),
        };
        Segments { matrices, shape: self.matrices.shape, index: chunk.segments.clone() }
    }

    /// The sparse operand for one link of a chunk. It is weighted only if `edges` is given, which is the case for the
    /// link that follows the graph's edges.
    fn messages(&self, adjacency: &Adjacency, edges: Option<&Words>, width: usize) -> Messages<Tensor<2>, Words> {
        let (weights, order) = self.weights.clone().zip(edges.cloned()).unzip();
        let heads = if weights.is_some() { self.heads } else { 1 };
        Messages { adjacency: adjacency.clone(), heads, channels: width / heads, weights, order, skip_loops: false }
    }

    /// An SpMM from the nodes to the pairs, which gives a row for each pair.
    fn collect(&self, link: &Link, nodes: &Tensor<2>) -> Tensor<2> {
        let edges = link.edges.as_ref().map(|[by_pair, _]| by_pair);
        run_wide(summing(self.messages(&link.by_pair, edges, nodes.dims()[1]), nodes.clone()))
    }

    /// An SpMM from the pairs to the nodes, which is added to `total`.
    fn spread(&self, link: &Link, pairs: Tensor<2>, total: Tensor<2>) -> Tensor<2> {
        let edges = link.edges.as_ref().map(|[_, by_node]| by_node);
        let messages = Some(self.messages(&link.by_node, edges, pairs.dims()[1]));
        run(AddRows { total, rows: pairs, ids: link.nodes.clone(), messages })
    }

    /// An SDDMM: for each edge of a chunk, in pair order, the dot product of its pair's row and its other endpoint's
    /// row.
    fn dots(&self, link: &Link, pairs: Tensor<2>, nodes: &Tensor<2>) -> Tensor<2> {
        let (heads, width) = (self.heads, pairs.dims()[1]);
        let messages = Messages { heads, channels: width / heads, ..self.messages(&link.by_pair, None, width) };
        run_wide(EdgeDot { messages, at_rows: pairs.cast(nodes.dtype()), at_columns: nodes.clone(), extreme: None })
    }

    fn sum(&self) -> Tensor<2> {
        let plan = &self.plan;
        plan.chunks
            .iter()
            .fold(zeros([plan.rows[1], self.matrices.width()], &self.matrices.rows), |total, chunk| {
                let transformed = self.segments(chunk).multiply(self.collect(&chunk.sources, &self.x), false);
                self.spread(&chunk.targets, transformed, total)
            })
    }

    /// The backward sweep, with `y` as the gradient of `sum`. If `grads` is given, it sets the gradients of `x` and of
    /// the matrices. If `wants_dots` is set, it returns the gradient of the edge weights.
    fn pull_back(&self, y: Tensor<2>, mut grads: Option<&mut Grads>, wants_dots: bool) -> Option<Tensor<2>> {
        let plan = &self.plan;
        let (wide, is_wanted) = (self.matrices.rows.dtype(), grads.is_some());
        let mut of_x = (is_wanted && self.x_slot.is_tracked()).then(|| {
            let earlier = grads.as_mut().and_then(|grads| grads.take_earlier(self.x_slot));
            earlier.map_or_else(|| zeros(self.x.dims(), &self.matrices.rows), |sum| sum.cast(wide))
        });
        let mut of_matrices = None;
        let mut dots = Vec::new();
        for chunk in &plan.chunks {
            let segments = self.segments(chunk);
            let inputs = std::cell::LazyCell::new(|| self.collect(&chunk.sources, &self.x));
            let of_outputs = std::cell::LazyCell::new(|| self.collect(&chunk.targets, &y));
            let of_inputs = std::cell::LazyCell::new(|| segments.multiply(of_outputs.clone(), true));
            if is_wanted && self.matrix_slot.is_tracked() {
                let rows = segments.gram(inputs.clone(), of_outputs.clone());
                of_matrices = Some(match of_matrices {
                    None if rows.dims() == self.matrices.rows.dims() => rows,
                    total => run(AddRows {
                        total: total.unwrap_or_else(|| zeros(self.matrices.rows.dims(), &rows)),
                        rows,
                        ids: chunk.relations.words(),
                        messages: None,
                    }),
                });
            }
            if wants_dots {
                dots.push(match chunk.end {
                    End::Source => self.dots(&chunk.targets, segments.multiply(inputs.clone(), false), &y),
                    End::Target => self.dots(&chunk.sources, of_inputs.clone(), &self.x),
                });
            }
            of_x = of_x.map(|total| self.spread(&chunk.sources, of_inputs.clone(), total));
        }
        if let Some(grads) = grads {
            for (slot, total) in [(self.x_slot, of_x), (self.matrix_slot, of_matrices)] {
                grads.set(slot, || total.expect("a tracked input has a total"));
            }
        }
        wants_dots.then(|| gather(concat_rows(dots), &plan.places))
    }
}
