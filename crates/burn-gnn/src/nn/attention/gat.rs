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
    ops::{Activation, Attention},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, as_row, join, renamed, same, special},
    reflect::tree::Node,
};

/// The settings of a [`Gat`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatConfig {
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
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = false)]
    pub residual: bool,
    /// Whether to add a learned bias.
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

impl GatConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gat {
        let init = Init::new(&self.initializer, device);
        let dims = [self.heads, self.d_output];
        let heads = Heads::new("Gat", dims, self.concat, self.attention_dropout, device);
        let new = |dims| init.linear(dims, false);
        let vector = || init.parameter(dims);
        Gat {
            sources: new([self.d_input, heads.d_inner()]),
            targets: self.d_target.map(|width| new([width, heads.d_inner()])),
            edges: self.d_edge.map(|width| new([width, heads.d_inner()])),
            source_vector: vector(),
            target_vector: vector(),
            edge_vector: self.d_edge.map(|_| vector()),
            residual: self.residual.then(|| new([self.d_target.unwrap_or(self.d_input), heads.d_output()])),
            bias: init.bias(self.bias, heads.d_output()),
            heads,
            epilogue: init.epilogue(self.activation, self.dropout),
            negative_slope: self.negative_slope,
            self_loops: self.self_loops,
            loop_feature: self.loop_feature,
        }
    }
}

/// The graph attention (GAT) layer of Veličković et al., [Graph Attention Networks](https://arxiv.org/abs/1710.10903).
///
/// ```text
/// score = leaky_relu(source_vector . sources(x[j]) + target_vector . targets(x[i]) + edge_vector . edges(features))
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
/// let layer = GatConfig::new(8, 2).with_heads(3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gat {
    /// The linear layer applied to the source nodes, and also to the target nodes unless `d_target` is set.
    pub sources: Linear,
    /// The linear layer applied to the target nodes, if `d_target` is set.
    pub targets: Option<Linear>,
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The attention vector of the source nodes, of shape `[heads, d_output]`.
    pub source_vector: Param<Tensor<2>>,
    /// The attention vector of the target nodes, of shape `[heads, d_output]`.
    pub target_vector: Param<Tensor<2>>,
    /// The attention vector of the edge features, of shape `[heads, d_output]`.
    pub edge_vector: Option<Param<Tensor<2>>>,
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

impl Layer for Gat {
    const NAME: &'static str = "Gat";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
            .with_weights_per_head(self.heads.count())
            .with_edge_features(self.edges.as_ref().map(Linear::d_input))
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gat {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        self.attend(&self.begin(edges), x.into())
    }
}

impl AttentionLayer for Gat {
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2> {
        let shares_values = call.has_one_input(&x) && self.targets.is_none();
        let (sources, targets) = call.endpoints(x);
        let values = sources.linear(&self.sources).eval_shared();
        let target_weight = self.targets.as_ref().unwrap_or(&self.sources).weight_value();

        // The score's dot product splits into a number per head for each source, each target and each edge.
        let of_sources = self.heads.dot(values.clone(), &self.source_vector);
        let of_targets = if shares_values {
            call.target_rows(self.heads.dot(values.clone(), &self.target_vector))
        } else {
            targets.clone().matmul(self.heads.dot(target_weight, &self.target_vector)).eval()
        };
        let of_edges = self.edges.as_ref().zip(self.edge_vector.as_ref());
        let scores = Attention::additive(of_sources, of_targets, self.negative_slope)
            .with_edge_projection(of_edges.map(|(linear, vector)| self.heads.dot(linear.weight_value(), vector)))
            .with_self_loops(self.self_loops)
            .with_loop_feature(self.loop_feature);

        let incoming = self.heads.attend(call, scores, values);
        let residual = self.residual.as_ref().map(|residual| targets.linear(residual));
        (incoming + residual).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl PygKeys for Gat {
    const KEYS: Naming = Naming::of(&[
        special("sources"),
        special("targets"),
        renamed("edges", "lin_edge"),
        as_row("source_vector", "att_src"),
        as_row("target_vector", "att_dst"),
        as_row("edge_vector", "att_edge"),
        renamed("residual", "res"),
        same("bias"),
    ])
    .and(special_keys);
}

/// Before version 2.5, PyG stored a shared linear layer under both `lin_src` and `lin_dst`.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let (sources, targets) = (node.field("sources"), node.filled("targets"));
    if targets.is_none() && !keys.knows(key, "lin_src.weight") {
        return keys.plain(sources, &join(key, "lin"));
    }
    keys.plain(sources, &join(key, "lin_src"));
    match targets {
        Some(targets) => keys.plain(targets, &join(key, "lin_dst")),
        None => keys.repeat(sources, &join(key, "lin_dst"), Keys::plain),
    }
}
