//! New ids for the nodes, with the indices that carry tensors there and back.

use super::{Graph, GraphError, Index};

/// A graph with its nodes renumbered by [`Graph::reorder_nodes`].
#[derive(Debug, Clone)]
pub struct Reordered {
    graph: Graph,
    old_ids: Index,
    new_ids: Index,
}

impl Reordered {
    /// The same edges, in the same order, between the new ids.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The original id of each node. [`gather`](crate::ops::gather) by it puts node tensors in
    /// the new order.
    pub fn old_ids(&self) -> &Index {
        &self.old_ids
    }

    /// The new id of each original node. [`gather`](crate::ops::gather) by it puts node tensors
    /// back in the original order.
    pub fn new_ids(&self) -> &Index {
        &self.new_ids
    }
}

impl Graph {
    /// Gives close ids to nodes that share neighbours, so that the CPU kernels find more of the
    /// rows that they read in cache.
    ///
    /// It suits a large graph with communities or the shape of a mesh that serves many steps, since
    /// it takes some dozens of passes over the edges. A graph whose edges are random gains little.
    ///
    /// Edges keep their order, so their weights, features and relations still fit. A batch keeps
    /// its [`membership`](Self::membership), and parent degrees follow their nodes. The same graph
    /// always gets the same order, but another release may choose another.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let graph = Graph::from_edges(4, [(0, 3), (2, 1), (1, 3)], &device)?;
    /// let x = Tensor::<2>::from_floats([[1.], [2.], [4.], [8.]], &device);
    ///
    /// let reordered = graph.reorder_nodes()?;
    /// let x = ops::gather(x, reordered.old_ids());
    /// let y = ops::aggregate(x, reordered.graph(), Reduce::Sum);
    /// let y = ops::gather(y, reordered.new_ids());
    /// assert_eq!(y.try_into_vec_as::<f32>().unwrap(), [0., 4., 0., 3.]);
    /// # Ok::<(), GraphError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the graph is bipartite or a block.
    pub fn reorder_nodes(&self) -> Result<Reordered, GraphError> {
        let (topology, old_ids, new_ids) = self.topology().reorder_nodes()?;
        Ok(Reordered {
            graph: Self::new(topology, self.device()),
            old_ids: Index::from_ids(old_ids, self.device()),
            new_ids: Index::from_ids(new_ids, self.device()),
        })
    }
}
