use burn::{
    module::{ModuleDisplay, Param},
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    message::MessageInputs,
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce},
    pyg_keys::{Naming, PygKeys, renamed, same},
    shape::expect_size,
};

/// The settings of an [`NnConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct NnConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// How the messages are aggregated.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the root weight. The bias is initialised to zero.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl NnConvConfig {
    /// Creates the layer around a network that maps each edge's features to `d_input * d_output` values.
    #[track_caller]
    pub fn init<N: FeedForward>(&self, network: N, device: &Device) -> NnConv<N> {
        let init = Init::new(&self.initializer, device);
        let root_dims = [self.d_target.unwrap_or(self.d_input), self.d_output];
        NnConv {
            network,
            root: self.root_weight.then(|| init.linear(root_dims, false)),
            bias: init.bias(self.bias, self.d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            d_input: self.d_input,
            d_output: self.d_output,
        }
    }
}

/// The edge-conditioned convolution of Gilmer et al., [Neural Message Passing for Quantum
/// Chemistry](https://arxiv.org/abs/1704.01212).
///
/// ```text
/// y[i] = bias + root(x[i]) + reduce over edges j -> i of weight * x[j] network(features)
/// ```
///
/// The network computes a `[d_input, d_output]` matrix for each edge. It runs on one chunk of edges at a time, so it
/// must follow the rules in [`message`](crate::message).
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features: `[edges, the network's input width]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input, its output and the matrices of one chunk of edges.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_features(Tensor::ones([3, 5], &device));
/// let layer = NnConvConfig::new(8, 2).init(MlpConfig::new(vec![5, 8 * 2]).init(&device), &device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct NnConv<N = Mlp> {
    /// The network that maps edge features to weight matrices.
    pub network: N,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    /// The bias, of shape `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    d_input: usize,
    d_output: usize,
}

impl<N: FeedForward + ModuleDisplay> Layer for NnConv<N> {
    const NAME: &'static str = "NnConv";

    fn accepts(&self) -> Accepts {
        match self.network.input_width() {
            Some(width) => Accepts::edge_weights().with_edge_features(width),
            None => Accepts::edge_weights().with_any_edge_features(),
        }
    }
}

impl<N: FeedForward + ModuleDisplay + 'static, X: Into<NodeFeatures>> GraphLayer<X> for NnConv<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (d_input, d_output) = (self.d_input, self.d_output);
        let (sources, targets) = call.endpoints(x);
        let sources = MessageInputs::new().with_sources(sources.expect_width(d_input).eval());
        let incoming = call.edges().propagate(&self.network, sources, self.reduce, move |network, e| {
            let matrices = network.forward(e.features());
            let meaning = "d_input * d_output";
            expect_size(Self::NAME, "the network's output", &matrices.dims(), 1, d_input * d_output, meaning);
            let matrices = matrices.reshape([e.num_edges(), d_input, d_output]);
            (e.source().unsqueeze_dim(2) * matrices).sum_dim(1).squeeze_dim(1)
        });
        let own = self.root.as_ref().map(|root| targets.linear(root));
        (call.term(incoming) + own).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl<N> PygKeys for NnConv<N> {
    const KEYS: Naming = Naming::of(&[renamed("network", "nn"), renamed("root", "lin"), same("bias")]);
}
