use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        AttentionLayer, Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Call, Heads, Init, Layer, LinearExt},
    },
    ops::Activation,
    pyg_keys::{Keys, Naming, PygKeys, Spelling, as_row, join, renamed, same},
    reflect::tree::Node,
};

/// The settings of a [`GatV2`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatV2Config {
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
    /// Whether the targets use the map of the sources.
    #[config(default = false)]
    pub shared_weights: bool,
    /// Whether to add a linear map of the node's own features.
    #[config(default = false)]
    pub residual: bool,
    /// Whether to add learned biases, to the maps of the nodes and to the output.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weights start out. Biases start at zero.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl GatV2Config {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// If weights are to be shared between two widths.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatV2 {
        let init = Init::new(&self.initializer, device);
        let (dims, d_target) = ([self.heads, self.d_output], self.d_target.unwrap_or(self.d_input));
        assert!(
            !self.shared_weights || d_target == self.d_input,
            "GatV2: `shared_weights` needs `d_target` to equal `d_input`"
        );
        let heads = Heads::new("GatV2", dims, self.concat, self.attention_dropout, device);
        let new = |dims| init.linear(dims, false);
        let of_nodes = |width| init.linear_with_zero_bias([width, heads.d_inner()], self.bias);
        GatV2 {
            sources: of_nodes(self.d_input),
            targets: (!self.shared_weights).then(|| of_nodes(d_target)),
            edges: self.d_edge.map(|width| new([width, heads.d_inner()])),
            vector: init.parameter(dims),
            residual: self.residual.then(|| new([d_target, heads.d_output()])),
            bias: init.bias(self.bias, heads.d_output()),
            heads,
            epilogue: init.epilogue(self.activation, self.dropout),
            negative_slope: self.negative_slope,
            self_loops: self.self_loops,
            loop_feature: self.loop_feature,
        }
    }
}

/// The layer of Brody et al., [How Attentive are Graph Attention
/// Networks?](https://arxiv.org/abs/2105.14491)
///
/// ```text
/// score = vector . leaky_relu(sources(x[j]) + targets(x[i]) + edges(features))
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
/// let edges = graph.with_features(Tensor::ones([3, 5], &device));
/// let layer = GatV2Config::new(8, 2).with_heads(3).with_d_edge(Some(5)).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GatV2 {
    /// The map of the sources and, with `shared_weights`, of the targets too.
    pub sources: Linear,
    /// The map of the targets.
    pub targets: Option<Linear>,
    /// The map of the edge features.
    pub edges: Option<Linear>,
    /// `[heads, d_output]`.
    pub vector: Param<Tensor<2>>,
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

impl Layer for GatV2 {
    const NAME: &'static str = "GatV2";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
            .with_weights_per_head(self.heads.count())
            .with_edge_features(self.edges.as_ref().map(Linear::d_input))
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GatV2 {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        self.attend(&self.begin(edges), x.into())
    }
}

impl AttentionLayer for GatV2 {
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2> {
        let shares_values = call.has_one_input(&x) && self.targets.is_none();
        let (sources, targets) = call.endpoints(x);
        let values = sources.linear(&self.sources).eval();
        let queries = if shares_values {
            call.target_rows(values.clone())
        } else {
            targets.clone().linear(self.targets.as_ref().unwrap_or(&self.sources)).eval()
        };
        let scores = self
            .heads
            .gatv2_scores(queries, &self.vector, self.negative_slope)
            .with_edge_projection(self.edges.as_ref().map(Linear::weight_value))
            .with_self_loops(self.self_loops)
            .with_loop_feature(self.loop_feature);

        let incoming = self.heads.attend(call, scores, values);
        let residual = self.residual.as_ref().map(|residual| targets.linear(residual));
        (incoming + residual).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl PygKeys for GatV2 {
    const KEYS: Naming = Naming::of(&[
        renamed("sources", "lin_l"),
        renamed("targets", "lin_r"),
        renamed("edges", "lin_edge"),
        as_row("vector", "att"),
        renamed("residual", "res"),
        same("bias"),
    ])
    .and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    if node.filled("targets").is_none() {
        keys.repeat(node.field("sources"), &join(key, "lin_r"), Keys::plain);
    }
}
