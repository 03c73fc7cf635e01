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
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// The width of the edge features, which the layer then needs.
    pub d_edge: Option<usize>,
    /// How the messages are combined: by their sum or their mean.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a linear map of the node's own features.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to add a learned bias, which starts at zero, to the output.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the parameters start out.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl ResGatedConfig {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// For a max or a min.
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

/// The layer of Bresson and Laurent, [Residual Gated Graph
/// ConvNets](https://arxiv.org/abs/1711.07553).
///
/// ```text
/// gate = sigmoid(target_gate([x[i], features]) + source_gate([x[j], features]))
/// y[i] = bias + root(x[i]) + reduce over edges j -> i of weight * gate * value([x[j], features])
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - features, with `d_edge`: `[edges, d_edge]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Four `[nodes, d_output]`. Gates are computed again in backward.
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
    /// The targets' part of the gate.
    pub target_gate: Linear,
    /// The sources' part of the gate.
    pub source_gate: Linear,
    /// The map of the sources to what is gated.
    pub value: Linear,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    /// `[d_output]`.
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
        // Each term of a message is the gate's input and then the value. The targets add nothing to the value.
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
