use burn::{module::Param, prelude::*, tensor::DType};
use serde::{Deserialize, Serialize};

use crate::{
    graph::{Edges, Index},
    nn::kit::{Accepts, Call, Init, Layer},
    ops::{Activation, EpilogueOp, activate, gather, scaled, softmax, times, unit_rows},
    pyg_keys::{Naming, PygKeys, transposed},
    shape::reshaped,
};

/// Which nodes of each graph a pooling layer keeps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Keep {
    /// Keeps this fraction of the nodes, rounded up, in order of descending score. In a tie, the lower id comes first.
    Ratio(f64),
    /// Keeps at most this many nodes, in order of descending score. In a tie, the lower id comes first.
    Count(usize),
    /// Keeps the nodes whose score, after a softmax within their graph, is above this threshold, and always the best
    /// node. The nodes stay in their original order.
    MinScore(f64),
}

impl Keep {
    /// Returns the ids of the nodes to keep, given one score per node. As in PyG, a ratio is applied in f32 unless the
    /// scores were computed in f64.
    fn choose(self, scores: &[f64], dtype: DType, membership: &Index) -> Vec<u32> {
        let (members, score) = (membership.ids().groups().view(), |node: &u32| scores[*node as usize]);
        let mut kept = Vec::new();
        for member in 0..members.rows() {
            let mut nodes = members.columns[members.row(member)].to_vec();
            let count = match self {
                Self::Ratio(ratio) if dtype == DType::F64 => (ratio * nodes.len() as f64).ceil() as usize,
                Self::Ratio(ratio) => (ratio as f32 * nodes.len() as f32).ceil() as usize,
                Self::Count(count) => count,
                Self::MinScore(least) => {
                    let least = least.min(nodes.iter().map(score).fold(0.0, f64::max) - 1e-7);
                    // A node with a NaN score is kept, so that the NaN shows in the output.
                    kept.extend(nodes.into_iter().filter(|node| score(node) > least || score(node).is_nan()));
                    continue;
                }
            };
            let rank = |node| {
                if score(&node).is_nan() { f64::INFINITY } else { score(&node) + 0.0 }
            };
            nodes.sort_by(|&node, &other| rank(other).total_cmp(&rank(node)));
            kept.extend(nodes.into_iter().take(count));
        }
        kept
    }
}

/// The smaller graph, or batch of graphs, that a pooling layer returns.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pooled {
    /// The features of the kept nodes, multiplied by their scores, of shape `[kept nodes, width]`.
    pub x: Tensor<2>,
    /// The edges between the kept nodes, with their values. A batch keeps its number of graphs.
    pub edges: Edges,
    /// The original id of each kept node.
    pub node_ids: Index,
    /// The original position of each kept edge.
    pub edge_ids: Index,
    /// The scores of the kept nodes, of shape `[kept nodes]`.
    pub scores: Tensor<1>,
}

/// The settings of a [`TopKPool`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TopKPoolConfig {
    /// The number of features from which the scores are computed.
    pub d_input: usize,
    /// Which nodes to keep.
    #[config(default = "Keep::Ratio(0.5)")]
    pub keep: Keep,
    /// The activation function applied to the scores. [`Keep::MinScore`] uses a softmax instead.
    #[config(default = "Activation::Tanh")]
    pub score_activation: Activation,
    /// The factor by which the kept nodes' features are multiplied.
    #[config(default = 1.0)]
    pub multiplier: f64,
}

impl TopKPoolConfig {
    /// Creates the module.
    ///
    /// # Panics
    ///
    /// If `keep` would keep nothing, or is a ratio above 1.
    #[track_caller]
    pub fn init(&self, device: &Device) -> TopKPool {
        let init = Init::on(device);
        let is_valid = match self.keep {
            Keep::Ratio(ratio) => ratio > 0.0 && ratio <= 1.0,
            Keep::Count(count) => count > 0,
            Keep::MinScore(least) => !least.is_nan(),
        };
        assert!(
            is_valid,
            "pooling cannot keep {:?}: a ratio must be above 0 and at most 1, a count must be at least 1, and a \
             minimum score must not be NaN",
            self.keep
        );
        EpilogueOp::check_fixed(self.score_activation);
        TopKPool {
            weight: init.parameter([self.d_input, 1]),
            keep: self.keep,
            score_activation: self.score_activation,
            multiplier: self.multiplier,
        }
    }
}

