//! The items that a mini-batch is scored on.

use crate::{Fields, Labels, graph::Triple};

/// The seed nodes, links or graphs of a mini-batch.
#[derive(Debug, Clone)]
pub struct Seeds {
    /// The index of each seed in the data set: among the nodes of its type, the links of its split, or the graphs.
    pub ids: Vec<u32>,
    /// The labels, with one row for each seed.
    pub labels: Option<Labels>,
    /// The seeds' fields, such as their loss weights, with one row for each seed.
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
    /// The index of the seed nodes' type among the graph's node sets, or `None` if the seeds are links or graphs.
    pub fn node_set(&self) -> Option<usize> {
        match self.kind {
            SeedKind::Nodes { node_set, .. } => Some(node_set),
            SeedKind::Links(_) | SeedKind::Graphs => None,
        }
    }

    /// The row of each seed node in the mini-batch. A seed node that is listed twice has the same row both times. The
    /// slice is empty if the seeds are links or graphs.
    pub fn node_rows(&self) -> &[u32] {
        match &self.kind {
            SeedKind::Nodes { rows, .. } => rows,
            SeedKind::Links(_) | SeedKind::Graphs => &[],
        }
    }

    /// The node pairs to score: first all seed links, and then their negative samples, grouped by link. Returns `None`
    /// if the seeds are nodes or graphs.
    pub fn pairs(&self) -> Option<&[Pair]> {
        match &self.kind {
            SeedKind::Links(pairs) => Some(pairs),
            SeedKind::Nodes { .. } | SeedKind::Graphs => None,
        }
    }
}

/// A pair of nodes to score: a seed link, or one of its negative samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pair {
    /// The index of the pair's relation.
    pub relation: u32,
    /// The source's row in the mini-batch, within its node set.
    pub source: u32,
    /// The target's row in the mini-batch, within its node set.
    pub target: u32,
    /// The position among the seeds of this link or, for a negative sample, of the link that it was sampled for.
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
