//! Node reordering for cache locality, with the indices that permute node tensors to the new order and back.

use super::{Graph, GraphError, Index};

/// A graph with its nodes renumbered by [`Graph::reorder_nodes`].
#[derive(Debug, Clone)]
pub struct Reordered {
    graph: Graph,
    old_ids: Index,
    new_ids: Index,
}

impl Reordered {
    /// The renumbered graph. It has the same edges in the same order, with the new node ids.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The original id of each renumbered node. Pass it to [`gather`](crate::ops::gather) to put a node tensor in the
    /// new order.
    pub fn old_ids(&self) -> &Index {
        &self.old_ids
    }

    /// The new id of each original node. Pass it to [`gather`](crate::ops::gather) to put a node tensor back in the
    /// original order.
    pub fn new_ids(&self) -> &Index {
        &self.new_ids
    }
}

impl Graph {
    /// Renumbers the nodes so that nodes with shared neighbours have nearby ids, which improves the cache locality of
    /// the CPU kernels.
    ///
    /// Reordering takes some dozens of passes over the edges. It pays off for a large graph with community or mesh
    /// structure that is used for many training steps. A graph with random edges gains little.
    ///
    /// Edges keep their order, so edge weights, features and relations need no change. A batch keeps its
    /// [`membership`](Self::membership), and [parent degrees](Self::with_parent_degrees) are permuted with their nodes.
    /// The order is deterministic, but may differ between releases.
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
