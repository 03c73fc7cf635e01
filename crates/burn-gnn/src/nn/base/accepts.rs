//! The inputs that a layer accepts besides node features.

use crate::{
    graph::{Edges, expect_hops, refuse_sample},
    shape::expect_size,
};

/// The edge values and the kinds of graph that a [`Layer`](super::call::Layer) can use.
///
/// A call with any other edge values or kind of graph panics with the layer's name, so edge values are never silently
/// ignored.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Accepts {
    /// The number of weights per edge that is accepted besides one. `None` accepts any number.
    heads: Option<usize>,
    features: Need,
    relations: Need,
    is_homogeneous: bool,
    hops: usize,
    /// The reason why the layer cannot run on a sampled neighbourhood, if it cannot.
    needs_whole_graph: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
enum Need {
    Absent,
    OfSize(usize),
    OfAnySize,
    Unchecked,
}

impl Accepts {
    /// Accepts any graph, with or without one weight per edge, but no edge features and no relations.
    pub const fn edge_weights() -> Self {
        Self {
            heads: Some(1),
            features: Need::Absent,
            relations: Need::Absent,
            is_homogeneous: false,
            hops: 0,
            needs_whole_graph: None,
        }
    }

    /// Accepts any graph with any edge values. Use it for a module that passes them on to another layer or to its
    /// output.
    pub const fn any_edge_values() -> Self {
        Self { heads: None, features: Need::Unchecked, relations: Need::Unchecked, ..Self::edge_weights() }
    }

    /// Also accepts edge weights of shape `[edges, heads]`.
    pub const fn with_weights_per_head(self, heads: usize) -> Self {
        Self { heads: Some(heads), ..self }
    }

    /// Requires edge features of this width. With `None`, as from a config whose `d_edge` is unset, edge features are
    /// not accepted.
    pub fn with_edge_features(self, width: impl Into<Option<usize>>) -> Self {
        Self { features: width.into().map_or(Need::Absent, Need::OfSize), ..self }
    }

    /// Requires edge features, of any width.
    pub const fn with_any_edge_features(self) -> Self {
        Self { features: Need::OfAnySize, ..self }
    }

    /// Requires a relation (edge type) for each edge. The index of relations must have the bound `count`.
    pub const fn with_relations(self, count: usize) -> Self {
        Self { relations: Need::OfSize(count), ..self }
    }

    /// Accepts edges with or without relations. The layer must check the relations itself.
    pub const fn with_optional_relations(self) -> Self {
        Self { relations: Need::Unchecked, ..self }
    }

    /// Requires a homogeneous graph, which rules out bipartite graphs and sampled blocks. A layer needs this if it
    /// passes its own output over the edges again.
    pub const fn on_one_node_set(self) -> Self {
        Self { is_homogeneous: true, ..self }
    }

    /// Declares how many hops of message passing the layer does. The layer then panics on a neighbourhood that was
    /// sampled with fewer hops.
    pub const fn with_hops(self, hops: usize) -> Self {
        Self { hops, ..self }
    }

    /// Declares that the layer needs the whole graph, so that it panics on a sampled neighbourhood unless the sampler
    /// allows an approximation. `reason` follows the layer's name in the panic message, for example
    /// `"attends to all nodes"`.
    pub const fn on_whole_graph(self, reason: &'static str) -> Self {
        Self { needs_whole_graph: Some(reason), ..self }
    }

    #[track_caller]
    pub(crate) fn check(self, layer: &str, edges: &Edges) {
        if self.is_homogeneous {
            edges.expect_square(layer);
        }
        if let Some(reason) = self.needs_whole_graph {
            refuse_sample(edges.graph(), layer, reason);
        }
        expect_hops(edges.graph().topology(), layer, self.hops);
        match self.features {
            Need::Absent => edges.expect_features(layer, None),
            Need::OfSize(width) => edges.expect_features(layer, Some(width)),
            Need::OfAnySize => edges.expect_features(layer, Some(edges.features().map_or(0, |given| given.dims()[1]))),
            Need::Unchecked => {}
        }
        match self.relations {
            Need::Absent => edges.refuse_relations(layer),
            Need::OfSize(count) => _ = edges.expect_relations(layer, count),
            Need::OfAnySize | Need::Unchecked => {}
        }
        if let Some(heads) = self.heads.filter(|_| edges.heads() != 1) {
            let meaning = if heads == 1 { "one weight per edge" } else { "one weight per edge, or per edge and head" };
            expect_size(layer, "weights", &[edges.graph().num_edges(), edges.heads()], 1, heads, meaning);
        }
    }
}
