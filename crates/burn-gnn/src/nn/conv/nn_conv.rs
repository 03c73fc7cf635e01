use burn::{
    module::{ModuleDisplay, Param},
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    message::MessageInputs,
    nn::{
        Epilogue, FeedForward, GraphLayer, Mlp, NodeFeatures,
        base::{edge_statistics::for_chunks, linear},
    },
    ops::{Activation, Reduce},
    shape::expect_size,
};

/// The settings of an [`NnConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct NnConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// How the messages are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a linear map of the node's own features.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the root weight starts out. The bias starts at zero.
    #[config(default = "linear::DEFAULT_INITIALIZER")]
    pub initializer: Initializer,
}

impl NnConvConfig {
    /// Makes the layer around a network from edge features to `d_input * d_output` values.
    #[track_caller]
    pub fn init<N: FeedForward>(&self, network: N, device: &Device) -> NnConv<N> {
        let root_dims = [self.d_target.unwrap_or(self.d_input), self.d_output];
        NnConv {
            network,
            root: self.root_weight.then(|| linear::new(root_dims, false, &self.initializer, device)),
            bias: linear::zero_bias(self.bias, self.d_output, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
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
/// The network gives each edge a `[d_input, d_output]` matrix. Those exist for one chunk of edges at
/// a time, under the rules of [`message`](crate::message).
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - features: `[edges, the network's input width]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Its input, its output and one chunk of matrices.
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
    /// The network.
    pub network: N,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    /// `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    d_input: usize,
    d_output: usize,
}

impl<N: FeedForward + ModuleDisplay + 'static, X: Into<NodeFeatures>> GraphLayer<X> for NnConv<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("NnConv", self);
        let (edges, d_input, d_output) = (edges.into(), self.d_input, self.d_output);
        assert!(edges.features().is_some(), "NnConv needs edge features; pass `graph.with_features(..)`");
        let (sources, root) = x.into().with_root("NnConv", edges.graph(), self.root.as_ref());
        expect_size("NnConv", "x", &sources.dims(), 1, d_input, "the layer's input width");
        let sources = MessageInputs::new().with_sources(sources);
        let network = for_chunks(&self.network, &edges, &sources, |e| e.features());
        let incoming = edges.propagate(&network, sources, self.reduce, move |network, e| {
            let matrices = network.forward(e.features());
            expect_size(
                "NnConv",
                "the network's output",
                &matrices.dims(),
                1,
                d_input * d_output,
                "d_input * d_output",
            );
            let matrices = matrices.reshape([e.num_edges(), d_input, d_output]);
            (e.source().unsqueeze_dim(2) * matrices).sum_dim(1).squeeze_dim(1)
        });
        linear::plus_root("NnConv", incoming, root, self.epilogue.tail_with(&self.bias))
    }
}
