use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    nn::{
        GraphConv, GraphConvConfig, GraphLayer, Keep, Pooled, TopKPool, TopKPoolConfig,
        kit::{Accepts, Layer},
    },
    ops::Activation,
    pyg_keys::{Naming, PygKeys, renamed},
    shape::expect_size,
};

/// The settings of a [`SagPool`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SagPoolConfig {
    /// The number of input features.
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

impl SagPoolConfig {
    /// Creates the module, with a [`GraphConv`] that scores the nodes.
    #[track_caller]
    pub fn init(&self, device: &Device) -> SagPool {
        self.init_with(|d_input, d_output| GraphConvConfig::new(d_input, d_output).init(device), device)
    }

    /// Creates the module with a scoring layer of your choice. `scorer` is called with that layer's numbers of input
    /// and output features, which are `d_input` and 1.
    #[track_caller]
    pub fn init_with<L: GraphLayer>(&self, scorer: impl FnOnce(usize, usize) -> L, device: &Device) -> SagPool<L> {
        let top_k = TopKPoolConfig::new(1)
            .with_keep(self.keep)
            .with_score_activation(self.score_activation)
            .with_multiplier(self.multiplier);
        SagPool { scorer: scorer(self.d_input, 1), top_k: top_k.init(device), d_input: self.d_input }
    }
}

/// The SAGPool operator of Lee et al., [Self-Attention Graph Pooling](https://arxiv.org/abs/1904.08082).
///
/// ```text
/// y = top_k(x), scored by scorer(x, edges)
/// ```
///
/// The scoring layer receives the edge weights. Edge features and relations are only passed through to the pooled
/// graph.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - output: see [`Pooled`]
///
/// # Memory
///
/// Stores whatever the scoring layer and [`TopKPool`] store.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let pool = SagPoolConfig::new(8).with_keep(Keep::Count(3)).init(&device);
/// assert_eq!(pool.forward(Tensor::ones([4, 8], &device), &graph).x.dims(), [3, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct SagPool<L = GraphConv> {
    /// The layer that computes a score for each node.
    pub scorer: L,
    /// The top-k pooling by that score. It has a single weight, whose sign can reverse the ranking.
    pub top_k: TopKPool,
    d_input: usize,
}

impl<L: Module + ModuleDisplay> Layer for SagPool<L> {
    const NAME: &'static str = "SagPool";

    fn accepts(&self) -> Accepts {
        Accepts::any_edge_values().on_one_node_set().on_whole_graph("ranks all nodes")
    }
}

impl<L: GraphLayer + ModuleDisplay> SagPool<L> {
    /// Pools each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Pooled {
        let call = self.begin(edges);
        let x = call.per_target("x", x).expect_width(self.d_input).eval();
        let scores = self.scorer.forward(x.clone(), call.edges().without_features().without_relations());
        expect_size(Self::NAME, "the scorer's output", &scores.dims(), 1, 1, "one score per node");
        self.top_k.forward_scoring(x, scores, call.edges())
    }
}

impl<L> PygKeys for SagPool<L> {
    const KEYS: Naming = Naming::of(&[renamed("scorer", "gnn"), renamed("top_k", "")]);
}
