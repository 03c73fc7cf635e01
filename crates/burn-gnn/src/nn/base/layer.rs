//! `GraphLayer` and `FeedForward`, the traits that let layers be stacked and wrapped.

use burn::{module::Module, nn::Linear, tensor::Tensor};

use crate::{
    graph::Edges,
    nn::kit::{LinearExt, Term},
};

/// A layer or a model that computes new node features from the current node features and the edges.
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
    /// Applies the layer to the node features `x`. `edges` is a `&Graph`, or an [`Edges`] that also carries edge
    /// weights, edge features or relations.
    #[track_caller]
    fn forward(&self, x: Input, edges: impl Into<Edges>) -> Output;
}

/// A network that transforms each row independently. Layers such as [`Gin`](crate::nn::Gin) wrap one.
///
/// Burn's `Linear` and [`Mlp`](crate::nn::Mlp) implement it, and so can a module of your own.
#[diagnostic::on_unimplemented(note = "use an `Mlp` or a `Linear`, or write `impl FeedForward for {Self}`")]
pub trait FeedForward: Module {
    /// Maps `[rows, d_input]` to `[rows, d_output]`.
    #[track_caller]
    fn forward(&self, x: Tensor<2>) -> Tensor<2>;

    /// The number of input features, if it is fixed. A layer that wraps this module uses it to check its own input, so
    /// that the panic message names the layer.
    fn input_width(&self) -> Option<usize> {
        None
    }
}

impl FeedForward for Linear {
    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        Term::new("Linear", "x", x).linear(self).eval()
    }

    fn input_width(&self) -> Option<usize> {
        Some(self.d_input())
    }
}

/// The node features that a layer takes: a tensor with one row per source node, or a pair of tensors
/// `(sources, targets)` for a bipartite graph.
#[derive(Debug, Clone)]
pub struct NodeFeatures {
    pub(super) sources: Tensor<2>,
    pub(super) targets: Option<Tensor<2>>,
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
    /// Whether the targets' features were passed separately from the sources'.
    pub(super) fn is_pair(&self) -> bool {
        self.targets.is_some()
    }
}
