//! Graph construction that also gathers edge values, so that gradients flow back to the original tensors.

use burn::tensor::Tensor;

use super::gather;
use crate::{
    graph::{Edges, End, Graph, GraphError, Index, Nodes},
    shape::reshaped,
};

impl Graph {
    /// Creates a graph from a dense `[sources, targets]` adjacency matrix, with an edge for each non-zero entry in
    /// row-major order.
    ///
    /// It also returns those entries as `[edges]` weights, whose gradient flows back to the matrix.
    pub fn from_dense(nodes: impl Into<Nodes>, adjacency: Tensor<2>) -> Result<(Self, Tensor<1>), GraphError> {
        let (nodes, device) = (nodes.into(), adjacency.device());
        let [sources, targets] = [End::Source, End::Target].map(|end| nodes.count(end));
        if adjacency.dims() != [sources, targets] {
            let (actual, expected) = (adjacency.dims().to_vec(), format!("[{sources}, {targets}]"));
            return Err(GraphError::Shape { what: "the adjacency matrix", actual, expected });
        }
        let data = adjacency
            .clone()
            .try_into_data()
            .map_err(|error| GraphError::Unreadable(error.to_string()))?;
        let nonzero = data.iter::<f64>().enumerate().filter(|&(_, weight)| weight != 0.0);
        let entries = Index::new(sources * targets, nonzero.map(|(entry, _)| entry), &device)?;
        let edges = entries
            .as_slice()
            .iter()
            .map(|&entry| (entry as usize / targets, entry as usize % targets));
        let weights = gather(reshaped(adjacency, [sources * targets]), &entries);
        Ok((Self::from_edges(nodes, edges, &device)?, weights))
    }
}

impl Edges {
    /// Selects the weights, relations and features of the edges `kept`, and attaches them to `graph`, which must have
    /// exactly those edges.
    pub(crate) fn carried_to(&self, graph: &Graph, kept: &Index) -> Self {
        let mut edges = Self::from(graph);
        if let Some(weights) = self.weights() {
            edges = edges.weighted(gather(weights, kept)).with_weights_of_data(self.has_weights_of_data());
        }
        if let Some(relations) = self.relations() {
            let ids = relations.ids().pick(kept.as_slice());
            edges = edges.with_relations(&Index::from_ids(ids, graph.device()));
        }
        if let Some(features) = self.features() {
            edges = edges.with_features(gather(features, kept));
        }
        edges
    }
}
