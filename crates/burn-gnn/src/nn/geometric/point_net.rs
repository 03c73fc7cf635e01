use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Edges,
    memory,
    message::{EdgeChunk, MessageInputs},
    nn::{
        FeedForward, Mlp, NodeFeatures,
        base::{edge_statistics::for_chunks, layer::expect_nodes},
    },
    ops::{Reduce, concat_columns, concat_rows, filled, gather},
    shape::expect_size,
};

/// The settings of a [`PointNet`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PointNetConfig {
    /// Whether each node sends to itself exactly once, with a weight of one. Between two node sets,
    /// none does.
    #[config(default = true)]
    pub self_loops: bool,
    /// How the messages are combined.
    #[config(default = "Reduce::Max")]
    pub reduce: Reduce,
}

impl PointNetConfig {
    /// Makes the layer around a network of each neighbour and, if any, one of their reduction.
    pub fn init<N: FeedForward>(&self, local: N, global: Option<N>) -> PointNet<N> {
        PointNet { local, global, reduce: self.reduce, self_loops: self.self_loops }
    }
}

/// The set abstraction of Qi et al., [PointNet++](https://arxiv.org/abs/1706.02413).
///
/// ```text
/// y[i] = global(reduce over edges j -> i of weight * local([x[j], positions[j] - positions[i]]))
/// ```
///
/// # Shapes
///
/// - x, if any: `[sources, width]`
/// - positions: `[sources, dimensions]`, or a pair with `[targets, dimensions]`
/// - weights, if any: `[edges]`
/// - output: `[targets, the last network's output width]`
///
/// # Memory
///
/// One chunk of [`message`](crate::message)s, and a copy of the graph if loops are added.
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
    /// The network of each neighbour.
    pub local: N,
    /// The network of the reduced messages.
    pub global: Option<N>,
    #[module(skip)]
    reduce: Reduce,
    self_loops: bool,
}

impl<N: FeedForward + ModuleDisplay + 'static> PointNet<N> {
    /// Applies the layer.
    #[track_caller]
    pub fn forward(
        &self,
        x: Option<Tensor<2>>,
        positions: impl Into<NodeFeatures>,
        edges: impl Into<Edges>,
    ) -> Tensor<2> {
        let _phase = memory::layer("PointNet", self);
        let mut edges = edges.into();
        edges.expect_plain_weights("PointNet");
        let (graph, has_features) = (edges.graph().clone(), x.is_some());
        let (sources, targets) = positions.into().into_pair("PointNet's positions", &graph);
        expect_size(
            "PointNet",
            "positions.1",
            &targets.dims(),
            1,
            sources.dims()[1],
            "as many dimensions as the sources",
        );
        x.iter().for_each(|x| expect_nodes("PointNet", "x", x, graph.num_sources(), &graph));
        if self.self_loops && !graph.nodes().is_bipartite() {
            edges = with_one_loop_each(&edges);
        }
        let inputs = x.into_iter().fold(MessageInputs::from((sources, targets)), MessageInputs::with_sources);
        let input_of = move |e: &EdgeChunk| {
            let features = has_features.then(|| e.source_at(1));
            concat_columns(features.into_iter().chain([e.source() - e.target()]).collect())
        };
        let local = for_chunks(&self.local, &edges, &inputs, input_of);
        let y = edges.propagate(&local, inputs, self.reduce, move |local, e| local.forward(input_of(e)));
        self.global.iter().fold(y, |y, global| global.forward(y))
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
