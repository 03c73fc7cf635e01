use burn::prelude::*;

use crate::{
    graph::Graph,
    memory,
    nn::layer::expect_nodes,
    ops::{Reduce, scatter},
};

/// The settings of a [`GlobalPool`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GlobalPoolConfig {
    /// How the nodes of a graph are combined.
    pub reduce: Reduce,
}

impl GlobalPoolConfig {
    /// Makes the module.
    pub fn init(&self) -> GlobalPool {
        GlobalPool {
            reduce: self.reduce,
        }
    }
}

/// Reduces the nodes of each graph of a batch to one row. A graph with no nodes gives zeros.
///
/// To pool by any other grouping, call [`scatter`] with an [`Index`](crate::graph::Index).
#[derive(Module, Debug)]
pub struct GlobalPool {
    #[module(skip)]
    reduce: Reduce,
}

impl GlobalPool {
    /// Pools the features.
    ///
    /// # Shapes
    ///
    /// - x: `[targets, width]`
    /// - output: `[graphs, width]`
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let _phase = memory::layer("GlobalPool", self);
        expect_nodes("GlobalPool", "x", &x, graph.num_targets(), graph);
        scatter(x, graph.membership(), self.reduce)
    }
}
