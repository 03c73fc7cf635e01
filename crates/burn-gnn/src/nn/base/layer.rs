//! The two traits that let layers stack and wrap each other.

use burn::{module::Module, tensor::Tensor};

use crate::{
    graph::{ByType, Edges, Graph, HeteroGraph, Relation, expect_hops},
    ops::{fork, take_rows},
    shape::{expect_device, expect_size},
};

/// A module that computes new node features from old ones and the edges: a layer, or a model.
///
/// For this crate's layers, `Input` is anything that converts to [`NodeFeatures`]. The output has
/// one row per target node.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::prelude::*;
///
/// #[derive(Module, Debug)]
/// struct Model {
///     first: Sage,
///     second: Sage,
/// }
///
/// impl GraphLayer for Model {
///     fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
///         let edges = edges.into();
///         self.second.forward(self.first.forward(x, &edges), &edges)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a graph layer for `{Input}`",
    note = "a layer is called as `layer.forward(x, &graph)`, with `x` a `Tensor<2>`",
    note = "for a module of your own, write `impl GraphLayer for {Self}`"
)]
pub trait GraphLayer<Input = Tensor<2>, Output = Tensor<2>>: Module {
    /// Applies the layer. `edges` is a `&Graph`, or [`Edges`] with values.
    #[track_caller]
    fn forward(&self, x: Input, edges: impl Into<Edges>) -> Output;
}

/// A module that maps each row by itself, for layers that wrap a network, such as [`Gin`](crate::nn::Gin).
///
/// Burn's `Linear` and [`Mlp`](crate::nn::Mlp) implement it, and so can a module of your own.
#[diagnostic::on_unimplemented(note = "use an `Mlp` or a `Linear`, or write `impl FeedForward for {Self}`")]
pub trait FeedForward: Module {
    /// Maps `[rows, d_input]` to `[rows, d_output]`.
    #[track_caller]
    fn forward(&self, x: Tensor<2>) -> Tensor<2>;
}

/// Panics unless `x` has `rows` rows, and is on the graph's device.
#[track_caller]
pub(crate) fn expect_nodes(layer: &str, argument: &str, x: &Tensor<2>, rows: usize, graph: &Graph) {
    expect_size(layer, argument, &x.dims(), 0, rows, "one row per node");
    expect_device(layer, argument, &x.device(), graph.device());
}

/// The features of a layer that takes one weight per edge and one set of nodes, at each of its hops.
#[track_caller]
pub(crate) fn square_input(layer: &str, x: impl Into<NodeFeatures>, edges: &Edges, hops: usize) -> Tensor<2> {
    edges.expect_square(layer);
    expect_hops(edges.graph().topology(), layer, hops);
    edges.expect_plain_weights(layer);
    x.into().into_sources(layer, edges.graph())
}

/// The input of a layer: a tensor with one row per source or, for two node sets, a pair
/// `(sources, targets)`.
#[derive(Debug, Clone)]
pub struct NodeFeatures {
    sources: Tensor<2>,
    targets: Option<Tensor<2>>,
}

impl From<Tensor<2>> for NodeFeatures {
    fn from(sources: Tensor<2>) -> Self {
        Self { sources, targets: None }
    }
}

impl From<(Tensor<2>, Tensor<2>)> for NodeFeatures {
    fn from((sources, targets): (Tensor<2>, Tensor<2>)) -> Self {
        Self { sources, targets: Some(targets) }
    }
}

impl NodeFeatures {
    pub(crate) fn is_pair(&self) -> bool {
        self.targets.is_some()
    }

    /// For a layer whose formula does not read the targets.
    #[track_caller]
    pub(crate) fn into_sources(self, layer: &str, graph: &Graph) -> Tensor<2> {
        let argument = if self.is_pair() { "x.0" } else { "x" };
        expect_nodes(layer, argument, &self.sources, graph.num_sources(), graph);
        if let Some(targets) = &self.targets {
            expect_nodes(layer, "x.1", targets, graph.num_targets(), graph);
        }
        self.sources
    }

    /// The features of the sources and of the targets, which in one node set are the first sources.
    #[track_caller]
    pub(crate) fn into_pair(self, layer: &str, graph: &Graph) -> (Tensor<2>, Tensor<2>) {
        let (nodes, targets) = (graph.nodes(), self.targets.clone());
        assert!(
            self.is_pair() || !nodes.is_bipartite(),
            "{layer}: on {nodes}, pass the features of both as `(sources, targets)`"
        );
        let sources = fork(self.into_sources(layer, graph));
        let targets = targets.map_or_else(|| take_rows(sources.clone(), 0..graph.num_targets()), fork);
        (sources, targets)
    }

    /// The sources, and the targets beside the map that reads them if there is one.
    #[track_caller]
    pub(crate) fn with_root<R>(
        self,
        layer: &str,
        graph: &Graph,
        root: Option<R>,
    ) -> (Tensor<2>, Option<(R, Tensor<2>)>) {
        let Some(root) = root else {
            return (self.into_sources(layer, graph), None);
        };
        let (sources, targets) = self.into_pair(layer, graph);
        (sources, Some((root, targets)))
    }
}

/// Panics unless the graph has exactly these relations, and `x` has rows for types of the graph.
#[track_caller]
pub(crate) fn expect_relations_and_types(layer: &str, relations: &[Relation], x: &ByType, graph: &HeteroGraph) {
    for relation in relations {
        graph.expect_edges(layer, relation);
    }
    for (relation, _) in graph.relations() {
        assert!(
            relations.binary_search(relation).is_ok(),
            "{layer} was not made for the graph's relation `{relation}`"
        );
    }
    for (name, x) in x.iter() {
        let Some(count) = graph.num_nodes(name) else {
            panic!("{layer}: there are features for `{name}`, but the graph has no such node type")
        };
        expect_size(layer, name, &x.dims(), 0, count, "one row per node of that type");
        expect_device(layer, name, &x.device(), graph.device());
    }
}

/// The rows of each type that a layer gives: all, except in a block.
pub(crate) fn target_rows(x: ByType, graph: &HeteroGraph) -> ByType {
    x.map(|name, x| match graph.num_targets(name) {
        Some(count) if count < x.dims()[0] => take_rows(x, 0..count),
        _ => x,
    })
}
