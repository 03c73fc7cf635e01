//! Sums and dot products in which each edge transforms its source by its relation's matrix.
//!
//! Both are derivatives of `sum over edges of weight * (x[source] * matrix[relation]) . y[target]`,
//! which is linear in each of its four factors, so the same two sweeps serve forward and backward.
//! A sweep takes a chunk of (relation, node) pairs at a time: it collects their rows, multiplies
//! them and spreads the results.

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

/// A table for every relation and node is faster than a sweep, up to this many rows per edge.
const TABLE_ROWS_PER_EDGE: usize = 4;

/// A matrix in each row, for each relation that is present.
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

/// For each target, the sum of `weights[edge, head] * (x[source] * matrix[relation])`.
pub(crate) fn relational_sum(
    x: Tensor<2>,
    matrices: RelationMatrices,
    weights: Option<Tensor<2>>,
    relations: &Arc<Relations>,
) -> Tensor<2> {
    sum_along(x, matrices, weights, relations, None)
}

/// For each edge, `x[its node at this end] * matrix[relation]`. The matrices are full and narrow.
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

/// With `to_edges`, each edge is a target of its own, which receives from the node at that end.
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

/// For each edge and head, `(x[source] * matrix[relation]) . queries[target]`.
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
        // Sums run over many chunks, so all but the nodes' rows is in the working dtype.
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

    /// Weighted if there are `edges`, which is on the one link of a chunk that runs along them.
    fn messages(&self, adjacency: &Adjacency, edges: Option<&Words>, width: usize) -> Messages<Tensor<2>, Words> {
        let (weights, order) = self.weights.clone().zip(edges.cloned()).unzip();
        let heads = if weights.is_some() { self.heads } else { 1 };
        Messages { adjacency: adjacency.clone(), heads, channels: width / heads, weights, order, skip_loops: false }
    }

    /// A row for each pair, from the rows of the nodes.
    fn collect(&self, link: &Link, nodes: &Tensor<2>) -> Tensor<2> {
        let edges = link.edges.as_ref().map(|[by_pair, _]| by_pair);
        run_wide(summing(self.messages(&link.by_pair, edges, nodes.dims()[1]), nodes.clone()))
    }

    /// Adds the rows of the pairs to those of the nodes.
    fn spread(&self, link: &Link, pairs: Tensor<2>, total: Tensor<2>) -> Tensor<2> {
        let edges = link.edges.as_ref().map(|[_, by_node]| by_node);
        let messages = Some(self.messages(&link.by_node, edges, pairs.dims()[1]));
        run(AddRows { total, rows: pairs, ids: link.nodes.clone(), messages })
    }

    /// For a chunk's edges by pair, the dot product of the pair's row with the other end's.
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

    /// With `y` as the gradient of the sum, sets those of `x` and of the matrices if there are
    /// `grads`, and returns that of the weights if it is wanted.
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
                dots.push(match plan.end {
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
