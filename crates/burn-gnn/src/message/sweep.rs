//! A sweep runs a message function over all chunks of edges, once in the forward pass and again in the backward pass.

use std::{any::TypeId, sync::Arc};

use burn::prelude::*;
use burn_gnn_kernels::{spec::AddRows, working_dtype};

use super::{
    MessageInputs,
    body::{Body, Evaluated, MessageFn, Saved},
    chunk::Tables,
    inputs::{Input, Place},
    outputs::Output,
    reduce::Form,
    repetition::Repetition,
    replica::{ParameterGradients, Replica},
    sizing::{Reservation, Sizing},
    workers::in_order,
};
use crate::{
    graph::{
        Edges, Graph, Index,
        chunks::{Chunk, Order, Plan},
        upload::{Adjacency, Words},
    },
    launch::run,
    ops::{Grads, Op, accumulate, messages_along, pick, seeds::Streams, with_contiguous_rows, zeros, zeros_in},
};

/// The user's call that a sweep serves.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub operation: &'static str,
    /// The type of the user's closure.
    pub closure: TypeId,
    pub order: Order,
}

pub(super) struct Sweep<M> {
    caller: Caller,
    op: Op,
    graph: Graph,
    tables: Tables,
    replica: Replica<M>,
    budget: Option<usize>,
}

impl<M: Module + 'static> Sweep<M> {
    #[track_caller]
    pub fn new(caller: Caller, edges: &Edges, module: &M, inputs: MessageInputs) -> Self {
        let (mut op, budget) = (Op::default(), inputs.budget);
        let tables = Tables::new(caller.operation, &mut op, edges, inputs);
        let replica = Replica::new(caller.operation, &mut op, module);
        Self { caller, op, graph: edges.graph().clone(), tables, replica, budget }
    }

    pub fn trains_batch_norm(&self) -> bool {
        self.replica.trains_batch_norm()
    }

    /// Returns an output for each of the messages. If the graph has no edges, `message` is called for a dummy edge.
    #[track_caller]
    pub fn run(self, message: MessageFn<M>) -> Vec<Output> {
        let Self { caller, op, graph, tables, replica, budget } = self;
        let body = Body { operation: caller.operation, closure: caller.closure, tables, message };
        let measured = body.rehearse(&replica, &graph);
        let bytes_per_edge = measured.unwrap_or_else(|| body.bytes_by_width(&replica, 0));
        let Sizing { edges, workers } = Sizing::new(bytes_per_edge, budget, graph.device());
        let plan = graph.chunks(caller.order, edges);

        // A kept chunk is never run without autodiff, so the rehearsal must have checked the closure's rules.
        let may_keep = plan.chunks.len() == 1 && measured.is_some() && replica.has_gradients();
        let reservation = may_keep.then(|| Reservation::of(graph.num_edges() * bytes_per_edge)).flatten();
        // The first chunk runs on this thread, and shows what the outputs are.
        let first = match reservation {
            Some(_) => body.forward_and_keep(&replica, &plan.chunks[0]),
            None => body.forward(&replica, plan.chunks.first()),
        };
        let is_recomputed = replica.is_training() && reservation.is_none();
        let repetition = is_recomputed.then(|| Repetition::note(caller.closure, &first.results));
        let forms = first.forms.clone();
        let blank =
            |(form, like): (&Form, &Tensor<2>)| Some(zeros([form.kind.rows(&graph, &plan), like.dims()[1]], like));
        let mut sums: Vec<_> = forms.iter().zip(&first.results).map(blank).collect();
        let mut chunks = Vec::new();
        let mut commit = |(chunk, evaluated): (&Chunk, Evaluated)| {
            assert!(
                evaluated.forms == forms,
                "{}: the closure must return messages of the same shapes and kinds for every chunk of edges",
                caller.operation
            );
            for ((sum, form), result) in sums.iter_mut().zip(&forms).zip(evaluated.results) {
                match form.kind.rows_of(chunk) {
                    Some(rows) => *sum = sum.take().map(|sum| add_rows(sum, result, &rows)),
                    None => accumulate(sum, result),
                }
            }
            chunks.push(evaluated.saved);
        };
        if let [chunk, others @ ..] = &plan.chunks[..] {
            commit((chunk, first));
            let is_on_threads = !others.is_empty() && *graph.device() == Device::flex();
            let streams = (is_on_threads && replica.is_training()).then(|| Streams::draw(graph.device()));
            let forward = |replica: &Replica<M>, (number, chunk): (usize, _)| {
                let evaluate = || body.forward(replica, Some(chunk));
                (chunk, streams.map_or_else(evaluate, |streams| streams.within(number, evaluate)))
            };
            in_order(workers, &replica, others.iter().enumerate(), forward, commit);
        }

        let backward = Backward {
            body,
            replica,
            device: graph.device().clone(),
            plan: plan.clone(),
            forms: forms.clone(),
            workers,
            chunks,
            repetition,
            _reservation: reservation,
        };
        let sums = sums.into_iter().flatten().collect();
        let sums = op.finish_all(sums, move |cotangents, grads| backward.run(cotangents, grads));
        forms.into_iter().zip(sums).map(|(form, sum)| form.finish(sum, &graph, &plan)).collect()
    }
}

