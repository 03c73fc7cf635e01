use burn::{module::ModuleDisplay, prelude::*};

use crate::{
    graph::Graph,
    nn::{
        FeedForward, Mlp,
        kit::{Accepts, Layer},
    },
    ops::{Reduce, scatter, softmax, times},
    pyg_keys::{Keys, Naming, PygKeys, Spelling, join, special},
    reflect::tree::Node,
    shape::expect_size,
};

/// Creates an [`AttentionalPool`]. It has no settings, since the networks are passed to `init`.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct AttentionalPoolConfig {}

impl AttentionalPoolConfig {
    /// Creates the module. `gate` computes the nodes' attention scores, and the optional `network` transforms their
    /// features before they are summed.
    pub fn init<N: FeedForward>(&self, gate: N, network: Option<N>) -> AttentionalPool<N> {
        AttentionalPool { gate, network }
    }
}

/// The soft attention readout of Li et al., [Graph Matching Networks](https://arxiv.org/abs/1904.12787).
///
/// ```text
/// y[g] = sum over the nodes i of graph g of softmax(gate(x))[i] * network(x[i])
/// ```
///
/// The gate returns either one score per node, or one per node and output feature. The output for a graph without nodes
/// is zero.
///
/// # Shapes
///
/// - x: `[targets, width]`
/// - output: `[graphs, the network's output width]`
///
/// # Memory
///
/// Stores the outputs of the two networks, and whatever they store for each node.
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
    /// The network that computes the attention scores.
    pub gate: N,
    /// The network that transforms the node features, if there is one.
    pub network: Option<N>,
}

impl<N: FeedForward + ModuleDisplay> Layer for AttentionalPool<N> {
    const NAME: &'static str = "AttentionalPool";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<N: FeedForward + ModuleDisplay> AttentionalPool<N> {
    /// Pools each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call.per_target("x", x).expect_width(self.gate.input_width()).eval();
        let scores = self.gate.forward(x.clone());
        let values = match &self.network {
            Some(network) => network.forward(x),
            None => x,
        };
        if scores.dims()[1] != 1 {
            let meaning = "one score, or one per feature";
            expect_size(Self::NAME, "the gate's output", &scores.dims(), 1, values.dims()[1], meaning);
        }
        scatter(times(values, softmax(scores, graph.membership())), graph.membership(), Reduce::Sum)
    }
}

impl<N> PygKeys for AttentionalPool<N> {
    const KEYS: Naming = Naming::of(&[special("gate"), special("network")]).and(special_keys);
}

/// PyG stores its own `MLP` class under a different key from any other network.
fn special_keys(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (own, name, of_mlp) in [("gate", "gate_nn", "gate_mlp"), ("network", "nn", "mlp")] {
        let is_mlp = keys.known_under(key).any(|known| known == of_mlp);
        keys.plain(node.field(own), &join(key, if is_mlp { of_mlp } else { name }));
    }
}
