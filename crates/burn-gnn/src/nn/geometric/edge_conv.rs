use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    memory,
    message::{EdgeChunk, MessageInputs},
    nn::{FeedForward, GraphLayer, Mlp, NodeFeatures, base::edge_statistics::for_chunks},
    ops::Reduce,
    shape::expect_size,
};

/// The settings of an [`EdgeConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EdgeConvConfig {
    /// How the messages are combined.
    #[config(default = "Reduce::Max")]
    pub reduce: Reduce,
}

impl EdgeConvConfig {
    /// Makes the layer around a network whose input is twice as wide as the features.
    pub fn init<N: FeedForward>(&self, network: N) -> EdgeConv<N> {
        EdgeConv { network, reduce: self.reduce }
    }
}

/// The edge convolution of Wang et al., [Dynamic Graph CNN for Learning on Point
/// Clouds](https://arxiv.org/abs/1801.07829).
///
/// ```text
/// y[i] = reduce over edges j -> i of weight * network([x[i], x[j] - x[i]])
/// ```
///
/// The network runs on chunks of edges, under the rules of [`message`](crate::message).
///
/// # Shapes
///
/// - x: `[sources, width]`, or a pair with `[targets, width]`
/// - weights, if any: `[edges]`
/// - output: `[targets, the network's output width]`
///
/// # Memory
///
/// Its input, its output and one chunk of messages. For batch norms, see [`Mlp`].
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = EdgeConvConfig::new().init(MlpConfig::new(vec![16, 32, 2]).init(&device));
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct EdgeConv<N = Mlp> {
    /// The network.
    pub network: N,
    #[module(skip)]
    reduce: Reduce,
}

impl<N: FeedForward + ModuleDisplay + 'static, X: Into<NodeFeatures>> GraphLayer<X> for EdgeConv<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("EdgeConv", self);
        let edges = edges.into();
        edges.expect_plain_weights("EdgeConv");
        let x = x.into().into_pair("EdgeConv", edges.graph());
        expect_size("EdgeConv", "x.1", &x.1.dims(), 1, x.0.dims()[1], "as many features as the sources");
        let inputs = MessageInputs::from(x);
        let input_of = |e: &EdgeChunk| Tensor::cat(vec![e.target(), e.source() - e.target()], 1);
        let network = for_chunks(&self.network, &edges, &inputs, input_of);
        edges.propagate(&network, inputs, self.reduce, move |network, e| network.forward(input_of(e)))
    }
}
