use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        AttentionLayer, Epilogue, GraphLayer, NodeFeatures,
        base::linear::split_inputs,
        kit::{Accepts, Call, Heads, Init, Layer, LinearExt},
    },
    ops::{Activation, minus, plus, times},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, renamed},
    reflect::tree::Node,
};

/// The settings of a [`GraphTransformer`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GraphTransformerConfig {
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
    /// The dropout probability of the attention weights during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether a learned gate mixes the node's own transformed features with the aggregated messages, instead of adding
    /// the two. This is PyTorch Geometric's `beta`, and needs `root_weight`.
    #[config(default = false)]
    pub gate: bool,
    /// Whether the linear layers for the node features have learned biases.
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

impl GraphTransformerConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `gate` is set without `root_weight`.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GraphTransformer {
        let init = Init::new(&self.initializer, device);
        assert!(self.root_weight || !self.gate, "GraphTransformer: `gate` needs `root_weight`");
        let heads = Heads::new(
            GraphTransformer::NAME,
            [self.heads, self.d_output],
            self.concat,
            self.attention_dropout,
            device,
        );
        let d_target = self.d_target.unwrap_or(self.d_input);
        GraphTransformer {
            query: init.linear([d_target, heads.d_inner()], self.bias),
            key: init.linear([self.d_input, heads.d_inner()], self.bias),
            value: init.linear([self.d_input, heads.d_inner()], self.bias),
            edges: self.d_edge.map(|width| init.linear([width, heads.d_inner()], false)),
            root: self.root_weight.then(|| init.linear([d_target, heads.d_output()], self.bias)),
            gate: self.gate.then(|| init.linear([3 * heads.d_output(), 1], false)),
            heads,
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// The graph transformer layer of Shi et al., [Masked Label Prediction](https://arxiv.org/abs/2009.03509).
///
/// ```text
/// score = query(x[i]) . (key(x[j]) + edges(features)) / sqrt(d_output)
/// m[i]  = sum over edges j -> i of softmax(score) * weight * (value(x[j]) + edges(features))
/// y[i]  = root(x[i]) + m[i]
/// ```
///
/// If `gate` is set, the output is `b * root + (1 - b) * m`, where `b = sigmoid(gate([m, root, m - root]))`.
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
/// let layer = GraphTransformerConfig::new(8, 2).with_heads(3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphTransformer {
    /// The linear layer that computes the target nodes' queries.
    pub query: Linear,
    /// The linear layer that computes the source nodes' keys.
    pub key: Linear,
    /// The linear layer that computes the source nodes' values.
    pub value: Linear,
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    /// The linear layer that computes the gate, if `gate` is set.
    pub gate: Option<Linear>,
    heads: Heads,
    epilogue: Epilogue,
}

impl Layer for GraphTransformer {
    const NAME: &'static str = "GraphTransformer";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
            .with_weights_per_head(self.heads.count())
            .with_edge_features(self.edges.as_ref().map(Linear::d_input))
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GraphTransformer {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        self.attend(&self.begin(edges), x.into())
    }
}

impl AttentionLayer for GraphTransformer {
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2> {
        let (sources, targets) = call.endpoints(x);
        let keys = sources.clone().linear(&self.key).eval();
        let values = sources.linear(&self.value).eval();
        let queries = targets.clone().linear(&self.query).eval();
        let scores = self
            .heads
            .dot_product_scores(keys, queries)
            .with_edge_projection(self.edges.as_ref().map(Linear::weight_value));
        let incoming = self.heads.attend(call, scores, values);

        // Evaluated separately, so that its gradient is not held in memory while the attention's gradients are
        // computed.
        let own = self.root.as_ref().map(|root| targets.linear(root).eval());
        match (own, &self.gate) {
            (Some(own), Some(gate)) => self.epilogue.forward(gated_sum(call, gate, incoming.eval(), own)),
            (Some(own), None) => (call.term(own) + incoming).finish(&self.epilogue),
            (None, _) => incoming.finish(&self.epilogue),
        }
    }
}

/// `b * own + (1 - b) * incoming`, where `b = sigmoid(gate([incoming, own, incoming - own]))`.
fn gated_sum(call: &Call, gate: &Linear, incoming: Tensor<2>, own: Tensor<2>) -> Tensor<2> {
    let [of_incoming, of_own, of_difference] = split_inputs(gate.weight_value(), [own.dims()[1]; 3]);
    let logits = call.term(incoming.clone()).matmul(of_incoming + of_difference.clone())
        + call.term(own.clone()).matmul(of_own - of_difference);
    let share = logits.activate(Activation::Sigmoid);
    plus(incoming.clone(), times(minus(own, incoming), share))
}

impl PygKeys for GraphTransformer {
    const KEYS: Naming = Naming::of(&[
        renamed("query", "lin_query"),
        renamed("key", "lin_key"),
        renamed("value", "lin_value"),
        renamed("edges", "lin_edge"),
        renamed("root", "lin_skip"),
        renamed("gate", "lin_beta"),
    ])
    .and(special_keys);
}

fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let query = node.field("query.weight");
    let (None, Some(width)) = (node.filled("root"), node.number("heads.sizes", 1)) else {
        return;
    };
    keys.unused(&join(key, "lin_skip.weight"), &[width, keys.dims(query)[0]], keys.dtype(query));
    if node.filled("query.bias").is_some() {
        keys.unused(&join(key, "lin_skip.bias"), &[width], keys.dtype(query));
    }
}
