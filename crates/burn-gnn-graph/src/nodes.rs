use std::fmt;

use crate::{GraphError, ids::check_count};

/// The node sets that a graph's edges run between. A plain number means [`Nodes::Square`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nodes {
    /// One set of this many nodes.
    Square(usize),
    /// Two unrelated sets: source `i` and target `i` are different nodes.
    Bipartite {
        /// The number of nodes that send.
        sources: usize,
        /// The number of nodes that receive.
        targets: usize,
    },
    /// A sampled block: the targets are the first `targets` of the sources.
    Block {
        /// The number of nodes, targets included.
        sources: usize,
        /// The number of nodes that receive.
        targets: usize,
    },
}

/// One end of an edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    /// Where messages come from.
    Source,
    /// Where messages go.
    Target,
}

impl End {
    /// The opposite end.
    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Target,
            Self::Target => Self::Source,
        }
    }
}

impl Nodes {
    /// The number of nodes at one end of the edges.
    pub fn count(self, end: End) -> usize {
        match (self, end) {
            (Self::Square(count), _) => count,
            (Self::Bipartite { sources, .. } | Self::Block { sources, .. }, End::Source) => sources,
            (Self::Bipartite { targets, .. } | Self::Block { targets, .. }, End::Target) => targets,
        }
    }

    /// Whether sources and targets are unrelated, so that `i -> i` is no self-loop.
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
            _ => Err(self.unsupported(operation, "a graph on one set of nodes")),
        }
    }

    pub(crate) fn require_shared_ids(self, operation: &'static str) -> Result<(), GraphError> {
        if self.is_bipartite() {
            return Err(self.unsupported(operation, "a graph whose targets are also sources"));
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
