use burn::{
    module::{ModuleDisplay, Param},
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, NodeFeatures,
        kit::{Accepts, Init, Layer, LinearExt},
    },
    ops::{Activation, Gate, GatedMessage, Reduce, aggregate_gated, plus_own},
    pyg_keys::{Naming, PygKeys, renamed, same},
};

/// The settings of a [`Gine`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GineConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of edge features, which a linear layer then projects to `d_input`. If this is unset, the edges must
    /// have `d_input` features.
    pub d_edge: Option<usize>,
    /// The value of `eps`, or its initial value if it is learned. A node's own features are weighted by `1 + eps`.
    #[config(default = 0.0)]
    pub eps: f64,
    /// Whether `eps` is learned. It is saved with the module either way.
    #[config(default = false)]
    pub train_eps: bool,
    /// How the messages are aggregated: `Reduce::Sum` or `Reduce::Mean`.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the linear layer for the edge features.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl GineConfig {
    /// Creates the layer around a network, usually an [`Mlp`].
    ///
    /// # Panics
    ///
    /// If `reduce` is a max or a min.
    #[track_caller]
    pub fn init<N: FeedForward>(&self, network: N, device: &Device) -> Gine<N> {
        let init = Init::new(&self.initializer, device);
        self.reduce.expect_linear("Gine");
        Gine {
            network,
            edges: self.d_edge.map(|width| init.linear([width, self.d_input], true)),
            eps: init.scalar(self.eps, self.train_eps),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            d_input: self.d_input,
        }
    }
}

/// The GIN layer with edge features (GINE) of Hu et al., [Strategies for Pre-training Graph Neural
/// Networks](https://arxiv.org/abs/1905.12265).
///
/// ```text
/// y[i] = network((1 + eps) * x[i] + reduce over edges j -> i of weight * relu(x[j] + edges(features)))
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_input]`
/// - edge features: `[edges, d_edge]`, or `[edges, d_input]` if `d_edge` is unset
/// - edge weights, if any: `[edges]`
/// - output: `[targets, the network's output width]`
///
/// # Memory
///
/// Stores one `[targets, d_input]` tensor, and whatever the network stores for each node. The edge features are
/// projected inside the kernel, and the result is not stored.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_features(Tensor::ones([3, 5], &device));
/// let layer = GineConfig::new(8).with_d_edge(Some(5)).init(MlpConfig::new(vec![8, 2]).init(&device), &device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gine<N = Mlp> {
    /// The network applied to the aggregated features.
    pub network: N,
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The `eps` of the formula, of shape `[1]`.
    pub eps: Param<Tensor<1>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    d_input: usize,
}

impl<N: FeedForward + ModuleDisplay> Layer for Gine<N> {
    const NAME: &'static str = "Gine";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.edges.as_ref().map_or(self.d_input, Linear::d_input))
    }
}

impl<N: FeedForward + ModuleDisplay, X: Into<NodeFeatures>> GraphLayer<X> for Gine<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let mut sources = sources.expect_width(self.d_input).expect_on(&self.eps.device());
        let targets = targets.expect_width(self.d_input);
        if let Some(edges) = &self.edges {
            // The bias is the same for every edge, so it is added once per node.
            sources = sources.plus_bias(&edges.bias);
        }
        let messages = GatedMessage::new(Gate::LeakyRelu(0.0), sources.eval())
            .with_edge_projection(self.edges.as_ref().map(Linear::weight_value));
        let combined = plus_own(aggregate_gated(messages, call.edges(), self.reduce), targets.eval(), self.eps.val());
        self.epilogue.forward(self.network.forward(combined))
    }
}

impl<N> PygKeys for Gine<N> {
    const KEYS: Naming = Naming::of(&[renamed("network", "nn"), renamed("edges", "lin"), same("eps")]);
}
