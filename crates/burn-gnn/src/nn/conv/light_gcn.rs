use burn::prelude::*;

use super::smoothing::Smoothing;
use crate::{
    graph::Edges,
    nn::{
        GraphLayer, NodeFeatures,
        kit::{Accepts, Layer},
    },
    ops::aggregate_normalized_bipartite,
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`LightGcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct LightGcnConfig {
    /// Whether to apply symmetric degree normalisation. Without it, the aggregation is a plain weighted sum.
    #[config(default = true)]
    pub normalize: bool,
}

impl LightGcnConfig {
    /// Creates the layer.
    pub fn init(&self) -> LightGcn {
        LightGcn { propagation: Smoothing { normalize: self.normalize, self_loops: false } }
    }
}

/// One propagation step of He et al., [LightGCN](https://arxiv.org/abs/2002.02126).
///
/// ```text
/// y[i] = sum over edges j -> i of weight * x[j] / sqrt(degree[i] * degree[j])
/// ```
///
/// The layer has no parameters and adds no self-loops. On a bipartite graph, such as one from users to items, a
/// source's degree is its out-degree. A [`Hetero`](crate::nn::Hetero) of this layer, on a relation and its reverse,
/// then equals the layer on one graph of both node types with edges in both directions. That needs the whole graph, and
/// not a sampled neighbourhood.
///
/// # Shapes
///
/// - x: `[sources, width]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, width]`
///
/// # Memory
///
/// Stores nothing for the backward pass, unless the edge weights require a gradient.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let y = LightGcnConfig::new().init().forward(Tensor::ones([4, 8], &device), &graph);
/// assert_eq!(y.dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct LightGcn {
    #[module(skip)]
    propagation: Smoothing,
}

impl Layer for LightGcn {
    const NAME: &'static str = "LightGcn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for LightGcn {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let sources = call.sources(x);
        if self.propagation.normalize && call.graph().nodes().is_bipartite() {
            return aggregate_normalized_bipartite(Self::NAME, sources.eval(), call.edges());
        }
        self.propagation.hop(sources)
    }
}

impl PygKeys for LightGcn {
    const KEYS: Naming = Naming::UNCHANGED;
}
