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
    /// The chance of zeroing each attention weight during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
    /// Whether to add a linear map of the node's own features.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether a learned gate mixes that map with the messages, in place of their sum.
    #[config(default = false)]
    pub gate: bool,
    /// Whether the maps of the nodes have learned biases.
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

impl GraphTransformerConfig {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// With `gate` but no `root_weight`.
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

/// The attention layer of Shi et al., [Masked Label Prediction](https://arxiv.org/abs/2009.03509).
///
/// ```text
/// score = query(x[i]) . (key(x[j]) + edges(features)) / sqrt(d_output)
/// m[i]  = sum over edges j -> i of softmax(score) * weight * (value(x[j]) + edges(features))
/// y[i]  = root(x[i]) + m[i]
/// ```
///
/// With a gate `b = sigmoid(gate([m, root, m - root]))`, the output is `b * root + (1 - b) * m`.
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
/// let layer = GraphTransformerConfig::new(8, 2).with_heads(3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 6]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphTransformer {
    /// The map of the targets to queries.
    pub query: Linear,
    /// The map of the sources to keys.
    pub key: Linear,
    /// The map of the sources to values.
    pub value: Linear,
    /// The map of the edge features.
    pub edges: Option<Linear>,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    /// The map to the gate.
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

        // A step of its own, so that its gradient is not held while those of attention are made.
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
