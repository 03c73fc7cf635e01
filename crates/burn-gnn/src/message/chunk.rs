use std::{cell::OnceCell, fmt};

use burn::prelude::*;

use super::{inputs::Place, replica::Tracker};
use crate::{
    graph::{Index, chunks::Chunk},
    ops::{Slot, pick},
};

/// The inputs of a message, without autodiff.
pub(super) struct Tables {
    pub floats: Vec<(Place, Tensor<2>, Slot)>,
    /// The number of each float tensor, among the tensors with the same `Place`.
    pub numbers: Vec<usize>,
    pub codes: Vec<(Place, Tensor<2, Int>)>,
}

/// One chunk of edges, which is the argument of a message closure. Every tensor that it returns has one row per edge of
/// the chunk.
///
/// An input's rows are gathered on first access. The methods panic if you ask for a tensor that is not among the
/// [`MessageInputs`](super::MessageInputs), or for edge features that the edges do not have.
pub struct EdgeChunk<'a> {
    tables: &'a Tables,
    /// `None` stands for a single dummy edge with all-zero inputs, which gives the message width if the graph has no
    /// edges.
    edges: Option<&'a Chunk>,
    /// Set in the backward pass.
    tracker: Option<Tracker>,
    rows: Vec<OnceCell<Tensor<2>>>,
}

impl<'a> EdgeChunk<'a> {
    pub(super) fn new(tables: &'a Tables, edges: Option<&'a Chunk>, tracker: Option<Tracker>) -> Self {
        Self { tables, edges, tracker, rows: vec![OnceCell::new(); tables.floats.len()] }
    }

    /// The number of edges in the chunk, which is at least one.
    pub fn num_edges(&self) -> usize {
        self.edges.map_or(1, Chunk::num_edges)
    }

    /// The features of each edge's source node, like PyTorch Geometric's `x_j`. It is short for `source_at(0)`.
    #[track_caller]
    pub fn source(&self) -> Tensor<2> {
        self.source_at(0)
    }

    /// The features of each edge's target node, like PyTorch Geometric's `x_i`. It is short for `target_at(0)`.
    #[track_caller]
    pub fn target(&self) -> Tensor<2> {
        self.target_at(0)
    }

    /// The features of each edge, as attached to the [`Edges`](crate::graph::Edges) by `with_features`.
    #[track_caller]
    pub fn features(&self) -> Tensor<2> {
        self.find(Place::Features, 0)
            .expect("the message reads edge features; pass `graph.with_features(..)`")
    }

    /// For each edge, its source node's row of the source tensor with the given number.
    #[track_caller]
    pub fn source_at(&self, number: usize) -> Tensor<2> {
        given(self.find(Place::Source, number), "with_sources", number)
    }

    /// For each edge, its target node's row of the target tensor with the given number.
    #[track_caller]
    pub fn target_at(&self, number: usize) -> Tensor<2> {
        given(self.find(Place::Target, number), "with_targets", number)
    }

    /// For each edge, its row of the tensor with the given number, among those added by `with_edges`.
    #[track_caller]
    pub fn edge_at(&self, number: usize) -> Tensor<2> {
        given(self.find(Place::Edge, number), "with_edges", number)
    }

    /// For each edge, its source node's row of the integer tensor with the given number, among those added by
    /// `with_source_codes`.
    #[track_caller]
    pub fn source_codes(&self, number: usize) -> Tensor<2, Int> {
        given(self.find_codes(Place::Source, number), "with_source_codes", number)
    }

    /// For each edge, its target node's row of the integer tensor with the given number, among those added by
    /// `with_target_codes`.
    #[track_caller]
    pub fn target_codes(&self, number: usize) -> Tensor<2, Int> {
        given(self.find_codes(Place::Target, number), "with_target_codes", number)
    }

    /// For each edge, its row of the integer tensor with the given number, among those added by `with_edge_codes`.
    #[track_caller]
    pub fn edge_codes(&self, number: usize) -> Tensor<2, Int> {
        given(self.find_codes(Place::Edge, number), "with_edge_codes", number)
    }

    /// The gathered rows of each float input, or `None` for an input that the closure did not read.
    pub(super) fn gathered(&self) -> impl Iterator<Item = Option<&Tensor<2>>> {
        self.rows.iter().map(OnceCell::get)
    }

    pub(super) fn find(&self, place: Place, number: usize) -> Option<Tensor<2>> {
        let Tables { floats, numbers, .. } = self.tables;
        let at = (0..floats.len()).find(|&at| (floats[at].0, numbers[at]) == (place, number))?;
        let ((_, table, slot), rows) = (&floats[at], &self.rows[at]);
        let gather_rows = || {
            let rows = match self.edges {
                None => Tensor::zeros([1, table.dims()[1]], (&table.device(), table.dtype())),
                Some(chunk) => pick(table.clone(), &rows_at(place, chunk), None),
            };
            self.tracker
                .filter(|_| slot.is_tracked())
                .into_iter()
                .fold(rows, |rows, tracker| tracker.track(rows))
        };
        Some(rows.get_or_init(gather_rows).clone())
    }

    fn find_codes(&self, place: Place, number: usize) -> Option<Tensor<2, Int>> {
        let (_, table) = self.tables.codes.iter().filter(|(own, _)| *own == place).nth(number)?;
        Some(match self.edges {
            None => Tensor::zeros([1, table.dims()[1]], (&table.device(), table.dtype())),
            Some(chunk) => table.clone().select(0, rows_at(place, chunk).kept_tensor()),
        })
    }
}

/// The row that each edge reads in tensors of this kind.
fn rows_at(place: Place, chunk: &Chunk) -> Index {
    place.end().map_or_else(|| chunk.edges(), |end| chunk.ends(end))
}

#[track_caller]
fn given<T>(found: Option<T>, method: &str, number: usize) -> T {
    let Some(found) = found else {
        panic!(
            "the message reads tensor {number} of `{method}`, which was not given. A tensor added by `with_nodes` has \
             the same number for sources and targets"
        )
    };
    found
}

impl fmt::Debug for EdgeChunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EdgeChunk({} edges)", self.num_edges())
    }
}
