use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        base::linear::{concat_outputs, split_inputs},
        kit::{Accepts, Init, Layer, LinearExt},
    },
    ops::{Activation, Gate, GatedMessage, Reduce, aggregate_gated, plus},
    pyg_keys::{Naming, PygKeys, renamed, same},
};

/// The settings of a [`ResGated`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ResGatedConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// How the messages are aggregated: `Reduce::Sum` or `Reduce::Mean`.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to add a learned bias to the output. The bias is initialised to zero.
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

impl ResGatedConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `reduce` is a max or a min.
    #[track_caller]
    pub fn init(&self, device: &Device) -> ResGated {
        let init = Init::new(&self.initializer, device);
        self.reduce.expect_linear("ResGated");
        let (d_target, d_edge) = (self.d_target.unwrap_or(self.d_input), self.d_edge.unwrap_or(0));
        let new = |width, bias| init.linear([width, self.d_output], bias);
        ResGated {
            target_gate: new(d_target + d_edge, true),
            source_gate: new(self.d_input + d_edge, true),
            value: new(self.d_input + d_edge, true),
            root: self.root_weight.then(|| new(d_target, false)),
            bias: init.bias(self.bias, self.d_output),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            d_edge: self.d_edge,
        }
    }
}

/// The residual gated graph convolution of Bresson and Laurent, [Residual Gated Graph
/// ConvNets](https://arxiv.org/abs/1711.07553).
///
/// ```text
/// gate = sigmoid(target_gate([x[i], features]) + source_gate([x[j], features]))
/// y[i] = bias + root(x[i]) + reduce over edges j -> i of weight * gate * value([x[j], features])
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores four `[nodes, d_output]` tensors. The gates are recomputed in the backward pass.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = ResGatedConfig::new(8, 2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct ResGated {
    /// The linear layer for the target node's contribution to the gate.
    pub target_gate: Linear,
    /// The linear layer for the source node's contribution to the gate.
    pub source_gate: Linear,
    /// The linear layer for the value, which the gate multiplies.
    pub value: Linear,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    /// The bias, of shape `[d_output]`.
    pub bias: Option<Param<Tensor<1>>>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    #[module(skip)]
    d_edge: Option<usize>,
}

impl Layer for ResGated {
    const NAME: &'static str = "ResGated";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.d_edge)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for ResGated {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let d_edge = self.d_edge.unwrap_or(0);
        let nodes_and_edges = |weight: Tensor<2>| {
            let d_node = weight.dims()[0] - d_edge;
            split_inputs(weight, [d_node, d_edge])
        };
        // Each contribution to a message concatenates the gate's input and the value. The targets contribute zeros to
        // the value.
        let (weight, bias) = (self.target_gate.weight_value(), self.target_gate.bias_value());
        let target_weight = Tensor::cat(vec![weight.clone(), weight.zeros_like()], 1);
        let target_bias = bias.map(|bias| Tensor::cat(vec![bias.clone(), bias.zeros_like()], 0));
        let (source_weight, source_bias) = concat_outputs([&self.source_gate, &self.value]);
        let [of_sources, edges_with_sources] = nodes_and_edges(source_weight);
        let [of_targets, edges_with_targets] = nodes_and_edges(target_weight);

        let messages = GatedMessage::new(Gate::SigmoidLinear, sources.affine(of_sources, source_bias).eval())
            .with_targets(targets.clone().affine(of_targets, target_bias).eval())
            .with_edge_projection(self.d_edge.map(|_| plus(edges_with_sources, edges_with_targets)));
        let incoming = call.term(aggregate_gated(messages, call.edges(), self.reduce));
        let own = self.root.as_ref().map(|root| targets.linear(root));
        (incoming + own).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl PygKeys for ResGated {
    const KEYS: Naming = Naming::of(&[
        renamed("target_gate", "lin_key"),
        renamed("source_gate", "lin_query"),
        renamed("value", "lin_value"),
        renamed("root", "lin_skip"),
        same("bias"),
    ]);
}
