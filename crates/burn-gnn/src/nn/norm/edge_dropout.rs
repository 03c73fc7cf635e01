use burn::{prelude::*, tensor::DType};

use crate::{
    graph::{Edges, Graph},
    nn::Epilogue,
    ops::{Activation, seeds::is_recomputed},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of an [`EdgeDropout`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EdgeDropoutConfig {
    /// The probability of dropping each edge during training.
    pub probability: f64,
    /// Whether all the edges between two nodes, in both directions, are kept or dropped together.
    #[config(default = false)]
    pub undirected: bool,
}

impl EdgeDropoutConfig {
    /// Creates the module.
    ///
    /// # Panics
    ///
    /// If `probability` is not in `0.0..1.0`.
    #[track_caller]
    pub fn init(&self) -> EdgeDropout {
        EdgeDropout { mask: Epilogue::new(Activation::Identity, None, self.probability), undirected: self.undirected }
    }
}

/// Removes edges at random during training, like PyTorch Geometric's `dropout_edge`.
///
/// The result is a new graph without the dropped edges, so degrees, means and attention cover only the remaining edges.
/// These keep their order, relations, weights and features. Weights and features are not rescaled, and still receive
/// gradients. In a batch of graphs, each node stays in its graph. In a sampled neighbourhood, the degrees that come
/// from the original graph are multiplied by `1 - probability`.
///
/// Like all dropout, it acts only when the node features are on an autodiff device, and not after `valid()`.
///
/// `Device::seed` determines which edges are dropped, and [`recompute`](crate::message::recompute) drops the same edges
/// when it runs the module again. Each call copies one value per edge from the device to the host and builds a graph.
/// That takes O(edges) memory, besides the copy of the remaining edges' values.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex().autodiff();
/// let graph = Graph::complete(20, false, &device)?;
/// let dropout = EdgeDropoutConfig::new(0.5).with_undirected(true).init();
/// let x = Tensor::ones([20, 8], &device);
///
/// assert!(dropout.forward(&x, &graph).graph().num_edges() < 380);
/// assert_eq!(dropout.valid().forward(&x, &graph).graph().num_edges(), 380);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct EdgeDropout {
    /// Dropout that is applied to a column of ones. It provides the training flag and the replay of random seeds.
    mask: Epilogue,
    undirected: bool,
}

impl EdgeDropout {
    /// Returns the remaining edges, with their values. The node features `x` are used only to detect training mode.
    ///
    /// # Panics
    ///
    /// If `undirected` is set and the graph is bipartite.
    #[track_caller]
    pub fn forward(&self, x: &Tensor<2>, edges: impl Into<Edges>) -> Edges {
        let edges: Edges = edges.into();
        let graph = edges.graph();
        assert!(
            !self.undirected || !graph.nodes().is_bipartite(),
            "an undirected EdgeDropout needs a graph whose targets are also sources, but got {}",
            graph.nodes()
        );
        let is_training = x.device().is_autodiff() || is_recomputed();
        if !is_training || self.mask.dropout() == 0.0 || graph.num_edges() == 0 {
            return edges;
        }
        let (graph, kept) = graph.select_edges(self.draw(graph)).expect("the edges are the graph's own");
        let kept_share = 1.0 - self.mask.dropout() as f32;
        edges.carried_to(&graph.thinned_from(edges.graph(), kept_share), &kept)
    }

    /// Draws the positions of the edges to keep.
    fn draw(&self, graph: &Graph) -> Vec<usize> {
        let count = graph.num_edges();
        let ones = Tensor::<2>::ones([count, 1], (graph.device(), DType::F32));
        let mask = self.mask.forward(ones.autodiff()).into_data();
        let stays: Vec<bool> = mask.iter::<f32>().map(|value| value != 0.0).collect();
        let leaders = self.undirected.then(|| graph.topology().pair_leaders());
        let decider = |edge: usize| leaders.as_ref().map_or(edge, |first| first[edge] as usize);
        (0..count).filter(|&edge| stays[decider(edge)]).collect()
    }
}

impl PygKeys for EdgeDropout {
    const KEYS: Naming = Naming::UNCHANGED;
}
