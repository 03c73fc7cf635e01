use crate::{GraphData, GraphDataset, LinkDataset, NodeDataset, Split};

/// What a file or folder turned out to hold.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "one is made per read")]
pub enum Contents {
    /// A graph with nothing marked to be predicted.
    Graph(GraphData),
    /// A graph with labelled nodes.
    Nodes(NodeDataset),
    /// A graph with links to predict.
    Links(LinkDataset),
    /// Many graphs.
    Graphs(GraphDataset),
}

impl Contents {
    /// The graph: that of the training split for links, and all joined into one for many.
    pub fn graph(&self) -> &GraphData {
        match self {
            Self::Graph(graph) => graph,
            Self::Nodes(dataset) => dataset.graph(),
            Self::Links(dataset) => dataset.graph(Split::Train),
            Self::Graphs(dataset) => dataset.joined(),
        }
    }
}
