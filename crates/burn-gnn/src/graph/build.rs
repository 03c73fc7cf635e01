//! The constructors of [`Graph`].

use burn::tensor::{Device, Int, Tensor};

use super::{Graph, GraphError, Id, Nodes, Topology};

/// Copies an integer tensor to the host and evaluates `$body` on its values: as `u64` if the tensor is unsigned, and
/// otherwise as `i64`.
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
    /// Creates a graph from `(source, target)` pairs. Duplicate edges and self-loops are kept.
    ///
    /// `nodes` is the number of nodes, or a [`Nodes`] for a bipartite graph or a block. It is never inferred from the
    /// edges, because that would lose isolated nodes. A node id that is out of range returns an error.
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

    /// Creates a graph from lists in COO format: edge `i` runs from `sources[i]` to `targets[i]`.
    pub fn from_lists<I: Id>(
        nodes: impl Into<Nodes>,
        sources: &[I],
        targets: &[I],
        device: &Device,
    ) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::from_lists(nodes, sources, targets)?, device))
    }

    /// Creates a graph from arrays in CSR format: source `i` has an edge to each node in
    /// `targets[offsets[i]..offsets[i + 1]]`.
    pub fn from_csr(
        nodes: impl Into<Nodes>,
        offsets: &[impl Id],
        targets: &[impl Id],
        device: &Device,
    ) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::from_csr(nodes, offsets, targets)?, device))
    }

    /// Creates a graph from a `[2, edges]` tensor with the sources in row 0, like PyTorch Geometric's `edge_index`. The
    /// graph is on the tensor's device.
    pub fn from_tensor(nodes: impl Into<Nodes>, edge_index: Tensor<2, Int>) -> Result<Self, GraphError> {
        let ([rows, edges], device) = (edge_index.dims(), edge_index.device());
        if rows != 2 {
            let expected = "[2, edges], with the sources in row 0; transpose a list of pairs".into();
            return Err(GraphError::Shape { what: "the edge index", actual: vec![rows, edges], expected });
        }
        with_ids!(edge_index, |ids| Self::from_lists(nodes, &ids[..edges], &ids[edges..], &device))
    }

    /// Creates the complete graph, which has an edge from every source to every target. Edges are ordered by source.
    ///
    /// `self_loops` sets whether each node has an edge to itself. It has no effect on a bipartite graph, which has no
    /// self-loops.
    pub fn complete(nodes: impl Into<Nodes>, self_loops: bool, device: &Device) -> Result<Self, GraphError> {
        Ok(Self::new(Topology::complete(nodes, self_loops)?, device))
    }

    /// Builds the disjoint union of several graphs, on the device of the first. Each graph's node ids are offset by the
    /// number of nodes before it. Concatenate the graphs' node and edge tensors with `Tensor::cat`.
    ///
    /// The graphs must be all homogeneous or all bipartite. Each of them caches its sorted edges, so a later batch does
    /// not sort them again.
    pub fn batch<'a>(graphs: impl IntoIterator<Item = &'a Self>) -> Result<Self, GraphError> {
        let mut graphs = graphs.into_iter().peekable();
        let device = graphs.peek().ok_or(GraphError::EmptyBatch)?.device().clone();
        Ok(Self::new(Topology::batch(graphs.map(Self::topology))?, &device))
    }
}
