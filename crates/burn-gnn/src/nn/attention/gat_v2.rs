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
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features of each head.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// Whether the heads' outputs are concatenated. Otherwise they are averaged.
    #[config(default = true)]
    pub concat: bool,
    /// The negative slope of the leaky ReLU in the attention scores.
    #[config(default = 0.2)]
    pub negative_slope: f64,
    /// The dropout probability of the attention weights during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// Whether to give each node exactly one self-loop. No self-loops are added on a bipartite graph.
    #[config(default = true)]
    pub self_loops: bool,
    /// The value of every edge feature of an added self-loop (PyTorch Geometric's `fill_value`). By default, a
    /// self-loop gets the mean of the features of the node's other incoming edges.
    pub loop_feature: Option<f64>,
    /// Whether the source and the target nodes share one linear layer.
    #[config(default = false)]
    pub shared_weights: bool,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = false)]
    pub residual: bool,
    /// Whether to add learned biases, both in the nodes' linear layers and to the output.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the weights. Biases are initialised to zero.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl GatV2Config {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `shared_weights` is set and `d_target` differs from `d_input`.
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

/// The GATv2 layer of Brody et al., [How Attentive are Graph Attention Networks?](https://arxiv.org/abs/2105.14491)
///
/// ```text
/// score = vector . leaky_relu(sources(x[j]) + targets(x[i]) + edges(features))
/// y[i]  = bias + residual(x[i]) + sum over edges j -> i of softmax(score) * weight * sources(x[j])
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]` or `[edges, heads]`
/// - output: `[targets, heads * d_output]`, or `[targets, d_output]` without `concat`
///
/// # Memory
///
/// Stores a few `[nodes, heads * d_output]` tensors. Edge weights, edge features or returning the attention weights add
/// a few numbers per edge and head.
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
    /// The linear layer applied to the source nodes, and also to the target nodes if `shared_weights` is set.
    pub sources: Linear,
    /// The linear layer applied to the target nodes, unless `shared_weights` is set.
    pub targets: Option<Linear>,
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The attention vector, of shape `[heads, d_output]`.
    pub vector: Param<Tensor<2>>,
    /// The linear layer applied to each node's own features.
    pub residual: Option<Linear>,
    /// The bias, with one value per output feature.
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
