//! The constructors of [`Graph`].

use burn::tensor::{Device, Int, Tensor};

use super::{Graph, GraphError, Id, Nodes, Topology};

/// Reads an integer tensor as `u64` or `i64`, whichever holds all its values, for `$body`.
macro_rules! with_ids {
    ($tensor:expr, |$ids:ident| $body:expr) => {{
        let unreadable = |error: burn::tensor::TensorReadError| GraphError::Unreadable(error.to_string());
        if $tensor.dtype().is_uint() {
            let $ids = $tensor.try_into_vec_as::<u64>().map_err(unreadable)?;
            $body
        } else {
            let $ids = $tensor.try_into_vec_as::<i64>().map_err(unreadable)?;
            $body
        }
    }};
}
pub(super) use with_ids;

impl Graph {
    /// A graph from `(source, target)` pairs. Duplicates and self-loops are kept.
    ///
    /// `nodes` is the number of nodes, or a [`Nodes`] for two node sets. It is never guessed from
    /// the edges, which would lose isolated nodes.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex();
    /// let nodes = Nodes::Bipartite { sources: 2, targets: 3 };
    /// let purchases = Graph::from_edges(nodes, [(0, 1), (1, 2)], &device)?;
    /// assert_eq!(purchases.num_targets(), 3);
    ///
    /// let error = Graph::from_edges(3, [(0, 1), (0, 3)], &device).unwrap_err();
    /// assert_eq!(error.to_string(), "edge 1 has target 3, but target ids must be in 0..3");
    /// # Ok::<(), GraphError>(())
    /// ```
    pub fn from_edges<I: Id>(
        nodes: impl Into<Nodes>,
        edges: impl IntoIterator<Item = (I, I)>,
        device: &Device,
    ) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::from_edges(nodes, edges)?, device))
    }

    /// A graph whose edge `i` runs from `sources[i]` to `targets[i]`.
    pub fn from_lists<I: Id>(
        nodes: impl Into<Nodes>,
        sources: &[I],
        targets: &[I],
        device: &Device,
    ) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::from_lists(nodes, sources, targets)?, device))
    }

    /// A graph in which source `i` sends to `targets[offsets[i]..offsets[i + 1]]`.
    pub fn from_csr(
        nodes: impl Into<Nodes>,
        offsets: &[impl Id],
        targets: &[impl Id],
        device: &Device,
    ) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::from_csr(nodes, offsets, targets)?, device))
    }

    /// A graph from a `[2, edges]` tensor, on its device. Row 0 holds the sources.
    pub fn from_tensor(nodes: impl Into<Nodes>, edge_index: Tensor<2, Int>) -> Result<Self, GraphError> {
        let ([rows, edges], device) = (edge_index.dims(), edge_index.device());
        if rows != 2 {
            let expected = "[2, edges], with the sources in row 0; transpose a list of pairs".into();
            return Err(GraphError::Shape { what: "the edge index", actual: vec![rows, edges], expected });
        }
        with_ids!(edge_index, |ids| Self::from_lists(nodes, &ids[..edges], &ids[edges..], &device))
    }

    /// Every edge from a source to a target, ordered by source.
    ///
    /// `self_loops` says whether a node sends to itself. A bipartite graph has none either way.
    pub fn complete(nodes: impl Into<Nodes>, self_loops: bool, device: &Device) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::complete(nodes, self_loops)?, device))
    }

    /// Joins graphs into one, on the device of the first, shifting each one's node ids past those
    /// before it. Join their node and edge tensors with `Tensor::cat`.
    ///
    /// The graphs are all square or all bipartite. Each keeps its sorted edges for the next batch.
    pub fn batch<'a>(graphs: impl IntoIterator<Item = &'a Self>) -> Result<Self, GraphError> {
        let mut graphs = graphs.into_iter().peekable();
        let device = graphs.peek().ok_or(GraphError::EmptyBatch)?.device().clone();
        Ok(Self::new(Topology::batch(graphs.map(Self::topology))?, &device))
    }
}
