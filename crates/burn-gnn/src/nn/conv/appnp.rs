use burn::prelude::*;

use super::smoothing::Smoothing;
use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Layer},
    },
    ops::{Activation, plus, scaled},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of an [`Appnp`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct AppnpConfig {
    /// The number of propagation steps (K in the paper).
    pub hops: usize,
    /// The teleport probability: the weight of the input in each step's result.
    pub alpha: f64,
    /// Whether to apply symmetric degree normalisation. Without it, the aggregation is a plain weighted sum.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to add a self-loop to each node that has none. This applies only with `normalize`.
    #[config(default = true)]
    pub self_loops: bool,
    /// The probability of dropping each edge in each step during training. Dropped edges still count towards the
    /// degrees.
    #[config(default = 0.0)]
    pub edge_dropout: f64,
}

impl AppnpConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self) -> Appnp {
        Appnp {
            edge_dropout: Epilogue::new(Activation::Identity, None, self.edge_dropout),
            propagation: Smoothing { normalize: self.normalize, self_loops: self.self_loops },
            hops: self.hops,
            alpha: self.alpha,
        }
    }
}

/// The personalised PageRank propagation (APPNP) of Gasteiger et al., [Predict then
/// Propagate](https://arxiv.org/abs/1810.05997).
///
/// ```text
/// y = x, and then `hops` times: y = (1 - alpha) * S y + alpha * x
/// ```
///
/// `S` is the normalised adjacency matrix, which [`aggregate_normalized`](crate::ops::aggregate_normalized) applies.
/// The layer has no parameters.
///
/// # Shapes
///
/// - x and output: `[nodes, width]`
/// - edge weights, if any: `[edges]`
///
/// # Memory
///
/// Stores a few `[nodes, width]` tensors, whatever the number of hops. Edge dropout, or edge weights that require a
/// gradient, add a few more per hop, and one number per edge.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let y = AppnpConfig::new(10, 0.1).init().forward(Tensor::ones([4, 8], &device), &graph);
/// assert_eq!(y.dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Appnp {
    edge_dropout: Epilogue,
    #[module(skip)]
    propagation: Smoothing,
    hops: usize,
    alpha: f64,
}

impl Layer for Appnp {
    const NAME: &'static str = "Appnp";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set().with_hops(self.hops)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Appnp {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let mut y = call.sources(x).eval();
        let restart = scaled(y.clone(), self.alpha);
        for _ in 0..self.hops {
            let neighbors = self.propagation.hop_with_dropout(&call, y, &self.edge_dropout);
            y = plus(scaled(neighbors, 1.0 - self.alpha), restart.clone());
        }
        y
    }
}

impl PygKeys for Appnp {
    const KEYS: Naming = Naming::UNCHANGED;
}