/// The top-k pooling of Gao and Ji, [Graph U-Nets](https://arxiv.org/abs/1905.05178).
///
/// ```text
/// score = tanh(x weight / |weight|), or with a minimum: softmax(x weight) within each graph
/// y[i]  = multiplier * score[i] * x[i], for the nodes that are kept
/// ```
///
/// Each call copies the scores from the device to the host, where the pooled graph is built.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - output: see [`Pooled`]
///
/// # Memory
///
/// Stores the pooled graph, with a copy of its edge values and node features.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let pooled = TopKPoolConfig::new(8).init(&device).forward(Tensor::ones([4, 8], &device), &graph);
/// assert_eq!((pooled.x.dims(), pooled.edges.graph().num_targets()), ([2, 8], 2));
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct TopKPool {
    /// The projection vector that scores the nodes, of shape `[d_input, 1]`.
    pub weight: Param<Tensor<2>>,
    #[module(skip)]
    keep: Keep,
    #[module(skip)]
    score_activation: Activation,
    multiplier: f64,
}

impl Layer for TopKPool {
    const NAME: &'static str = "TopKPool";

    fn accepts(&self) -> Accepts {
        Accepts::any_edge_values().on_one_node_set().on_whole_graph("ranks all nodes")
    }
}

impl TopKPool {
    /// Pools each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Pooled {
        self.pool(&self.begin(edges), x.clone(), ("x", x))
    }

    /// Pools `x` with scores that are computed from other features, `scored`, of shape `[nodes, d_input]`. `x` may have
    /// any width.
    #[track_caller]
    pub fn forward_scoring(&self, x: Tensor<2>, scored: Tensor<2>, edges: impl Into<Edges>) -> Pooled {
        self.pool(&self.begin(edges), x, ("scored", scored))
    }

    /// `argument` is the name of the scored features in error messages.
    #[track_caller]
    fn pool(&self, call: &Call, x: Tensor<2>, (argument, scored): (&'static str, Tensor<2>)) -> Pooled {
        let (edges, graph, weight) = (call.edges(), call.graph(), self.weight.val());
        let (x, scored) = (call.per_target("x", x).eval(), call.per_target(argument, scored));
        // Nodes are ranked before the activation, which would round large scores to the same value.
        let (ranked, activation) = match self.keep {
            Keep::MinScore(_) => (softmax(scored.matmul(weight).eval(), graph.membership()), Activation::Identity),
            Keep::Ratio(_) | Keep::Count(_) => {
                let [d_input, _] = weight.dims();
                let direction = unit_rows(weight.reshape([1, d_input])).reshape([d_input, 1]);
                (scored.matmul(direction).eval(), self.score_activation)
            }
        };
        let on_host: Vec<f64> = ranked.to_data().iter().collect();
        let kept = self.keep.choose(&on_host, ranked.dtype(), graph.membership());
        let part = graph.subgraph(kept).expect("each node is kept at most once");
        let scores = activate(gather(ranked, &part.nodes), activation);
        Pooled {
            x: times(gather(x, &part.nodes), scaled(scores.clone(), self.multiplier)),
            edges: edges.carried_to(&part.graph, &part.edges),
            scores: reshaped(scores, [part.nodes.len()]),
            node_ids: part.nodes,
            edge_ids: part.edges,
        }
    }
}

impl PygKeys for TopKPool {
    const KEYS: Naming = Naming::of(&[transposed("weight", "select.weight")]);
}