/// What the backward pass of a sweep needs.
struct Backward<M> {
    body: Body<M>,
    replica: Replica<M>,
    device: Device,
    plan: Arc<Plan>,
    forms: Vec<Form>,
    workers: usize,
    chunks: Vec<Saved>,
    /// The check of the first chunk.
    repetition: Option<Repetition>,
    _reservation: Option<Reservation>,
}

impl<M: Module> Backward<M> {
    /// `cotangents` has the gradient of each output, or `None` for an output that the loss does not depend on.
    fn run(self, cotangents: Vec<Option<Tensor<2>>>, grads: &mut Grads) {
        let Self { body, replica, device, plan, forms, workers, chunks, mut repetition, _reservation } = self;
        let cotangents: Vec<_> = cotangents.into_iter().map(|grad| grad.map(with_contiguous_rows)).collect();
        let inputs = &body.tables.floats;
        // A node's gradient is a sum over many chunks, and an edge's comes from one.
        let mut totals = Vec::from_iter(inputs.iter().map(|(input, slot)| {
            let dtype = input.values.dtype();
            let dtype = if input.place.end().is_some() { working_dtype(dtype) } else { dtype };
            slot.is_tracked().then(|| zeros_in(input.values.dims(), dtype, &device))
        }));
        let mut parameters = ParameterGradients::default();

        let replays = chunks.into_iter().map(|saved| (saved, repetition.take()));
        let backward = |replica: &Replica<M>, (chunk, replay): (_, _)| {
            let own_rows = |(form, grad): (&Form, &Option<Tensor<2>>)| {
                let grad = grad.clone()?;
                Some(form.kind.rows_of(chunk).into_iter().fold(grad, |grad, rows| pick(grad, &rows, None)))
            };
            let found = body.backward(replica, chunk, replay, forms.iter().zip(&cotangents).map(own_rows).collect())?;
            let mut destinations = Destinations { chunk, by_node: [None, None] };
            let place = |((input, _), rows): (&(Input, _), Option<_>)| Some((rows?, destinations.of(input.place)));
            Some((Vec::from_iter(inputs.iter().zip(found.rows).map(place)), found.parameters))
        };
        in_order(workers, &replica, plan.chunks.iter().zip(replays), backward, |found| {
            let Some((of_inputs, of_parameters)) = found else { return };
            for (total, part) in totals.iter_mut().zip(of_inputs) {
                let Some((rows, (ids, groups))) = part else { continue };
                let messages = groups.map(|groups| messages_along(groups, rows.dims()[1]));
                *total = total.take().map(|total| run(AddRows { total, rows, ids, messages }));
            }
            parameters.add(of_parameters);
        });

        for (total, (_, slot)) in totals.into_iter().zip(inputs) {
            grads.set(*slot, || total.expect("a tracked input has a total"));
        }
        replica.finish(parameters, grads);
    }
}

/// Where the gradients of a chunk's gathered rows are added. Workers find this out, since only one at a time can add.
struct Destinations<'a> {
    chunk: &'a Chunk,
    by_node: [Option<(Words, Adjacency)>; 2],
}

impl Destinations<'_> {
    /// The distinct rows of an input that the chunk reads and, for an input on the nodes, the edges that read each.
    fn of(&mut self, place: Place) -> (Words, Option<Adjacency>) {
        let Some(end) = place.end() else { return (self.chunk.edges().words(), None) };
        let (ids, groups) = self.by_node[end as usize].get_or_insert_with(|| self.chunk.rows_by_node(end)).clone();
        (ids, Some(groups))
    }
}

pub(super) fn add_rows(total: Tensor<2>, rows: Tensor<2>, distinct: &Index) -> Tensor<2> {
    run(AddRows { total, rows, ids: distinct.words(), messages: None })
}
