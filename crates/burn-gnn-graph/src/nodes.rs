use std::fmt;

use crate::{GraphError, ids::check_count};

/// The node sets of a graph, which make it homogeneous, bipartite or a block. A plain number converts to
/// [`Nodes::Square`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nodes {
    /// A homogeneous graph with this many nodes. The sources and the targets are the same nodes, so the adjacency
    /// matrix is square.
    Square(usize),
    /// A bipartite graph, which has two separate node sets: source `i` and target `i` are different nodes.
    Bipartite {
        /// The number of source nodes.
        sources: usize,
        /// The number of target nodes.
        targets: usize,
    },
    /// One layer's part of a sampled neighbourhood, like a block in DGL. The targets are the first `targets` of the
    /// source nodes.
    Block {
        /// The number of source nodes, which include the targets.
        sources: usize,
        /// The number of target nodes.
        targets: usize,
    },
}

/// One of the two endpoints of a directed edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    /// The node that sends the message.
    Source,
    /// The node that receives the message.
    Target,
}

impl End {
    /// The opposite endpoint.
    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Target,
            Self::Target => Self::Source,
        }
    }
}

impl Nodes {
    /// The number of source nodes or of target nodes.
    #[inline]
    pub fn count(self, end: End) -> usize {
        match (self, end) {
            (Self::Square(count), _) => count,
            (Self::Bipartite { sources, .. } | Self::Block { sources, .. }, End::Source) => sources,
            (Self::Bipartite { targets, .. } | Self::Block { targets, .. }, End::Target) => targets,
        }
    }

    /// Whether the sources and the targets are separate node sets, so that `i -> i` is not a self-loop.
    pub fn is_bipartite(self) -> bool {
        matches!(self, Self::Bipartite { .. })
    }

    pub(crate) fn checked(self) -> Result<Self, GraphError> {
        check_count("nodes", self.count(End::Source) as u128)?;
        check_count("nodes", self.count(End::Target) as u128)?;
        match self {
            Self::Block { sources, targets } if targets > sources => {
                Err(self.unsupported("a block", "at least as many sources as targets"))
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn require_square(self, operation: &'static str) -> Result<usize, GraphError> {
        match self {
            Self::Square(count) => Ok(count),
            _ => Err(self.unsupported(operation, "a graph on one set of nodes (a homogeneous graph)")),
        }
    }

    pub(crate) fn require_shared_ids(self, operation: &'static str) -> Result<(), GraphError> {
        if self.is_bipartite() {
            return Err(self.unsupported(operation, "a homogeneous graph or a block"));
        }
        Ok(())
    }

    pub(crate) fn unsupported(self, operation: &'static str, needs: &'static str) -> GraphError {
        GraphError::Unsupported { operation, needs, nodes: self }
    }
}

impl From<usize> for Nodes {
    fn from(count: usize) -> Self {
        Self::Square(count)
    }
}

impl fmt::Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Square(count) => write!(f, "a graph of {count} nodes"),
            Self::Bipartite { sources, targets } => {
                write!(f, "a bipartite graph of {sources} sources and {targets} targets")
            }
            Self::Block { sources, targets } => {
                write!(f, "a block of {sources} sources and {targets} targets")
            }
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Target => "target",
        })
    }
}
