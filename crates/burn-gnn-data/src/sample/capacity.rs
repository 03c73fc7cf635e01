//! The largest mini-batch that a memory limit leaves room for.

use super::Sample;

/// The most nodes and edges that a mini-batch may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    /// The most nodes.
    pub nodes: usize,
    /// The most edges.
    pub edges: usize,
    /// Whether a sampler may lower its fan-outs to stay within the capacity.
    pub lowers_fanouts: bool,
}

impl Capacity {
    /// A capacity that holds every mini-batch.
    pub const UNLIMITED: Self = Self { nodes: usize::MAX, edges: usize::MAX, lowers_fanouts: false };

    /// Whether the mini-batch is within the capacity.
    pub fn holds(&self, sample: &Sample) -> bool {
        sample.graph().num_nodes() <= self.nodes && sample.graph().num_edges() <= self.edges
    }
}
