use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        base::{
            heads::{Heads, Wanted, with_edge_terms, with_weights},
            linear,
        },
    },
    ops::{Activation, Attention, AttentionWeights, EpilogueOp, dense, fork, head_dots, take_rows},
};

/// The settings of a [`Gat`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of each head's output.
    pub d_output: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// The width of the edge features, which the layer then needs.
    pub d_edge: Option<usize>,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// Whether the heads' outputs lie side by side. Otherwise they are averaged.
    #[config(default = true)]
    pub concat: bool,
    /// The slope of the scores' leaky ReLU.
    #[config(default = 0.2)]
    pub negative_slope: f64,
    /// The chance of zeroing each attention weight during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// Whether each node attends to itself exactly once. Between two node sets, none does.
    #[config(default = true)]
    pub self_loops: bool,
    /// Every feature of an added self-loop. By default they are the mean of the node's other edges'.
    pub loop_feature: Option<f64>,
    /// Whether to add a linear map of the node's own features.
    #[config(default = false)]
    pub residual: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weights start out. Biases start at zero.
    #[config(default = "linear::GLOROT")]
    pub initializer: Initializer,
}

impl GatConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gat {
        let dims = [self.heads, self.d_output];
        let heads = Heads::new("Gat", dims, self.concat, self.attention_dropout, device);
        let new = |dims| linear::new(dims, false, &self.initializer, device);
        let vector = || linear::parameter(dims, &self.initializer, device);
        Gat {
            sources: new([self.d_input, heads.inner()]),
            targets: self.d_target.map(|width| new([width, heads.inner()])),
            edges: self.d_edge.map(|width| new([width, heads.inner()])),
            source_vector: vector(),
            target_vector: vector(),
            edge_vector: self.d_edge.map(|_| vector()),
            residual: self.residual.then(|| new([self.d_target.unwrap_or(self.d_input), heads.outer()])),
            bias: linear::zero_bias(self.bias, heads.outer(), device),
            heads,
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            negative_slope: self.negative_slope,
            self_loops: self.self_loops,
            loop_feature: self.loop_feature,
        }
    }
}

/// The layer of Veličković et al., [Graph Attention Networks](https://arxiv.org/abs/1710.10903).
///
/// ```text
/// score = leaky_relu(source_vector . sources(x[j]) + target_vector . targets(x[i]) + edge_vector . edges(features))
/// y[i]  = bias + residual(x[i]) + sum over edges j -> i of softmax(score) * weight * sources(x[j])
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - features, with `d_edge`: `[edges, d_edge]`
/// - weights, if any: `[edges]` or `[edges, heads]`
/// - output: `[targets, heads * d_output]`, or `[targets, d_output]` without `concat`
///
/// # Memory
///
/// A few `[nodes, heads * d_output]`. Edge weights, edge features or returned attention add a few
/// numbers per edge and head.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GatConfig::new(8, 2).with_heads(3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gat {
    /// The map of the sources and, without `d_target`, of the targets too.
    pub sources: Linear,
    /// The map of the targets.
    pub targets: Option<Linear>,
    /// The map of the edge features.
    pub edges: Option<Linear>,
    /// `[heads, d_output]`.
    pub source_vector: Param<Tensor<2>>,
    /// `[heads, d_output]`.
    pub target_vector: Param<Tensor<2>>,
    /// `[heads, d_output]`.
    pub edge_vector: Option<Param<Tensor<2>>>,
    /// The map of the node's own features.
    pub residual: Option<Linear>,
    /// As wide as the output.
    pub bias: Option<Param<Tensor<1>>>,
    heads: Heads,
    epilogue: Epilogue,
    negative_slope: f64,
    self_loops: bool,
    #[module(skip)]
    loop_feature: Option<f64>,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gat {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Gat", self);
        self.convolve(x.into(), &edges.into(), None)
    }
}

impl Gat {
    /// [`forward`](GraphLayer::forward), and the attention weights that it used.
    #[track_caller]
    pub fn forward_with_attention(
        &self,
        x: impl Into<NodeFeatures>,
        edges: impl Into<Edges>,
    ) -> (Tensor<2>, AttentionWeights) {
        let _phase = memory::layer("Gat", self);
        with_weights(|weights| self.convolve(x.into(), &edges.into(), weights))
    }

    #[track_caller]
    fn convolve(&self, x: NodeFeatures, edges: &Edges, weights: Wanted) -> Tensor<2> {
        edges.expect_untyped("Gat", self.edges.as_ref().map(linear::d_input));
        let shares_map = !x.is_pair() && self.targets.is_none();
        let (sources, targets) = x.into_pair("Gat", edges.graph());
        let of_sources = linear::weight_for("Gat", "x", &self.sources, &sources);
        let of_targets = linear::weight_for("Gat", "x.1", self.targets.as_ref().unwrap_or(&self.sources), &targets);
        let values = fork(dense(sources, of_sources, None, EpilogueOp::NONE));
        let keys = head_dots(values.clone(), self.source_vector.val());
        let queries = if shares_map {
            let of_all = head_dots(values.clone(), self.target_vector.val());
            take_rows(of_all, 0..edges.graph().num_targets())
        } else {
            // A map and a vector are one narrow map, to a number per head.
            let to_queries = head_dots(of_targets, self.target_vector.val());
            dense(targets.clone(), to_queries, None, EpilogueOp::NONE)
        };
        let projection = self.edges.as_ref().zip(self.edge_vector.as_ref());
        let projection = projection.map(|(map, vector)| head_dots(map.weight.val(), vector.val()));
        let attention = Attention::additive(keys, queries, self.negative_slope);
        let attention = with_edge_terms(attention, self.self_loops, self.loop_feature, projection);
        let incoming = self.heads.attend(values, edges, attention, weights);
        linear::plus_root(
            "Gat",
            incoming,
            self.residual.as_ref().map(|map| (map, targets)),
            self.epilogue.tail_with(&self.bias),
        )
    }
}
