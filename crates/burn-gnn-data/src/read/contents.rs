use crate::{GraphData, GraphDataset, LinkDataset, NodeDataset, Split};

/// The graph or data set that a reader found in a file or folder.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "one is made per read")]
pub enum Contents {
    /// A graph without labels or links to predict.
    Graph(GraphData),
    /// A data set for node classification or regression: a graph with labelled nodes.
    Nodes(NodeDataset),
    /// A data set for link prediction: a graph with links to predict.
    Links(LinkDataset),
    /// A data set of many graphs, for graph classification or regression.
    Graphs(GraphDataset),
}

impl Contents {
    /// Returns the graph. For link prediction this is the training graph, and for a data set of many graphs it is their
    /// disjoint union.
    pub fn graph(&self) -> &GraphData {
        match self {
            Self::Graph(graph) => graph,
            Self::Nodes(dataset) => dataset.graph(),
            Self::Links(dataset) => dataset.graph(Split::Train),
            Self::Graphs(dataset) => dataset.joined(),
        }
    }
}
