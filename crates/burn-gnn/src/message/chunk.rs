//! The inputs of a message function, and the rows of them that one chunk of edges reads.

use std::{cell::OnceCell, fmt};

use burn::prelude::*;

use super::{
    MessageInputs,
    inputs::{Family, Input, Place},
    replica::Tracker,
};
use crate::{
    graph::{Edges, Index, chunks::Chunk},
    ops::{Op, Slot, pick, plus, with_contiguous_rows},
    shape::{expect_device, expect_size, reshaped},
};

/// The inputs of a message, without autodiff.
pub(super) struct Tables {
    pub floats: Vec<(Input, Slot)>,
    codes: Vec<(Place, Tensor<2, Int>)>,
    relations: Option<Index>,
}

impl Tables {
    /// Checks the inputs against the graph, and registers them and the edges' own values with `op`.
    #[track_caller]
    pub fn new(operation: &str, op: &mut Op, edges: &Edges, inputs: MessageInputs) -> Self {
        let (MessageInputs { mut floats, codes, .. }, graph) = (inputs, edges.graph());
        edges.expect_one_weight(operation);
        floats.extend(edges.weights().map(|weights| Input::new(Place::Weights, Family::Matrices, 0, weights)));
        floats.extend(
            edges
                .features()
                .map(|features| Input::new(Place::Features, Family::Matrices, 0, features)),
        );
        let shapes = floats.iter().map(|input| (input.place, input.values.dims(), input.values.device()));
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
        let register = |input: Input| {
            let (values, slot) = op.input(input.values);
            (Input { values: with_contiguous_rows(values), ..input }, slot)
        };
        Self {
            floats: floats.into_iter().map(register).collect(),
            codes: codes.into_iter().map(|(place, table)| (place, table.without_autodiff())).collect(),
            relations: edges.relations().cloned(),
        }
    }

    /// The total width of the float inputs.
    pub fn width(&self) -> usize {
        self.floats.iter().map(|(input, _)| input.values.dims()[1]).sum()
    }

    /// The size in bytes of the widest float type among the inputs.
    pub fn element_size(&self) -> usize {
        self.floats
            .iter()
            .map(|(input, _)| input.values.dtype().size())
            .max()
            .unwrap_or(size_of::<f32>())
    }
}

/// One chunk of edges, which is the argument of a message closure. Every tensor that it returns has one row per edge of
/// the chunk.
///
/// An input's rows are gathered on first access. The methods panic if you ask for a tensor that is not among the
/// [`MessageInputs`](super::MessageInputs), or for edge features or relations that the edges do not have.
pub struct EdgeChunk<'a> {
    tables: &'a Tables,
    /// `None` stands for a single dummy edge with all-zero inputs, which gives the message width if the graph has no
    /// edges.
    edges: Option<&'a Chunk>,
    /// Set in the backward pass.
    tracker: Option<Tracker>,
    rows: Vec<OnceCell<Tensor<2>>>,
    relations: OnceCell<Index>,
}

