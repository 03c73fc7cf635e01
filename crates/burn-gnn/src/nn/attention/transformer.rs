use burn::{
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
    ops::{Activation, Attention, AttentionWeights, EpilogueOp, combine, dense, plus},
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
    #[config(default = "linear::DEFAULT_INITIALIZER")]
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
        assert!(self.root_weight || !self.gate, "{LAYER}: `gate` needs `root_weight`");
        let heads = Heads::new(LAYER, [self.heads, self.d_output], self.concat, self.attention_dropout, device);
        let (new, d_target) =
            (|dims, bias| linear::new(dims, bias, &self.initializer, device), self.d_target.unwrap_or(self.d_input));
        GraphTransformer {
            query: new([d_target, heads.inner()], self.bias),
            key: new([self.d_input, heads.inner()], self.bias),
            value: new([self.d_input, heads.inner()], self.bias),
            edges: self.d_edge.map(|width| new([width, heads.inner()], false)),
            root: self.root_weight.then(|| new([d_target, heads.outer()], self.bias)),
            gate: self.gate.then(|| new([3 * heads.outer(), 1], false)),
            heads,
            epilogue: Epilogue::on(device, self.activation, self.dropout),
        }
    }
}

const LAYER: &str = "GraphTransformer";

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

impl<X: Into<NodeFeatures>> GraphLayer<X> for GraphTransformer {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("GraphTransformer", self);
        self.convolve(x.into(), &edges.into(), None)
    }
}

impl GraphTransformer {
    /// [`forward`](GraphLayer::forward), and the attention weights that it used.
    #[track_caller]
    pub fn forward_with_attention(
        &self,
        x: impl Into<NodeFeatures>,
        edges: impl Into<Edges>,
    ) -> (Tensor<2>, AttentionWeights) {
        let _phase = memory::layer("GraphTransformer", self);
        with_weights(|weights| self.convolve(x.into(), &edges.into(), weights))
    }

    #[track_caller]
    fn convolve(&self, x: NodeFeatures, edges: &Edges, weights: Wanted) -> Tensor<2> {
        edges.expect_untyped(LAYER, self.edges.as_ref().map(linear::d_input));
        let (sources, targets) = x.into_pair(LAYER, edges.graph());
        let [keys, values] =
            [&self.key, &self.value].map(|map| linear::apply(LAYER, map, sources.clone(), EpilogueOp::NONE));
        let queries = linear::apply_to_targets(LAYER, &self.query, targets.clone());
        let attention = Attention::dot_of(self.heads.view(keys), self.heads.view(queries));
        let attention = with_edge_terms(attention, false, None, self.edges.as_ref().map(|map| map.weight.val()));
        let incoming = self.heads.attend(values, edges, attention, weights);
        let Some(root) = &self.root else {
            return self.epilogue.forward(incoming);
        };
        // A step of its own, so that its gradient is not held while those of attention are made.
        let own = linear::apply_to_targets(LAYER, root, targets);
        let Some(gate) = &self.gate else {
            return self.epilogue.forward(plus(own, incoming));
        };
        let [of_incoming, of_own, of_difference] = linear::split_rows(gate.weight.val(), [self.heads.outer(); 3]);
        let first = dense(incoming.clone(), of_incoming + of_difference.clone(), None, EpilogueOp::NONE);
        let share = dense(
            own.clone(),
            of_own - of_difference,
            Some(first),
            EpilogueOp { activation: Activation::Sigmoid, ..EpilogueOp::NONE },
        );
        let step = combine(combine(own, incoming.clone(), Tensor::sub), share, Tensor::mul);
        self.epilogue.forward(plus(incoming, step))
    }
}
