use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`GraphConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GraphConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// How the neighbours' features are aggregated.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl GraphConvConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GraphConv {
        let init = Init::new(&self.initializer, device);
        GraphConv {
            neighbors: init.linear([self.d_input, self.d_output], self.bias),
            root: init.linear([self.d_target.unwrap_or(self.d_input), self.d_output], false),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The graph convolution of Morris et al., [Weisfeiler and Leman Go Neural](https://arxiv.org/abs/1810.02244).
///
/// ```text
/// y[i] = neighbors(reduce over edges j -> i of weight * x[j]) + root(x[i])
/// ```
///
/// This is PyTorch Geometric's `GraphConv`. DGL's layer of that name is [`Gcn`](crate::nn::Gcn).
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input, its output and at most one `[targets, d_input]` tensor.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GraphConvConfig::new(8, 2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), graph.weighted(Tensor::<1>::ones([3], &device))).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphConv {
    /// The linear layer applied to the aggregated neighbours. It holds the bias.
    pub neighbors: Linear,
    /// The linear layer applied to each node's own features.
    pub root: Linear,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl Layer for GraphConv {
    const NAME: &'static str = "GraphConv";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GraphConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let neighbors = sources.aggregate(self.reduce).linear(&self.neighbors);
        (neighbors + targets.linear(&self.root)).finish(&self.epilogue)
    }
}

impl PygKeys for GraphConv {
    const KEYS: Naming = Naming::of(&[renamed("neighbors", "lin_rel"), renamed("root", "lin_root")]);
}
