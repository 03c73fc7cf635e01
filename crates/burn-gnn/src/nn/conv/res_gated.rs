use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    nn::{Epilogue, GraphLayer, NodeFeatures, base::linear},
    ops::{Activation, EpilogueOp, Gate, GatedMessage, Reduce, aggregate_gated, dense, plus},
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
    #[config(default = "linear::DEFAULT_INITIALIZER")]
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
        self.reduce.expect_linear("ResGated");
        let (d_target, d_edge) = (self.d_target.unwrap_or(self.d_input), self.d_edge.unwrap_or(0));
        let new = |width, bias| linear::new([width, self.d_output], bias, &self.initializer, device);
        ResGated {
            target_gate: new(d_target + d_edge, true),
            source_gate: new(self.d_input + d_edge, true),
            value: new(self.d_input + d_edge, true),
            root: self.root_weight.then(|| new(d_target, false)),
            bias: linear::zero_bias(self.bias, self.d_output, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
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

impl<X: Into<NodeFeatures>> GraphLayer<X> for ResGated {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("ResGated", self);
        let (edges, d_edge) = (edges.into(), self.d_edge.unwrap_or(0));
        edges.expect_untyped("ResGated", self.d_edge);
        edges.expect_one_weight("ResGated");
        let (sources, targets) = x.into().into_pair("ResGated", edges.graph());
        let term = |argument, x: &Tensor<2>, (weight, bias): (Tensor<2>, _)| {
            let width = weight.dims()[0] - d_edge;
            linear::expect_input("ResGated", argument, width, &weight.device(), x);
            let [of_nodes, of_edges] = linear::split_rows(weight, [width, d_edge]);
            (dense(x.clone(), of_nodes, None, EpilogueOp { bias, ..EpilogueOp::NONE }), of_edges)
        };
        // The targets add nothing to the value.
        let (weight, bias) = (self.target_gate.weight.val(), linear::bias_of(&self.target_gate));
        let padded = (
            Tensor::cat(vec![weight.clone(), weight.zeros_like()], 1),
            bias.map(|bias| Tensor::cat(vec![bias.clone(), bias.zeros_like()], 0)),
        );
        let (of_sources, first) = term("x", &sources, linear::side_by_side([&self.source_gate, &self.value]));
        let (of_targets, second) = term("x.1", &targets, padded);
        let message = GatedMessage::new(Gate::SigmoidLinear, of_sources).with_targets(of_targets);
        let projection = self.d_edge.map(|_| plus(first, second));
        let incoming = aggregate_gated(
            projection.into_iter().fold(message, GatedMessage::with_edge_projection),
            edges,
            self.reduce,
        );
        linear::plus_root(
            "ResGated",
            incoming,
            self.root.as_ref().map(|root| (root, targets)),
            self.epilogue.tail_with(&self.bias),
        )
    }
}
