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
    /// The chance of removing each edge during training.
    pub probability: f64,
    /// Whether all the edges between two nodes, in both directions, stay or go together.
    #[config(default = false)]
    pub undirected: bool,
}

impl EdgeDropoutConfig {
    /// Makes the module.
    ///
    /// # Panics
    ///
    /// If `probability` is not in `0.0..1.0`.
    #[track_caller]
    pub fn init(&self) -> EdgeDropout {
        EdgeDropout { mask: Epilogue::new(Activation::Identity, self.probability), undirected: self.undirected }
    }
}

/// Removes edges at random during training, as PyTorch Geometric's `dropout_edge`.
///
/// The edges are really gone, so degrees, means and attention see only the others. Those keep
/// their order, their relations, and their weights and features, which are not rescaled and still
/// get gradients. A batch keeps its membership, and a sampled neighbourhood's degrees shrink by the share that goes.
///
/// Like all dropout, it acts only where the node features are on an autodiff device, and not after
/// `valid()`.
///
/// It follows `Device::seed`, and is replayed in [`recompute`](crate::message::recompute). Each
/// call reads one value per edge back from the device and builds a graph, in O(edges) memory beside
/// the copy of the values that stay.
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
    /// Dropout on a column of ones, which brings the training flag and the replay of seeds.
    mask: Epilogue,
    undirected: bool,
}

impl EdgeDropout {
    /// The edges that stay, with their values. The features `x` only tell whether this is training.
    ///
    /// # Panics
    ///
    /// If it is undirected and the graph is bipartite.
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

    /// The positions of the edges that stay.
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
