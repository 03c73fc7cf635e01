use burn::tensor::Tensor;
use burn_gnn_graph::{NeighborQuery, PeriodicCell};

use super::SpatialGraph;
use crate::graph::{Graph, GraphError, Topology};

/// Builds k-nearest-neighbour and radius graphs, in any number of dimensions.
///
/// Edges run from each neighbour to its centre. They are ordered by centre and then by Euclidean
/// distance, with ties going to the lower id and then the lower shift, at any number of threads.
///
/// The search reads the positions back and runs on the host, in f64, on a k-d tree for each graph.
/// It takes O(nodes · dims + edges) memory, and O(edges · dims) with cells. Time grows about as
/// nodes · log(nodes) + edges in a few dimensions, and up to the square of a graph's nodes in many.
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::{prelude::*, spatial::NeighborSearch};
/// # let device = Device::flex();
/// let positions = Tensor::<2>::from_floats([[0., 0.], [1., 0.], [1., 2.]], &device);
///
/// let nearest = NeighborSearch::nearest(1).connect(&positions)?;
/// assert_eq!(nearest.graph().sources().as_slice(), [1, 0, 1]);
///
/// let close = NeighborSearch::within(1.5).connect(&positions)?;
/// assert_eq!(close.graph().num_edges(), 2);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct NeighborSearch(NeighborQuery);

impl NeighborSearch {
    /// Joins each node to the `k` nearest, or to all of its graph if that has fewer.
    pub fn nearest(k: usize) -> Self {
        Self(NeighborQuery::default()).with_max_neighbors(k)
    }

    /// Joins each node to all that are closer than `radius`, however many they are.
    pub fn within(radius: f64) -> Self {
        Self(NeighborQuery { radius: Some(radius), ..NeighborQuery::default() })
    }

    /// Keeps only the nearest `count` neighbours of each node, so that an edge may lack its
    /// reverse. After [`nearest`](Self::nearest), this replaces `k`.
    pub fn with_max_neighbors(mut self, count: usize) -> Self {
        self.0.limit = Some(count);
        self
    }

    /// Whether each node is its own first neighbour, which counts towards `k` and the cap. Off by
    /// default. A node's periodic images are its neighbours either way.
    pub fn with_self_loops(mut self, self_loops: bool) -> Self {
        self.0.self_loops = self_loops;
        self
    }

    /// Makes space periodic, with one cell for each graph.
    ///
    /// Every image of a node is a neighbour of its own, so two nodes may have several edges, and a
    /// node may have edges from itself. Positions may lie outside the cell.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::{prelude::*, spatial::{NeighborSearch, PeriodicCell}};
    /// # let device = Device::flex();
    /// let square = PeriodicCell::new(&[[1.0, 0.0], [0.0, 1.0]], &[true, true])?;
    /// let search = NeighborSearch::within(1.5).with_cells([square]);
    /// let crystal = search.connect(&Tensor::zeros([1, 2], &device))?;
    /// assert_eq!(crystal.graph().num_edges(), 8);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn with_cells(mut self, cells: impl IntoIterator<Item = PeriodicCell>) -> Self {
        self.0.cells = Some(cells.into_iter().collect());
        self
    }

    /// Connects `[nodes, dims]` positions as one graph, on their device.
    ///
    /// # Errors
    ///
    /// If a position is not finite, the radius is not finite and above 0, the cells do not fit the
    /// graphs or the positions, or there would be more than
    /// [`MAX_COUNT`](crate::graph::MAX_COUNT) edges.
    pub fn connect(&self, positions: &Tensor<2>) -> Result<SpatialGraph, GraphError> {
        self.run(positions, None)
    }

    /// Connects `[nodes, dims]` positions within each graph of a batch. The result has the batch's
    /// membership, for pooling, and none of its edges.
    ///
    /// # Errors
    ///
    /// As [`connect`](Self::connect), and if the batch is not square with a node for each position.
    pub fn connect_batch(&self, positions: &Tensor<2>, batch: &Graph) -> Result<SpatialGraph, GraphError> {
        self.run(positions, Some(batch.topology()))
    }

    fn run(&self, positions: &Tensor<2>, batch: Option<&Topology>) -> Result<SpatialGraph, GraphError> {
        let dims = positions.dims();
        let host = if dims.contains(&0) {
            Vec::new()
        } else {
            positions
                .try_to_vec_as::<f64>()
                .map_err(|error| GraphError::Unreadable(error.to_string()))?
        };
        Ok(SpatialGraph::new(self.0.run(host, dims, batch)?, positions))
    }
}
