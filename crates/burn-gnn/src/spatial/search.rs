use burn::tensor::Tensor;
use burn_gnn_graph::{NeighborQuery, PeriodicCell, Points};

use super::SpatialGraph;
use crate::graph::{Graph, GraphError};

/// Builds k-nearest-neighbour and radius graphs, in any number of dimensions.
///
/// Each edge runs from a neighbour (the source) to a centre node (the target). Edges are sorted by centre node and then
/// by Euclidean distance. Ties go to the lower node id and then to the lower cell shift, so the order does not depend
/// on the number of threads.
///
/// The search copies the positions to the host, and builds a k-d tree for each graph in f64. It takes O(nodes · dims +
/// edges) memory, and O(edges · dims) with periodic cells. In low dimensions it takes about O(nodes · log(nodes) +
/// edges) time. In high dimensions the time can be quadratic in a graph's node count.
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
    /// A search that connects each node to its `k` nearest neighbours, or to all the others if its graph has fewer.
    pub fn nearest(k: usize) -> Self {
        Self(NeighborQuery::default()).with_max_neighbors(k)
    }

    /// A search that connects each node to every node that is strictly closer than `radius`, with no limit on their
    /// number.
    pub fn within(radius: f64) -> Self {
        Self(NeighborQuery { radius: Some(radius), ..NeighborQuery::default() })
    }

    /// Keeps only the nearest `count` neighbours of each node, so an edge may lack its reverse. After
    /// [`nearest`](Self::nearest), this replaces `k`.
    pub fn with_max_neighbors(mut self, count: usize) -> Self {
        self.0.limit = Some(count);
        self
    }

    /// Sets whether each node is its own first neighbour, which counts towards `k` or the maximum number of neighbours.
    /// It is off by default. A node's periodic images can be its neighbours in either case.
    pub fn with_self_loops(mut self, self_loops: bool) -> Self {
        self.0.self_loops = self_loops;
        self
    }

    /// Sets periodic boundary conditions, with one cell for each graph.
    ///
    /// Every periodic image of a node counts as a separate neighbour. Two nodes may therefore be joined by several
    /// edges, and a node may have edges from itself. Positions may lie outside the cell.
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

    /// Runs the search on `[nodes, dims]` positions, as one graph. The result is on the device of the positions.
    ///
    /// # Errors
    ///
    /// If a position is not finite, the radius is not finite and positive, the cells do not match the number of graphs
    /// or the dimension of the positions, or the result would have more than [`MAX_COUNT`](crate::graph::MAX_COUNT)
    /// edges.
    pub fn connect(&self, positions: &Tensor<2>) -> Result<SpatialGraph, GraphError> {
        Ok(SpatialGraph::new(self.0.run(points(positions, None)?)?, positions))
    }

    /// Runs the search on `[nodes, dims]` positions, separately within each graph of a batch. The result keeps the
    /// batch's [membership](Graph::membership), for pooling, but none of the batch's edges.
    ///
    /// # Errors
    ///
    /// In the same cases as [`connect`](Self::connect), and if `batch` is not a homogeneous graph with one node for
    /// each position.
    pub fn connect_batch(&self, positions: &Tensor<2>, batch: &Graph) -> Result<SpatialGraph, GraphError> {
        Ok(SpatialGraph::new(self.0.run(points(positions, Some(batch))?)?, positions))
    }

    /// Finds the neighbours of each of the `targets` among the `sources`, like PyTorch Geometric's `knn(x, y, k)` and
    /// `radius(x, y, r)` with `x` as the sources. The graph is bipartite, so a source at a target's position is a neighbour
    /// like any other.
    ///
    /// # Errors
    ///
    /// In the same cases as [`connect`](Self::connect), if the two sets differ in dimension, and if self-loops are on.
    pub fn connect_between(&self, sources: &Tensor<2>, targets: &Tensor<2>) -> Result<SpatialGraph, GraphError> {
        Ok(SpatialGraph::new(self.0.run_between(points(sources, None)?, points(targets, None)?)?, sources))
    }

    /// Runs [`connect_between`](Self::connect_between) separately within each graph. Each set of positions comes with a
    /// batch that gives its membership, and the two batches must have the same number of graphs.
    pub fn connect_batch_between(
        &self,
        (sources, source_batch): (&Tensor<2>, &Graph),
        (targets, target_batch): (&Tensor<2>, &Graph),
    ) -> Result<SpatialGraph, GraphError> {
        let found = self
            .0
            .run_between(points(sources, Some(source_batch))?, points(targets, Some(target_batch))?)?;
        Ok(SpatialGraph::new(found, sources))
    }
}

/// Copies positions to the host.
pub(super) fn points<'a>(positions: &Tensor<2>, batch: Option<&'a Graph>) -> Result<Points<'a>, GraphError> {
    let shape = positions.dims();
    let positions = if shape.contains(&0) {
        Vec::new()
    } else {
        positions
            .try_to_vec_as::<f64>()
            .map_err(|error| GraphError::Unreadable(error.to_string()))?
    };
    Ok(Points { positions, shape, batch: batch.map(Graph::topology) })
}
