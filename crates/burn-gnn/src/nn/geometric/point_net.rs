use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    message::MessageInputs,
    nn::{
        FeedForward, Mlp, NodeFeatures,
        kit::{Accepts, Layer},
    },
    ops::{Reduce, concat_columns, concat_rows, filled, gather},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`PointNet`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PointNetConfig {
    /// Whether to give each node exactly one self-loop, with a weight of one. No self-loops are added on a bipartite
    /// graph.
    #[config(default = true)]
    pub self_loops: bool,
    /// How the messages are aggregated.
    #[config(default = "Reduce::Max")]
    pub reduce: Reduce,
}

impl PointNetConfig {
    /// Creates the layer. `local` computes each neighbour's message, and the optional `global` transforms the
    /// aggregated messages.
    pub fn init<N: FeedForward>(&self, local: N, global: Option<N>) -> PointNet<N> {
        PointNet { local, global, reduce: self.reduce, self_loops: self.self_loops }
    }
}

/// The set abstraction layer of Qi et al., [PointNet++](https://arxiv.org/abs/1706.02413).
///
/// ```text
/// y[i] = global(reduce over edges j -> i of weight * local([x[j], positions[j] - positions[i]]))
/// ```
///
/// # Shapes
///
/// - x, if any: `[sources, width]`
/// - positions: `[sources, dimensions]`, or a pair of that and `[targets, dimensions]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, the last network's output width]`
///
/// # Memory
///
/// Stores one chunk of [`message`](crate::message)s, and a copy of the graph if self-loops are added.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = PointNetConfig::new().init(MlpConfig::new(vec![8 + 3, 32, 16]).init(&device), None);
/// let (x, positions) = (Tensor::ones([4, 8], &device), Tensor::ones([4, 3], &device));
/// assert_eq!(layer.forward(Some(x), positions, &graph).dims(), [4, 16]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct PointNet<N = Mlp> {
    /// The network that computes each message from a neighbour's features and relative position.
    pub local: N,
    /// The network applied to the aggregated messages, if there is one.
    pub global: Option<N>,
    #[module(skip)]
    reduce: Reduce,
    self_loops: bool,
}

impl<N: FeedForward + ModuleDisplay> Layer for PointNet<N> {
    const NAME: &'static str = "PointNet";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<N: FeedForward + ModuleDisplay + 'static> PointNet<N> {
    /// Applies the layer to the points' positions and, if they have any, their features `x`.
    #[track_caller]
    pub fn forward(
        &self,
        x: Option<Tensor<2>>,
        positions: impl Into<NodeFeatures>,
        edges: impl Into<Edges>,
    ) -> Tensor<2> {
        let call = self.begin(edges);
        let (sources, targets) = call.named_endpoints(["positions", "positions.0", "positions.1"], positions.into());
        let (dimensions, has_features) = (sources.width(), x.is_some());
        let mut inputs = MessageInputs::from((sources.eval(), targets.expect_width(dimensions).eval()));
        if let Some(x) = x {
            let width = self.local.input_width().map(|both| both.saturating_sub(dimensions));
            inputs = inputs.with_sources(call.per_source("x", x).expect_width(width).eval());
        }
        let has_loops = self.self_loops && !call.graph().nodes().is_bipartite();
        let edges = if has_loops { with_one_loop_each(call.edges()) } else { call.edges().clone() };
        let y = edges.propagate(&self.local, inputs, self.reduce, move |local, e| {
            let features = has_features.then(|| e.source_at(1));
            local.forward(concat_columns(features.into_iter().chain([e.source() - e.target()]).collect()))
        });
        match &self.global {
            Some(global) => global.forward(y),
            None => y,
        }
    }
}

fn with_one_loop_each(edges: &Edges) -> Edges {
    let (graph, kept) = edges.graph().with_one_loop_each();
    let Some(weights) = edges.weights() else {
        return graph.into();
    };
    let ones = filled(1.0, [graph.num_targets(), 1], weights.dtype(), graph.device());
    graph.weighted(concat_rows(vec![gather(weights, kept), ones]))
}

impl<N> PygKeys for PointNet<N> {
    const KEYS: Naming = Naming::of(&[renamed("local", "local_nn"), renamed("global", "global_nn")]);
}
