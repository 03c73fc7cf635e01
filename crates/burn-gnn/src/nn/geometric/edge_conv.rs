use std::any::Any;

use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    nn::{
        FeedForward, GraphLayer, Mlp, NodeFeatures,
        kit::{Accepts, Layer, LinearExt, Term},
    },
    ops::Reduce,
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of an [`EdgeConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EdgeConvConfig {
    /// How the messages are aggregated.
    #[config(default = "Reduce::Max")]
    pub reduce: Reduce,
}

impl EdgeConvConfig {
    /// Creates the layer around a network, whose input must have twice as many features as a node.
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
/// The network runs on one chunk of edges at a time, so it must follow the rules in [`message`](crate::message).
///
/// # Shapes
///
/// - x: `[sources, width]`, or a pair of that and `[targets, width]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, the network's output width]`
///
/// # Memory
///
/// Stores its input, its output and one chunk of messages. If the network is an [`Mlp`] whose first layer has no more
/// outputs than inputs, that layer runs on the nodes, and its result is stored for the sources and for the targets. For
/// the cost of batch norms, see [`Mlp`].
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
    /// The network that computes each message.
    pub network: N,
    #[module(skip)]
    reduce: Reduce,
}

impl<N: FeedForward + ModuleDisplay> Layer for EdgeConv<N> {
    const NAME: &'static str = "EdgeConv";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<N: FeedForward + ModuleDisplay + 'static, X: Into<NodeFeatures>> GraphLayer<X> for EdgeConv<N> {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let sources = sources.expect_width(self.network.input_width().map(|both| both / 2));
        let targets = targets.expect_width(sources.width());
        // A wider first layer costs more to gather than to compute on each edge.
        let is_narrow = |mlp: &&Mlp| mlp.linears[0].d_output() <= mlp.linears[0].d_input();
        let Some(mlp) = (&self.network as &dyn Any).downcast_ref::<Mlp>().filter(is_narrow) else {
            return call.edges().propagate(
                &self.network,
                (sources.eval(), targets.eval()),
                self.reduce,
                |network, e| network.forward(Tensor::cat(vec![e.target(), e.source() - e.target()], 1)),
            );
        };
        // `[x[i], x[j] - x[i]] [A; B]` is `x[i] (A - B) + x[j] B`, which takes a product per node instead of per edge.
        let (first, width) = (&mlp.linears[0], sources.width());
        let [own, of_offset] = [0, width].map(|start| first.weight.val().narrow(0, start, width));
        let of_targets = targets.affine(own - of_offset.clone(), first.bias_value()).eval();
        let of_sources = sources.matmul(of_offset).eval();
        call.edges().propagate(mlp, (of_sources, of_targets), self.reduce, |mlp, e| {
            mlp.after_first(Term::new(Self::NAME, "x", e.source() + e.target()))
        })
    }
}

impl<N> PygKeys for EdgeConv<N> {
    const KEYS: Naming = Naming::of(&[renamed("network", "nn")]);
}
