use burn::{
    module::{ModuleDisplay, Param},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    nn::{Epilogue, FeedForward, GraphLayer, Mlp, NodeFeatures, base::linear},
    ops::{Activation, Reduce, aggregate, plus_own},
    shape::expect_size,
};

/// The settings of a [`Gin`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GinConfig {
    /// The extra weight of a node's own features, or where it starts.
    #[config(default = 0.0)]
    pub eps: f64,
    /// Whether `eps` is learned. It is saved either way.
    #[config(default = false)]
    pub train_eps: bool,
    /// How the neighbours are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl GinConfig {
    /// Makes the layer around a network, usually an [`Mlp`].
    #[track_caller]
    pub fn init<N: FeedForward>(&self, network: N, device: &Device) -> Gin<N> {
        Gin {
            network,
            eps: linear::scalar(self.eps, self.train_eps, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The graph isomorphism layer of Xu et al., [How Powerful are Graph Neural
/// Networks?](https://arxiv.org/abs/1810.00826)
///
/// ```text
/// y[i] = network((1 + eps) * x[i] + reduce over edges j -> i of weight * x[j])
/// ```
///
/// # Shapes
///
/// - x: `[sources, width]`, or a pair with `[targets, width]`
/// - weights, if any: `[edges]`
/// - output: what the network makes of `[targets, width]`
///
/// # Memory
///
/// One `[targets, width]`, and what the network keeps for each node.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GinConfig::new().init(MlpConfig::new(vec![8, 16, 2]).init(&device), &device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gin<N = Mlp> {
    /// The network.
    pub network: N,
    /// `[1]`.
    pub eps: Param<Tensor<1>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl<N: FeedForward + ModuleDisplay, X: Into<NodeFeatures>> GraphLayer<X> for Gin<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Gin", self);
        let edges = edges.into();
        edges.expect_plain_weights("Gin");
        let (sources, targets) = x.into().into_pair("Gin", edges.graph());
        expect_size("Gin", "x.1", &targets.dims(), 1, sources.dims()[1], "as many features as the sources");
        let combined = plus_own(aggregate(sources, edges, self.reduce), targets, self.eps.val());
        self.epilogue.forward(self.network.forward(combined))
    }
}
