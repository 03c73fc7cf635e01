//! A sweep runs a message closure over all chunks of edges, once in the forward pass and again in the backward pass.

use std::{any::TypeId, sync::Arc};

use burn::prelude::*;
use burn_gnn_kernels::{gpu_chunk_bytes, spec::AddRows, working_dtype};

use super::{EdgeChunk, MessageInputs, chunk::Tables, inputs::Place, replica::Replica};
use crate::{
    graph::{
        Edges, Graph, Index,
        chunks::{Chunk, Order, Pieces, Plan},
    },
    launch::run,
    ops::{Op, Slot, messages_along, pick, zeros, zeros_in},
    shape::{expect_device, expect_size},
};

/// A chunk holds about this many tensors of each width at once: values, results and gradients.
const COPIES: usize = 4;
const CPU_BUDGET: usize = 16 << 20;
/// The default limit on the edges of a chunk on a GPU. It already gives every thread of a large GPU several rows, so
/// larger chunks would only use more memory.
const GPU_MOST_EDGES: usize = 3 << 17;

pub(super) struct Sweep<M> {
    operation: &'static str,
    op: Op,
    graph: Graph,
    tables: Tables,
    replica: Replica<M>,
    budget: Option<usize>,
}

impl<M: Module + 'static> Sweep<M> {
    #[track_caller]
    pub fn new(operation: &'static str, edges: &Edges, module: &M, inputs: MessageInputs) -> Self {
        let (graph, mut op) = (edges.graph().clone(), Op::default());
        let MessageInputs { mut floats, mut numbers, codes, budget } = inputs;
        edges.refuse_relations(operation);
        edges.expect_one_weight(operation);
        floats.extend(edges.weights().map(|weights| (Place::Weights, weights)));
        floats.extend(edges.features().map(|features| (Place::Features, features)));
        numbers.resize(floats.len(), 0);
        let shapes = floats.iter().map(|(place, table)| (*place, table.dims(), table.device()));
        for (place, dims, device) in
            shapes.chain(codes.iter().map(|(place, table)| (*place, table.dims(), table.device())))
        {
            let (name, rows) = match place {
                Place::Source => ("sources", graph.num_sources()),
                // A block's targets are the first of its sources.
                Place::Target if !graph.nodes().is_bipartite() && dims[0] == graph.num_sources() => {
                    ("targets", dims[0])
                }
                Place::Target => ("targets", graph.num_targets()),
                Place::Edge | Place::Features | Place::Weights => ("edges", graph.num_edges()),
            };
            expect_size(operation, name, &dims, 0, rows, "one row per source, target or edge");
            expect_device(operation, name, &device, graph.device());
        }
        let register = |(place, table)| {
            let (table, slot) = op.input(table);
            (place, table, slot)
        };
        let floats = floats.into_iter().map(register).collect();
        let codes = codes.into_iter().map(|(place, table)| (place, table.without_autodiff())).collect();
        let replica = Replica::new(operation, &mut op, module);
        Self { operation, op, graph, tables: Tables { floats, numbers, codes }, replica, budget }
    }

    pub fn plan(&self, order: Order) -> Arc<Plan> {
        let tables = self.tables.floats.iter().map(|(_, table, _)| table);
        let element = tables.clone().map(|table| table.dtype().size()).max().unwrap_or(4);
        let width = tables.map(|table| table.dims()[1]).sum::<usize>() + self.replica.hidden_width();
        let (per_edge, device) = (COPIES * element * width.max(4), self.graph.device());
        let most = match self.budget {
            Some(budget) => budget / per_edge,
            None if *device == Device::flex() => CPU_BUDGET / per_edge,
            None => (gpu_chunk_bytes(device) / per_edge).min(GPU_MOST_EDGES),
        };
        self.graph.chunks(order, most)
    }

    /// Computes the rows of the plan's result, by calling `reduce` on each chunk's messages and edge weights. If the
    /// graph has no edges, `reduce` is called once for a dummy edge, with `None` as the chunk.
    #[track_caller]
    pub fn run<F: Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static>(
        self,
        plan: Arc<Plan>,
        pieces: Pieces,
        message: F,
        reduce: impl Fn(Tensor<2>, Option<Tensor<2>>, Option<&Chunk>) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        let Self { operation, op, graph, tables, mut replica, .. } = self;
        replica.check_repetition_of(TypeId::of::<F>());
        let evaluate = move |module: &M, chunk: &EdgeChunk, edges: Option<&Chunk>| {
            let messages = message(module, chunk);
            expect_size(
                operation,
                "the message",
                &messages.dims(),
                0,
                chunk.num_edges(),
                "one row per edge of the chunk",
            );
            reduce(messages, chunk.find(Place::Weights, 0), edges)
        };
        let forward = |edges: Option<&Chunk>| {
            let chunk = EdgeChunk::new(&tables, edges, None);
            let result = replica.forward(|module| evaluate(module, &chunk, edges));
            let ignored = tables
                .floats
                .iter()
                .zip(chunk.gathered())
                .any(|(table, rows)| table.0 == Place::Features && rows.is_none());
            assert!(!ignored, "{operation}: the message does not read the edge features; pass the graph without them");
            result
        };
        let blank = |like: &Tensor<2>| zeros([plan.rows(pieces), like.dims()[1]], like);
        let (mut output, mut all_seeds) = (None, Vec::new());
        for chunk in &plan.chunks {
            let (part, seeds) = forward(Some(chunk));
            output = Some(add_rows(output.unwrap_or_else(|| blank(&part)), part, &chunk.result_rows(pieces)));
            all_seeds.push(seeds);
        }
        let output = output.unwrap_or_else(|| blank(&forward(None).0));

        let dims = output.dims();
        op.finish(output, dims, move |grad, grads| {
            // A node's gradient is a sum over many chunks, and an edge's comes from one.
            let start = |(place, table, slot): &(Place, Tensor<2>, Slot)| {
                let dtype = if place.end().is_some() { working_dtype(table.dtype()) } else { table.dtype() };
                slot.is_tracked().then(|| zeros_in(table.dims(), dtype, graph.device()))
            };
            let mut totals: Vec<_> = tables.floats.iter().map(start).collect();
            for (edges, seeds) in plan.chunks.iter().zip(all_seeds) {
                let chunk = EdgeChunk::new(&tables, Some(edges), Some(replica.tracker()));
                let cotangent = pick(grad.clone(), &edges.result_rows(pieces), None);
                let Some(mut inner) =
                    replica.backward(seeds, cotangent, |module| evaluate(module, &chunk, Some(edges)))
                else {
                    continue;
                };
                for ((total, (place, ..)), rows) in totals.iter_mut().zip(&tables.floats).zip(chunk.gathered()) {
                    let Some(part) = rows.and_then(|rows| rows.grad_remove(&mut inner)) else {
                        continue;
                    };
                    *total = (total.take()).map(|total| add_at(*place, edges, total, part));
                }
            }
            for (total, (_, _, slot)) in totals.into_iter().zip(&tables.floats) {
                grads.set(*slot, || total.expect("a tracked input has a total"));
            }
            replica.finish(grads);
        })
    }
}

/// Adds the gradient of a chunk's gathered rows to that of the tensor they came from.
fn add_at(place: Place, chunk: &Chunk, total: Tensor<2>, rows: Tensor<2>) -> Tensor<2> {
    let Some(end) = place.end() else {
        return add_rows(total, rows, &chunk.edges());
    };
    let (ids, groups) = chunk.rows_by_node(end);
    run(AddRows { messages: Some(messages_along(groups, rows.dims()[1])), total, rows, ids })
}

pub(super) fn add_rows(total: Tensor<2>, rows: Tensor<2>, distinct: &Index) -> Tensor<2> {
    run(AddRows { total, rows, ids: distinct.words(), messages: None })
}
