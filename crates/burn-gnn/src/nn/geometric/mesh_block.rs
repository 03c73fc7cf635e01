use burn::{
    nn::{Initializer, LayerNorm, LayerNormConfig},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce, aggregate, combine},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`MeshBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MeshBlockConfig {
    /// The number of node features, in both the input and the output.
    pub d_node: usize,
    /// The number of edge features, in both the input and the output.
    pub d_edge: usize,
    /// The hidden widths of the edge and node networks. The default is two hidden layers of `d_node` features.
    pub hidden: Option<Vec<usize>>,
    /// How the updated edge features are aggregated at their target nodes.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The activation function of each hidden layer.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl MeshBlockConfig {
    /// Creates the block.
    #[track_caller]
    pub fn init(&self, device: &Device) -> MeshBlock {
        let hidden = self.hidden.clone().unwrap_or_else(|| vec![self.d_node; 2]);
        let update = |d_input, d_output| {
            let network = MlpConfig::new([&[d_input], hidden.as_slice(), &[d_output]].concat());
            let network = network.with_activation(self.activation).with_initializer(self.initializer.clone());
            (network.init(device), LayerNormConfig::new(d_output).init(device))
        };
        MeshBlock {
            edges: update(self.d_edge + 2 * self.d_node, self.d_edge),
            nodes: update(self.d_node + self.d_edge, self.d_node),
            reduce: self.reduce,
        }
    }
}

/// A MeshGraphNets processor block, from Pfaff et al., [Learning Mesh-Based Simulation with Graph
/// Networks](https://arxiv.org/abs/2010.03409). It returns the updated node features and edge features.
///
/// ```text
/// e'   = e + edges([e, x[j], x[i]])
/// y[i] = x[i] + nodes([x[i], reduce over edges j -> i of weight * e'])
/// ```
///
/// The edge network runs on one chunk of edges at a time, under the rules in [`message`](crate::message), so its hidden
/// layers are never stored for all edges.
///
/// # Shapes
///
/// - x: `[sources, d_node]`, or a pair of that and `[targets, d_node]`
/// - edge features: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `([targets, d_node], [edges, d_edge])`
///
/// # Memory
///
/// Stores the updated edge features and their gradient, one chunk of edges, and the hidden layers of the node network.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_features(Tensor::ones([3, 5], &device));
/// let (x, e) = MeshBlockConfig::new(8, 5).init(&device).forward(Tensor::ones([4, 8], &device), edges);
/// assert_eq!((x.dims(), e.dims()), ([4, 8], [3, 5]));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct MeshBlock {
    /// The MLP and the layer norm that update the edge features.
    pub edges: (Mlp, LayerNorm),
    /// The MLP and the layer norm that update the node features.
    pub nodes: (Mlp, LayerNorm),
    #[module(skip)]
    reduce: Reduce,
}

impl Layer for MeshBlock {
    const NAME: &'static str = "MeshBlock";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.edges.1.gamma.dims()[0])
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X, (Tensor<2>, Tensor<2>)> for MeshBlock {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> (Tensor<2>, Tensor<2>) {
        let call = self.begin(edges);
        let ([d_node], device) = (self.nodes.1.gamma.dims(), self.nodes.1.gamma.device());
        let (sources, targets) = call.endpoints(x);
        let sources = sources.expect_width(d_node).expect_on(&device).eval();
        let targets = targets.expect_width(d_node).eval();
        let updated =
            call.edges()
                .without_weights()
                .map_edges(&self.edges, (sources, targets.clone()), |network, e| {
                    update(network, vec![e.features(), e.source(), e.target()])
                });
        let incidence = Edges::from(call.graph().incidence()).maybe_weighted(call.edges().weights());
        let incoming = aggregate(updated.clone(), incidence, self.reduce);
        (combine(targets, incoming, |own, incoming| update(&self.nodes, vec![own, incoming])), updated)
    }
}

/// Applies the network and the norm to the concatenated inputs, with a residual connection from the first input.
fn update((network, norm): &(Mlp, LayerNorm), inputs: Vec<Tensor<2>>) -> Tensor<2> {
    inputs[0].clone() + norm.forward(network.forward(Tensor::cat(inputs, 1)))
}

impl PygKeys for MeshBlock {
    const KEYS: Naming = Naming::UNCHANGED;
}
