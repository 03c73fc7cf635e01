use std::sync::Arc;

use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};
use burn_gnn_kernels::spec::BlockShape;
use serde::{Deserialize, Serialize};

use super::relation_weights::matrix_keys;
use crate::{
    graph::{Edges, End, Graph, relations::Relations},
    nn::{
        AttentionLayer, Decomposition, Epilogue, FeedForward, GraphLayer, Mlp, MlpConfig, NodeFeatures,
        RelationWeights,
        kit::{Accepts, Call, Heads, Init, Layer, LinearExt},
    },
    ops::{
        Activation, AttentionWeights, EpilogueOp, RelationMatrices, dense, map_rows, matmul, maybe_times, plus,
        relational_ends, relational_sum, softmax, times, widened,
    },
    pyg_keys::{Form, Keys, Naming, PygKeys, Spelling, join, renamed, same, special},
    reflect::tree::Node,
    shape::{as_matrix, reshaped},
};

/// How an [`Rgat`] computes an edge's attention score from the query, the key and, if there are edge features, their
/// projection.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RgatScore {
    /// Additive attention: the leaky ReLU, with this negative slope, of the sum of the terms.
    Additive(f64),
    /// Multiplicative attention: the product of the terms. Each head computes this many scores, and an output for each
    /// score.
    Multiplicative(usize),
}

/// How an [`Rgat`] preserves information on the number of a node's neighbours, which the softmax removes.
///
/// These are the variants of Zhang and Xie, [Improving Attention Mechanism in Graph Neural Networks via Cardinality
/// Preservation](https://arxiv.org/abs/1907.02204).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cardinality {
    /// Adds the sum of the messages without attention, multiplied by a learned vector.
    Additive,
    /// Multiplies the output by a learned function of the in-degree.
    Scaled,
    /// Adds one to each attention weight that is above zero.
    FixedAdditive,
    /// Multiplies the output by the in-degree.
    FixedScaled,
}

/// The settings of an [`Rgat`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct RgatConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features of each head.
    pub d_output: usize,
    /// The number of relations.
    pub relations: usize,
    /// The number of edge features. If this is set, the layer requires edge features.
    pub d_edge: Option<usize>,
    /// The decomposition of the relations' weight matrices.
    #[config(default = "Decomposition::Full")]
    pub decomposition: Decomposition,
    /// The number of heads.
    #[config(default = 1)]
    pub heads: usize,
    /// Whether the heads' outputs are concatenated. Otherwise they are averaged.
    #[config(default = true)]
    pub concat: bool,
    /// How the attention scores are computed.
    #[config(default = "RgatScore::Additive(0.2)")]
    pub score: RgatScore,
    /// Whether the softmax is taken within each relation, instead of over all of a node's incoming edges.
    #[config(default = false)]
    pub within_relation: bool,
    /// The cardinality preservation mechanism, if any.
    pub cardinality: Option<Cardinality>,
    /// The dropout probability of the attention weights during training.
    #[config(default = 0.0)]
    pub attention_dropout: f64,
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

impl RgatConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If the number of blocks of a [`Decomposition::Blocks`] does not divide both `d_input` and `heads * d_output`.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Rgat {
        let init = Init::new(&self.initializer, device);
        let (per_head, width) = (self.score.per_head(), self.d_output);
        let heads = Heads::new("Rgat", [self.heads, per_head * width], self.concat, self.attention_dropout, device);
        let inner = self.heads * width;
        let to_scores = || init.parameter([inner, self.heads * per_head]);
        let uses = |kind| self.cardinality == Some(kind);
        Rgat {
            weights: RelationWeights::new(
                "Rgat",
                [self.relations, self.d_input, inner],
                self.decomposition,
                &self.initializer,
                device,
            ),
            query: to_scores(),
            key: to_scores(),
            edges: self.d_edge.map(|d_edge| init.linear([d_edge, inner], false)),
            edge_score: self.d_edge.map(|_| to_scores()),
            sum_weight: uses(Cardinality::Additive).then(|| Initializer::Ones.init([width], device)),
            degree_network: uses(Cardinality::Scaled).then(|| identity_network(width, device)),
            bias: init.bias(self.bias, heads.d_output()),
            heads,
            epilogue: init.epilogue(self.activation, self.dropout),
            score: self.score,
            within_relation: self.within_relation,
            cardinality: self.cardinality,
        }
    }
}

impl RgatScore {
    fn per_head(self) -> usize {
        match self {
            Self::Additive(_) => 1,
            Self::Multiplicative(count) => count,
        }
    }
}

/// An MLP that is initialised to return its input, the in-degree, in every output feature.
fn identity_network(width: usize, device: &Device) -> Mlp {
    let mut network = MlpConfig::new(vec![1, width, width]).with_initializer(Initializer::Zeros).init(device);
    for (map, inputs) in network.linears.iter_mut().zip([1, width]) {
        map.weight = Initializer::Constant { value: (inputs as f64).recip() }.init([inputs, width], device);
    }
    network
}

