use burn::{
    module::{ModuleDisplay, Param},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce, plus_own},
    pyg_keys::{EPILOGUE, Naming, PygKeys, renamed, same},
};

/// The settings of a [`Gin`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GinConfig {
    /// The value of `eps`, or its initial value if it is learned. A node's own features are weighted by `1 + eps`.
    #[config(default = 0.0)]
    pub eps: f64,
    /// Whether `eps` is learned. It is saved with the module either way.
    #[config(default = false)]
    pub train_eps: bool,
    /// How the neighbours' features are aggregated.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl GinConfig {
    /// Creates the layer around a network, usually an [`Mlp`].
    #[track_caller]
    pub fn init<N: FeedForward>(&self, network: N, device: &Device) -> Gin<N> {
        let init = Init::on(device);
        Gin {
            network,
            eps: init.scalar(self.eps, self.train_eps),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The graph isomorphism network (GIN) layer of Xu et al., [How Powerful are Graph Neural
/// Networks?](https://arxiv.org/abs/1810.00826)
///
/// ```text
/// y[i] = network((1 + eps) * x[i] + reduce over edges j -> i of weight * x[j])
/// ```
///
/// # Shapes
///
/// - x: `[sources, width]`, or a pair of that and `[targets, width]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, the network's output width]`
///
/// # Memory
///
/// Stores one `[targets, width]` tensor, and whatever the network stores for each node.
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
    /// The network applied to the aggregated features.
    pub network: N,
    /// The `eps` of the formula, of shape `[1]`.
    pub eps: Param<Tensor<1>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl<N: FeedForward + ModuleDisplay> Layer for Gin<N> {
    const NAME: &'static str = "Gin";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<N: FeedForward + ModuleDisplay, X: Into<NodeFeatures>> GraphLayer<X> for Gin<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let sources = sources.expect_width(self.network.input_width()).expect_on(&self.eps.device());
        let own = targets.expect_width(sources.width()).eval();
        let combined = plus_own(sources.aggregate(self.reduce).eval(), own, self.eps.val());
        self.epilogue.forward(self.network.forward(combined))
    }
}

impl<N> PygKeys for Gin<N> {
    const KEYS: Naming = Naming::of(&[renamed("network", "nn"), same("eps"), EPILOGUE]);
}
