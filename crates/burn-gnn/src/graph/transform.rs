//! Graph transforms. They also return the indices that make node and edge tensors match the new graph.

use burn::tensor::{Tensor, TensorData};

use super::{End, Graph, GraphError, Id, Ids, Index, Selection, Topology};

/// A subgraph with renumbered nodes, and the original ids of its nodes and edges.
///
/// Pass these indices to [`gather`](crate::ops::gather) to select the matching rows of node and edge tensors.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Subgraph {
    /// The subgraph itself.
    pub graph: Graph,
    /// The original id of each node. In a bipartite subgraph, this covers the source nodes only.
    pub nodes: Index,
    /// The original id of each target node. In a homogeneous subgraph, this equals `nodes`.
    pub targets: Index,
    /// The position of each edge in the original graph.
    pub edges: Index,
}

impl Graph {
    /// Returns the graph with a self-loop for each target node that has none. The new edges come last, in node order.
    ///
    /// Layers that need self-loops add them implicitly, without building a new graph.
    pub fn add_self_loops(&self) -> Result<Self, GraphError> {
        Ok(self.sibling(self.topology().add_self_loops()?))
    }

    /// Returns the graph without its self-loops, and the original position of each remaining edge. Pass that index to
    /// [`gather`](crate::ops::gather) to update edge tensors.
    pub fn remove_self_loops(&self) -> (Self, Index) {
        self.with_index(self.topology().remove_self_loops())
    }

    /// Returns a graph with all the nodes but only the given edges, in the given order. Pass the returned index to
    /// [`gather`](crate::ops::gather) to update edge tensors.
    pub fn select_edges(&self, edges: impl IntoIterator<Item: Id>) -> Result<(Self, Index), GraphError> {
        Ok(self.with_index(self.topology().select_edges(edges)?))
    }

    /// Returns the transposed graph, in which the source and the target of every edge are swapped. A block becomes a
    /// bipartite graph.
    #[must_use]
    pub fn reverse(&self) -> Self {
        self.sibling(self.topology().reverse())
    }

    /// Makes the graph undirected, by appending the reverse of each edge that lacks one. Any two nodes then have the
    /// same number of edges in both directions.
    ///
    /// Pass the returned index to [`gather`](crate::ops::gather) to update edge tensors.
    pub fn symmetrize(&self) -> Result<(Self, Index), GraphError> {
        Ok(self.with_index(self.topology().symmetrize()?))
    }

    /// Merges duplicate edges, keeping the first of each set. Pass the returned index to
    /// [`scatter`](crate::ops::scatter) to combine the duplicates' rows of an edge tensor.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let graph = Graph::from_edges(3, [(0, 1), (0, 1), (2, 1)], &device)?;
    /// let (merged, index) = graph.merge_duplicates();
    /// let weights = ops::scatter(Tensor::<1>::from_floats([2., 3., 1.], &device), &index, Reduce::Sum);
    /// assert_eq!(merged.num_edges(), 2);
    /// assert_eq!(weights.try_into_vec_as::<f32>().unwrap(), [5., 1.]);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn merge_duplicates(&self) -> (Self, Index) {
        self.with_index(self.topology().merge_duplicates())
    }

    /// Makes a homogeneous graph a batch, from the graph that each node belongs to, like PyTorch Geometric's `batch`
    /// vector. The index's bound is the number of graphs. Returns an error if an edge joins two graphs.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let batch = Index::from_tensor(2, Tensor::from_ints([0, 0, 1, 1, 1], &device))?;
    /// let graphs = Graph::from_edges(5, [(0, 1), (2, 4)], &device)?.with_membership(&batch)?;
    /// assert_eq!(graphs.num_graphs(), 2);
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn with_membership(&self, membership: &Index) -> Result<Self, GraphError> {
        Ok(self.sibling(self.topology().with_membership(membership.ids())?))
    }

    /// Returns the graph of the paths that follow an edge of this graph and then one of `next`, and the number of such
    /// paths for each of its edges. See [`Topology::compose`]. For a heterogeneous data set, use
    /// [`GraphData::with_metapath`](crate::data::GraphData::with_metapath).
    pub fn compose(&self, next: &Self) -> Result<(Self, Tensor<1>), GraphError> {
        let (topology, paths) = self.topology().compose(next.topology())?;
        let paths = Tensor::from_data(TensorData::new(paths, [topology.num_edges()]), self.device());
        Ok((self.sibling(topology), paths))
    }

    /// Records the in-degree that each source node has in the full graph from which this graph was sampled. Layers that
    /// normalise by degree, such as GCN, then use these degrees.
    ///
    /// The degrees must not count self-loops. If the edges are weighted, give the sum of each node's incoming weights.
    pub fn with_parent_degrees(&self, degrees: &[f32]) -> Result<Self, GraphError> {
        Ok(self.sibling(self.topology().with_parent_degrees(degrees)?))
    }

    /// Returns the subgraph induced by the given nodes, which are renumbered in the given order.
    pub fn subgraph(&self, nodes: impl IntoIterator<Item: Id>) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().subgraph(nodes)?))
    }

    /// Returns the bipartite subgraph of all edges from the given sources to the given targets. Both node sets are
    /// renumbered in the given order.
    pub fn bipartite_subgraph(
        &self,
        sources: impl IntoIterator<Item: Id>,
        targets: impl IntoIterator<Item: Id>,
    ) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().bipartite_subgraph(sources, targets)?))
    }

    /// Returns the subgraph of the given edges, in the given order, and of their endpoints. A block becomes a bipartite
    /// graph.
    pub fn edge_subgraph(&self, edges: impl IntoIterator<Item: Id>) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().edge_subgraph(edges)?))
    }

    /// Returns the subgraph induced by the seed nodes and by every node that can reach one of them within `hops` edges.
    /// The seed nodes come first, and the others follow in order of distance.
    ///
    /// The search follows incoming edges. To follow outgoing edges, call it on the [`reverse`](Self::reverse).
    pub fn k_hop_subgraph(&self, seeds: impl IntoIterator<Item: Id>, hops: usize) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().k_hop_subgraph(seeds, hops)?))
    }

    /// Splits a [batch](Self::batch) into its graphs, even if it has been transformed since it was built. Within each
    /// graph, nodes and edges keep their order.
    pub fn unbatch(&self) -> Vec<Self> {
        self.topology().unbatch().into_iter().map(|member| self.sibling(member)).collect()
    }

    fn sibling(&self, topology: Topology) -> Self {
        Self::new(topology, self.device())
    }

    fn with_index(&self, (topology, ids): (Topology, Ids)) -> (Self, Index) {
        (self.sibling(topology), Index::from_ids(ids, self.device()))
    }

    fn part(&self, selection: Selection) -> Subgraph {
        let index = |ids: &Ids| Index::from_ids(ids.clone(), self.device());
        Subgraph {
            graph: self.sibling(selection.topology().clone()),
            nodes: index(selection.nodes(End::Source)),
            targets: index(selection.nodes(End::Target)),
            edges: index(selection.edges()),
        }
    }
}