/// The relational attention layer of Busbridge et al., [Relational Graph Attention
/// Networks](https://arxiv.org/abs/1904.05811).
///
/// ```text
/// score = leaky_relu(x[i] W[r] query + x[j] W[r] key + edges(features) edge_score)
/// y[i]  = bias + sum over edges j -> i, of any relation r, of softmax(score) * weight * x[j] W[r]
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_input]`
/// - relations: an id below `relations` for each edge
/// - edge features, if `d_edge` is set: `[edges, d_edge]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, heads * scores per head * d_output]`, or `[targets, scores per head * d_output]` without
///   `concat`
///
/// # Memory
///
/// Stores its input, its output, one chunk of (relation, node) pairs, and a few numbers per edge and head.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let edges = graph.with_relations(&Index::new(3, [0, 2, 2], &device)?);
/// let layer = RgatConfig::new(8, 2, 3).with_heads(2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), edges).dims(), [4, 4]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Rgat {
    /// The weight matrices `W` of the relations.
    pub weights: RelationWeights,
    /// The projection to the queries, of shape `[heads * d_output, heads * scores per head]`.
    pub query: Param<Tensor<2>>,
    /// The projection to the keys, of shape `[heads * d_output, heads * scores per head]`.
    pub key: Param<Tensor<2>>,
    /// The linear layer applied to the edge features.
    pub edges: Option<Linear>,
    /// The projection of the transformed edge features to their term of the score, of shape
    /// `[heads * d_output, heads * scores per head]`.
    pub edge_score: Option<Param<Tensor<2>>>,
    /// The learned vector of [`Cardinality::Additive`], of shape `[d_output]`.
    pub sum_weight: Option<Param<Tensor<1>>>,
    /// The learned function of the in-degree for [`Cardinality::Scaled`].
    pub degree_network: Option<Mlp>,
    /// The bias, with one value per output feature.
    pub bias: Option<Param<Tensor<1>>>,
    heads: Heads,
    epilogue: Epilogue,
    #[module(skip)]
    score: RgatScore,
    within_relation: bool,
    #[module(skip)]
    cardinality: Option<Cardinality>,
}

impl Layer for Rgat {
    const NAME: &'static str = "Rgat";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
            .with_edge_features(self.edges.as_ref().map(Linear::d_input))
            .with_relations(self.weights.num_relations())
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Rgat {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        self.attend(&self.begin(edges), x.into())
    }
}

impl AttentionLayer for Rgat {
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2> {
        let (sources, targets) = call.endpoints(x);
        let (sources, targets) = (self.weights.checked(sources), self.weights.checked(targets));
        let relations = call.relations();
        let matrices = self.weights.present(relations);

        let scores = self.scores([&sources, &targets], &matrices, call.edges().features(), relations);
        let groups = if self.within_relation { relations.target_pairs() } else { call.graph().targets() };
        let attention = softmax(scores, groups);
        if let Some(wanted) = &call.attention {
            wanted.get_or_init(|| AttentionWeights { edges: attention.clone(), self_loops: None });
        }
        let incoming = self.sum(call, sources, matrices, self.heads.dropout.forward(attention));
        call.term(self.heads.combine(incoming)).plus_bias(&self.bias).finish(&self.epilogue)
    }
}

impl Rgat {
    /// The attention-weighted sum of the messages, with the correction of the [`Cardinality`] variant, if any.
    fn sum(&self, call: &Call, sources: Tensor<2>, matrices: RelationMatrices, mut attention: Tensor<2>) -> Tensor<2> {
        let (graph, weights, count) = (call.graph(), call.edges().weights(), attention.dims()[1]);
        if self.cardinality == Some(Cardinality::FixedAdditive) {
            attention =
                map_rows(attention, count, |all| all.clone().mask_where(all.clone().greater_scalar(0.0), all + 1.0));
        }
        let matrices = self.repeated(matrices, graph);
        let sum = |factors| relational_sum(sources.clone(), matrices.clone(), factors, call.relations());
        let incoming = sum(Some(maybe_times(attention, weights.clone())));
        let for_each_score =
            |values: Tensor<2>| map_rows(values, self.heads.d_inner(), |values| values.repeat_dim(1, count));
        let degrees = || graph.of_degrees(("degrees", 0), sources.dtype(), |degree| degree);
        match (&self.sum_weight, &self.degree_network, self.cardinality) {
            (Some(vector), ..) => plus(incoming, times(sum(weights), for_each_score(vector.val().unsqueeze()))),
            (_, Some(network), _) => times(incoming, for_each_score(network.forward(degrees()))),
            (.., Some(Cardinality::FixedScaled)) => times(incoming, degrees()),
            _ => incoming,
        }
    }

    /// The attention scores, `[edges, scores]`. Each relation's matrix is first multiplied by the narrow query or key
    /// projection, so that nodes are projected directly to scores.
    fn scores(
        &self,
        [sources, targets]: [&Tensor<2>; 2],
        matrices: &RelationMatrices,
        features: Option<Tensor<2>>,
        relations: &Arc<Relations>,
    ) -> Tensor<2> {
        let (BlockShape { blocks, inputs, outputs }, present, count) =
            (matrices.shape, matrices.rows.dims()[0], self.key.dims()[1]);
        let at = |end, x: &Tensor<2>, to_scores: &Param<Tensor<2>>| {
            let (stored, to_scores) = (matrices.rows.clone(), to_scores.val());
            // Not Burn's batched product, which rounds to TF32 on a GPU.
            let rows = if blocks == 1 {
                let stacked = stored.reshape([present * inputs, outputs]);
                matmul(stacked, to_scores)
            } else {
                widened(stored, |stored| {
                    let to_scores = to_scores.cast(stored.dtype());
                    let products = stored.reshape([present, blocks, inputs, outputs, 1])
                        * to_scores.reshape([1, blocks, 1, outputs, count]);
                    as_matrix(products.sum_dim(3))
                })
            };
            let rows = rows.reshape([present, blocks * inputs * count]);
            let shape = BlockShape { blocks: 1, inputs: blocks * inputs, outputs: count };
            relational_ends(x.clone(), RelationMatrices { rows, shape }, end, relations)
        };
        let of_edges =
            features
                .zip(self.edges.as_ref().zip(self.edge_score.as_ref()))
                .map(|(features, (map, to_scores))| {
                    dense(
                        features,
                        dense(map.weight.val(), to_scores.val(), None, EpilogueOp::NONE),
                        None,
                        EpilogueOp::NONE,
                    )
                });
        let (keys, others) =
            (at(End::Source, sources, &self.key), [at(End::Target, targets, &self.query)].into_iter().chain(of_edges));
        match self.score {
            RgatScore::Additive(slope) => EpilogueOp { activation: Activation::LeakyRelu(slope), ..EpilogueOp::NONE }
                .apply(others.fold(keys, plus)),
            RgatScore::Multiplicative(_) => others.fold(keys, times),
        }
    }

    /// The relations' matrices, with each head's columns repeated once for each of its scores.
    fn repeated(&self, matrices: RelationMatrices, graph: &Graph) -> RelationMatrices {
        let (BlockShape { blocks, inputs, outputs }, per_head) = (matrices.shape, self.score.per_head());
        if per_head == 1 {
            return matrices;
        }
        // Blocks and heads need not line up, so the blocks go into a full matrix.
        let (present, dtype) = (matrices.rows.dims()[0], matrices.rows.dtype());
        let identity = || Vec::from_iter((0..blocks * blocks).map(|at| f64::from(at % (blocks + 1) == 0)));
        let diagonal = graph.constant(("identity", blocks as u64), ([blocks; 2], dtype), identity);
        let diagonal = diagonal.reshape([1, blocks, 1, blocks, 1]);
        let full = matrices.rows.reshape([present, blocks, inputs, 1, outputs]) * diagonal;
        let by_head = reshaped(full, [present, blocks * inputs, self.heads.count, self.heads.width / per_head]);
        let shape = BlockShape { blocks: 1, inputs: blocks * inputs, outputs: self.heads.d_inner() };
        RelationMatrices { rows: as_matrix(by_head.repeat_dim(3, per_head)), shape }
    }
}

impl PygKeys for Rgat {
    const KEYS: Naming = Naming::of(&[
        special("weights"),
        renamed("query", "q"),
        renamed("key", "k"),
        renamed("edges", "lin_edge"),
        renamed("edge_score", "e"),
        renamed("sum_weight", "w"),
        special("degree_network"),
        same("bias"),
    ])
    .and(special_keys);
}

/// PyG stores the parameters of every cardinality variant (its `mod` argument), whichever is in use.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    matrix_keys(keys, node.field("weights"), key, ["basis", "att"]);
    let query = node.field("query");
    let (width, dtype) = (keys.dims(query)[0] / node.number("heads.sizes", 0).unwrap_or(1), keys.dtype(query));
    if node.filled("sum_weight").is_none() {
        keys.unused(&join(key, "w"), &[width], dtype);
    }
    for (depth, rows) in [1, width].into_iter().enumerate() {
        let [weight, bias] = ["l", "b"].map(|name| join(key, &format!("{name}{}", depth + 1)));
        if let Some(map) = node.list("degree_network.linears").get(depth) {
            keys.add(&[map.field("weight")], &weight, Form::Plain);
            keys.add(&[map.field("bias")], &bias, Form::Row);
        } else {
            keys.unused(&weight, &[rows, width], dtype);
            keys.unused(&bias, &[1, width], dtype);
        }
    }
}
