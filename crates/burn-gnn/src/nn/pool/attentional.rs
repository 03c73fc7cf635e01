use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Graph,
    memory,
    nn::{FeedForward, Mlp, base::layer::expect_nodes},
    ops::{Reduce, scatter, softmax, times},
    shape::expect_size,
};

/// Makes an [`AttentionalPool`], which has no settings but its networks.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct AttentionalPoolConfig {}

impl AttentionalPoolConfig {
    /// Makes the module around a network that scores nodes and, if any, one that maps them.
    pub fn init<N: FeedForward>(&self, gate: N, network: Option<N>) -> AttentionalPool<N> {
        AttentionalPool { gate, network }
    }
}

/// The readout of Li et al., [Graph Matching Networks](https://arxiv.org/abs/1904.12787).
///
/// ```text
/// y[g] = sum over the nodes i of graph g of softmax(gate(x))[i] * network(x[i])
/// ```
///
/// The gate gives one score, or one for each feature of the result. A graph with no nodes gives zeros.
///
/// # Shapes
///
/// - x: `[targets, width]`
/// - output: `[graphs, the network's output width]`
///
/// # Memory
///
/// What the networks keep for each node, and their two outputs.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let pool = AttentionalPoolConfig::new().init(MlpConfig::new(vec![8, 16, 1]).init(&device), None);
/// assert_eq!(pool.forward(Tensor::ones([4, 8], &device), &graph).dims(), [1, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct AttentionalPool<N = Mlp> {
    /// The network that scores.
    pub gate: N,
    /// The network that maps.
    pub network: Option<N>,
}

impl<N: FeedForward + ModuleDisplay> AttentionalPool<N> {
    /// Pools each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let _phase = memory::layer("AttentionalPool", self);
        expect_nodes("AttentionalPool", "x", &x, graph.num_targets(), graph);
        let scores = self.gate.forward(x.clone());
        let values = self.network.iter().fold(x, |x, network| network.forward(x));
        if scores.dims()[1] != 1 {
            expect_size(
                "AttentionalPool",
                "the gate's output",
                &scores.dims(),
                1,
                values.dims()[1],
                "one score, or one per feature",
            );
        }
        scatter(times(values, softmax(scores, graph.membership())), graph.membership(), Reduce::Sum)
    }
}
