use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        AnyNorm, Epilogue, GraphLayer, NodeFeatures, Norm,
        base::linear::{concat_outputs, split_inputs},
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Gate, GatedMessage, Reduce, aggregate_gated, plus},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`CgConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct CgConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features. If this is set, the layer has no residual connection. Otherwise the output has as
    /// many features as the target nodes.
    pub d_output: Option<usize>,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// How the messages are aggregated: `Reduce::Sum` or `Reduce::Mean`.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// The normalisation applied to the aggregated messages.
    pub norm: Option<Norm>,
    /// Whether the two linear layers have learned biases.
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

impl CgConvConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `reduce` is a max or a min.
    #[track_caller]
    pub fn init(&self, device: &Device) -> CgConv {
        let init = Init::new(&self.initializer, device);
        self.reduce.expect_linear("CgConv");
        let d_target = self.d_target.unwrap_or(self.d_input);
        let dims = [d_target + self.d_input + self.d_edge.unwrap_or(0), self.d_output.unwrap_or(d_target)];
        let [gate, value] = [(); 2].map(|()| init.linear(dims, self.bias));
        CgConv {
            gate,
            value,
            norm: self.norm.map(|norm| norm.init(dims[1], device)),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            d_input: self.d_input,
            d_target,
            d_edge: self.d_edge,
            residual: self.d_output.is_none(),
        }
    }
}

/// The crystal graph convolution of Xie and Grossman, [Crystal Graph Convolutional Neural
/// Networks](https://arxiv.org/abs/1710.10324).
///
/// ```text
/// z    = [x[i], x[j], features]
/// y[i] = x[i] + norm(reduce over edges j -> i of weight * sigmoid(gate(z)) * softplus(value(z)))
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: the shape of the targets' features; or, if `d_output` is set, `[targets, d_output]` without the residual
///   term `x[i]`
///
/// # Memory
///
/// Stores four `[nodes, output width]` tensors. The gates are recomputed in the backward pass.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_features(Tensor::ones([3, 5], &device));
/// let layer = CgConvConfig::new(8).with_d_edge(Some(5)).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct CgConv {
    /// The linear layer before the sigmoid.
    pub gate: Linear,
    /// The linear layer before the softplus.
    pub value: Linear,
    /// The normalisation of the aggregated messages.
    pub norm: Option<AnyNorm>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    d_input: usize,
    d_target: usize,
    #[module(skip)]
    d_edge: Option<usize>,
    residual: bool,
}

impl Layer for CgConv {
    const NAME: &'static str = "CgConv";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().with_edge_features(self.d_edge)
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for CgConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.endpoints(x);
        let targets = targets.expect_width(self.d_target).eval();
        let (weight, bias) = concat_outputs([&self.gate, &self.value]);
        let [of_targets, of_sources, of_edges] =
            split_inputs(weight, [self.d_target, self.d_input, self.d_edge.unwrap_or(0)]);
        let messages = GatedMessage::new(Gate::SigmoidSoftplus, sources.matmul(of_sources).eval())
            .with_targets(call.term(targets.clone()).affine(of_targets, bias).eval())
            .with_edge_projection(self.d_edge.map(|_| of_edges));
        let mut y = aggregate_gated(messages, call.edges(), self.reduce);
        if let Some(norm) = &self.norm {
            y = norm.forward(y, Some(call.graph()));
        }
        self.epilogue.forward(if self.residual { plus(y, targets) } else { y })
    }
}

impl PygKeys for CgConv {
    const KEYS: Naming = Naming::of(&[renamed("gate", "lin_f"), renamed("value", "lin_s"), renamed("norm", "bn")]);
}
