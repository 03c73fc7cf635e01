//! The work on one chunk of edges: gathering the inputs, the message function, and the reduction within the chunk.

use std::{any::TypeId, sync::Arc};

use burn::prelude::*;

use super::{
    EdgeChunk,
    chunk::Tables,
    outputs::Part,
    reduce::Form,
    repetition::Repetition,
    replica::{ParameterGradients, Replica, Trace},
    sizing,
};
use crate::{
    graph::{Graph, chunks::Chunk},
    memory::{METERED_ROWS, bytes_per_row},
    ops::seeds::{self, Seeds},
    shape::expect_size,
};

/// On a graph with no more edges than this, a rehearsal would cost too much in proportion.
const FEW_EDGES: usize = 4 * METERED_ROWS;

pub(super) type MessageFn<M> = Arc<dyn Fn(&M, &EdgeChunk) -> Vec<Part> + Send + Sync>;

pub(super) struct Body<M> {
    pub operation: &'static str,
    /// The type of the user's closure.
    pub closure: TypeId,
    pub tables: Tables,
    pub message: MessageFn<M>,
}

/// The forward pass of one chunk.
pub(super) struct Evaluated {
    pub forms: Vec<Form>,
    pub results: Vec<Tensor<2>>,
    pub saved: Saved,
}

/// What a chunk saves for its backward pass.
pub(super) enum Saved {
    /// Only the dropout seeds, with which it is recomputed.
    Seeds(Seeds),
    Trace(Box<Traced>),
}

/// A run of one chunk with autodiff.
pub(super) struct Traced {
    trace: Trace,
    /// For each float input, the rows that the chunk gathered.
    rows: Vec<Option<Tensor<2>>>,
}

/// The backward pass of one chunk.
pub(super) struct ChunkGradients {
    /// For each float input, the gradient of the rows that the chunk gathered.
    pub rows: Vec<Option<Tensor<2>>>,
    pub parameters: ParameterGradients,
}

impl<M: Module> Body<M> {
    #[track_caller]
    pub fn forward(&self, replica: &Replica<M>, edges: Option<&Chunk>) -> Evaluated {
        let (chunk, mut forms) = (EdgeChunk::new(&self.tables, edges, None), Vec::new());
        let (results, seeds) = replica.forward(|module| self.evaluate(module, &chunk, &mut forms));
        chunk.expect_edge_values_read(self.operation);
        Evaluated { forms, results, saved: Saved::Seeds(seeds) }
    }

    /// Like `forward`, but keeps what the backward pass needs, so that the chunk is not recomputed.
    pub fn forward_and_keep(&self, replica: &Replica<M>, edges: &Chunk) -> Evaluated {
        let ((forms, traced), _) = seeds::record(|| self.trace(replica, edges));
        let results = traced.trace.outputs.iter().cloned().map(Tensor::without_autodiff).collect();
        Evaluated { forms, results, saved: Saved::Trace(traced.into()) }
    }

    pub fn backward(
        &self,
        replica: &Replica<M>,
        edges: &Chunk,
        (saved, repetition): (Saved, Option<Repetition>),
        cotangents: Vec<Option<Tensor<2>>>,
    ) -> Option<ChunkGradients> {
        let Traced { trace, rows } = match saved {
            Saved::Seeds(seeds) => seeds::replay(seeds, || self.trace(replica, edges)).1,
            Saved::Trace(traced) => *traced,
        };
        repetition
            .into_iter()
            .for_each(|repetition| repetition.check(self.operation, &trace.outputs));
        let (mut inner, parameters) = trace.backward(cotangents)?;
        let rows = rows.into_iter().map(|rows| rows?.grad_remove(&mut inner)).collect();
        Some(ChunkGradients { rows, parameters })
    }

    /// Runs both passes on a few edges, and returns the bytes that a chunk needs for each edge.
    ///
    /// Returns `None` on a tiny graph, and on a GPU, where a rehearsal would cost launches in every step.
    #[track_caller]
    pub fn rehearse(&self, replica: &Replica<M>, graph: &Graph) -> Option<usize> {
        if *graph.device() != Device::flex() || graph.num_edges() <= FEW_EDGES {
            return None;
        }
        let (edges, mut message_width) = (graph.first_edges(METERED_ROWS), 0);
        let both_passes = || {
            let Evaluated { results, saved, .. } = self.forward(replica, Some(&edges));
            message_width = results.iter().map(|result| result.dims()[1]).sum();
            if replica.has_gradients() {
                let repetition = Repetition::note(self.closure, &results);
                // The results have the shapes of their own gradients.
                self.backward(replica, &edges, (saved, Some(repetition)), results.into_iter().map(Some).collect());
            }
        };
        let measured = bytes_per_row(|| seeds::rehearse(both_passes));
        Some(measured.max(self.bytes_by_width(replica, message_width)))
    }

    /// Estimates the bytes that a chunk needs for each edge, from the widths of the inputs and of the module's weights.
    pub fn bytes_by_width(&self, replica: &Replica<M>, message_width: usize) -> usize {
        let width = self.tables.width() + replica.hidden_width();
        sizing::bytes_by_width(width.max(message_width), self.tables.element_size())
    }

    fn trace(&self, replica: &Replica<M>, edges: &Chunk) -> (Vec<Form>, Traced) {
        let (chunk, mut forms) = (EdgeChunk::new(&self.tables, Some(edges), Some(replica.tracker())), Vec::new());
        let trace = replica.trace(|module| self.evaluate(module, &chunk, &mut forms));
        (forms, Traced { trace, rows: chunk.gathered().map(Option::<&_>::cloned).collect() })
    }

    /// Returns the reduced messages, and appends their forms to `forms`.
    fn evaluate(&self, module: &M, chunk: &EdgeChunk, forms: &mut Vec<Form>) -> Vec<Tensor<2>> {
        let parts = (self.message)(module, chunk);
        assert!(!parts.is_empty(), "{}: the closure returned no messages", self.operation);
        let reduce = |part: Part| {
            let (dims, meaning) = (part.values.dims(), "one row per edge of the chunk");
            expect_size(self.operation, "the message", &dims, 0, chunk.num_edges(), meaning);
            forms.push(part.form());
            part.reduce(chunk.weights(), chunk.edges())
        };
        parts.into_iter().map(reduce).collect()
    }
}
