//! The items that a mini-batch is scored on.

use crate::{Fields, Labels, graph::Triple};

/// The seed nodes, links or graphs of a mini-batch.
#[derive(Debug, Clone)]
pub struct Seeds {
    /// Their numbers in the data set: of nodes, of a split's links, or of graphs.
    pub ids: Vec<u32>,
    /// A row for each seed.
    pub labels: Option<Labels>,
    /// A row for each seed.
    pub fields: Fields,
    pub(super) kind: SeedKind,
}

#[derive(Debug, Clone)]
pub(super) enum SeedKind {
    Nodes { node_set: usize, rows: Vec<u32> },
    Links(Vec<Pair>),
    Graphs,
}

impl Seeds {
    /// The position of the seed nodes' type among the graph's node sets, or `None` for links and graphs.
    pub fn node_set(&self) -> Option<usize> {
        match self.kind {
            SeedKind::Nodes { node_set, .. } => Some(node_set),
            SeedKind::Links(_) | SeedKind::Graphs => None,
        }
    }

    /// Each seed node's row in the mini-batch. A repeated seed repeats its row. Links and graphs have none.
    pub fn node_rows(&self) -> &[u32] {
        match &self.kind {
            SeedKind::Nodes { rows, .. } => rows,
            SeedKind::Links(_) | SeedKind::Graphs => &[],
        }
    }

    /// The seed links and then their negatives, link by link, or `None` for nodes and graphs.
    pub fn pairs(&self) -> Option<&[Pair]> {
        match &self.kind {
            SeedKind::Links(pairs) => Some(pairs),
            SeedKind::Nodes { .. } | SeedKind::Graphs => None,
        }
    }
}

/// A pair of nodes to score: a seed link, or one of its negatives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pair {
    /// The number of its relation.
    pub relation: u32,
    /// The source's row in the mini-batch, within its node set.
    pub source: u32,
    /// The target's row in the mini-batch, within its node set.
    pub target: u32,
    /// The position among the seeds of the link that it is, or that it is a negative of.
    pub link: u32,
}

impl Pair {
    pub(super) fn new((relation, source, target): Triple, link: u32) -> Self {
        Self { relation, source, target, link }
    }

    pub(super) fn triple(&self) -> Triple {
        (self.relation, self.source, self.target)
    }
}
