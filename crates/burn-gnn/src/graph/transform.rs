//! New graphs from old, each with the indices that carry tensors across.

use super::{End, Graph, GraphError, Id, Ids, Index, Selection, Topology};

/// A part of a graph with its nodes numbered afresh.
///
/// [`gather`](crate::ops::gather) by these indices cuts node and edge tensors down to match.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Subgraph {
    /// The part.
    pub graph: Graph,
    /// The original id of each node; in a bipartite part, of each source.
    pub nodes: Index,
    /// The original id of each target. In a square part this equals `nodes`.
    pub targets: Index,
    /// The original position of each edge.
    pub edges: Index,
}

impl Graph {
    /// Appends a self-loop, in node order, to each target that has none.
    ///
    /// Layers that need self-loops add their own, without a new graph.
    pub fn add_self_loops(&self) -> Result<Self, GraphError> {
        Ok(self.sibling(self.topology().add_self_loops()?))
    }

    /// Drops the self-loops. Gather edge tensors by the index.
    pub fn remove_self_loops(&self) -> (Self, Index) {
        self.with_index(self.topology().remove_self_loops())
    }

    /// Keeps every node and only these edges, in this order. Gather edge tensors by the index.
    pub fn select_edges(&self, edges: impl IntoIterator<Item: Id>) -> Result<(Self, Index), GraphError> {
        Ok(self.with_index(self.topology().select_edges(edges)?))
    }

    /// Turns every edge around. A block becomes bipartite.
    #[must_use]
    pub fn reverse(&self) -> Self {
        self.sibling(self.topology().reverse())
    }

    /// Appends the reverse of each edge that has none, so that any two nodes have as many edges
    /// one way as the other. Gather edge tensors by the index.
    pub fn symmetrize(&self) -> Result<(Self, Index), GraphError> {
        Ok(self.with_index(self.topology().symmetrize()?))
    }

    /// Keeps the first of each set of equal edges. Scatter edge tensors by the index.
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

    /// Records each source's in-degree, without self-loops, in the graph that this was sampled
    /// from. Layers that normalise by degree then use these; with edge weights, give their sums.
    pub fn with_parent_degrees(&self, degrees: &[f32]) -> Result<Self, GraphError> {
        Ok(self.sibling(self.topology().with_parent_degrees(degrees)?))
    }

    /// These nodes, in this order, and the edges among them.
    pub fn subgraph(&self, nodes: impl IntoIterator<Item: Id>) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().subgraph(nodes)?))
    }

    /// These sources and targets, in this order, and the edges between them, as a bipartite graph.
    pub fn bipartite_subgraph(
        &self,
        sources: impl IntoIterator<Item: Id>,
        targets: impl IntoIterator<Item: Id>,
    ) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().bipartite_subgraph(sources, targets)?))
    }

    /// These edges, in this order, and the nodes that they touch. A block becomes bipartite.
    pub fn edge_subgraph(&self, edges: impl IntoIterator<Item: Id>) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().edge_subgraph(edges)?))
    }

    /// The seeds, then by distance every node whose messages reach one within `hops` edges, and
    /// the edges among them. Call it on the [`reverse`](Self::reverse) to follow edges forwards.
    pub fn k_hop_subgraph(&self, seeds: impl IntoIterator<Item: Id>, hops: usize) -> Result<Subgraph, GraphError> {
        Ok(self.part(self.topology().k_hop_subgraph(seeds, hops)?))
    }

    /// The graphs of a batch, which may have been transformed since. Nodes and edges keep their
    /// order within each.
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