impl<'a> EdgeChunk<'a> {
    pub(super) fn new(tables: &'a Tables, edges: Option<&'a Chunk>, tracker: Option<Tracker>) -> Self {
        Self { tables, edges, tracker, rows: vec![OnceCell::new(); tables.floats.len()], relations: OnceCell::new() }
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

    /// The features of each edge, as attached to the [`Edges`] by `with_features`.
    #[track_caller]
    pub fn features(&self) -> Tensor<2> {
        self.matrix(Place::Features, 0)
            .expect("the message reads edge features; pass `graph.with_features(..)`")
    }

    /// The relation of each edge, as attached to the [`Edges`] by `with_relations`. Pass it to
    /// [`gather`](crate::ops::gather) to look up a vector for each relation, or to
    /// [`segment_matmul`](crate::ops::segment_matmul) to apply a matrix for each.
    #[track_caller]
    pub fn relations(&self) -> &Index {
        let all = self
            .tables
            .relations
            .as_ref()
            .expect("the message reads relations; pass `graph.with_relations(..)`");
        self.relations.get_or_init(|| match self.edges {
            None => Index::new(all.bound().max(1), [0], all.device()).expect("zero is below the bound"),
            Some(chunk) => chunk.relations(all),
        })
    }

    /// For each edge, its source node's row of the source tensor with the given number.
    #[track_caller]
    pub fn source_at(&self, number: usize) -> Tensor<2> {
        given(self.matrix(Place::Source, number), "with_sources", number)
    }

    /// For each edge, its target node's row of the target tensor with the given number.
    #[track_caller]
    pub fn target_at(&self, number: usize) -> Tensor<2> {
        given(self.matrix(Place::Target, number), "with_targets", number)
    }

    /// For each edge, its row of the tensor with the given number, among those added by `with_edges`.
    #[track_caller]
    pub fn edge_at(&self, number: usize) -> Tensor<2> {
        given(self.matrix(Place::Edge, number), "with_edges", number)
    }

    /// For each edge, the output of the linear layer with the given number, among those added by `with_linear_of_ends`.
    #[track_caller]
    pub fn linear_of_ends(&self, number: usize) -> Tensor<2> {
        let term = |place| Some(self.find(place, Family::LinearOfEnds, number)?.1);
        let (of_source, of_target) = given(term(Place::Source).zip(term(Place::Target)), "with_linear_of_ends", number);
        plus(of_source, of_target)
    }

    /// For each edge, its source node's part of the tensor with the given number, among those added by
    /// `with_source_vectors` or `with_node_vectors`.
    #[track_caller]
    pub fn source_vectors(&self, number: usize) -> Tensor<3> {
        given(self.vectors(Place::Source, number), "with_source_vectors", number)
    }

    /// For each edge, its target node's part of the tensor with the given number, among those added by
    /// `with_target_vectors` or `with_node_vectors`.
    #[track_caller]
    pub fn target_vectors(&self, number: usize) -> Tensor<3> {
        given(self.vectors(Place::Target, number), "with_target_vectors", number)
    }

    /// For each edge, its part of the tensor with the given number, among those added by `with_edge_vectors`.
    #[track_caller]
    pub fn edge_vectors(&self, number: usize) -> Tensor<3> {
        given(self.vectors(Place::Edge, number), "with_edge_vectors", number)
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

    pub(super) fn edges(&self) -> Option<&Chunk> {
        self.edges
    }

    pub(super) fn weights(&self) -> Option<Tensor<2>> {
        self.matrix(Place::Weights, 0)
    }

    /// Panics if the edges have features or relations that the closure ignored.
    #[track_caller]
    pub(super) fn expect_edge_values_read(&self, operation: &str) {
        let mut inputs = self.tables.floats.iter().zip(self.gathered());
        assert!(
            !inputs.any(|((input, _), rows)| input.place == Place::Features && rows.is_none()),
            "{operation}: the message does not read the edge features; pass the graph without them"
        );
        assert!(
            self.tables.relations.is_none() || self.relations.get().is_some(),
            "{operation} cannot use relations that the message does not read; call `relations` on the chunk of edges, \
             or pass the graph without them"
        );
    }

    fn matrix(&self, place: Place, number: usize) -> Option<Tensor<2>> {
        Some(self.find(place, Family::Matrices, number)?.1)
    }

    fn vectors(&self, place: Place, number: usize) -> Option<Tensor<3>> {
        let (Input { row_shape, .. }, rows) = self.find(place, Family::Vectors, number)?;
        Some(reshaped(rows, [self.num_edges(), row_shape[0], row_shape[1]]))
    }

    /// An input, and its row for each edge.
    fn find(&self, place: Place, family: Family, number: usize) -> Option<(&Input, Tensor<2>)> {
        let mut inputs = self.tables.floats.iter().zip(&self.rows);
        let ((input, slot), rows) =
            inputs.find(|((input, _), _)| (input.place, input.family, input.number) == (place, family, number))?;
        let table = &input.values;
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
        Some((input, rows.get_or_init(gather_rows).clone()))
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
