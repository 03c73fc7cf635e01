//! The mini-batch that a sampler returns.

use std::sync::Arc;

use burn_gnn_graph::{Bundle, Ids};

use super::{
    Seeds,
    sampled_graph::{Block, SampledGraph},
};
use crate::{EdgeSet, GraphData};

/// One mini-batch on the host: the graph that a model runs on, and the seeds that are scored.
#[derive(Debug, Clone)]
pub struct Sample {
    pub(super) graph: Arc<SampledGraph>,
    /// The seed nodes, links or graphs.
    pub seeds: Seeds,
}

impl Sample {
    /// The mini-batch's nodes and edges with their fields. It has the same node types and relations as the original
    /// graph.
    pub fn graph(&self) -> &GraphData {
        &self.graph.graph
    }

    /// For each node set, the index of each of the mini-batch's nodes in the original graph.
    pub fn node_ids(&self) -> &[Ids] {
        &self.graph.node_ids
    }

    /// For each edge set, the index of each of the mini-batch's edges in the original graph.
    pub fn edge_ids(&self) -> &[Ids] {
        &self.graph.edge_ids
    }

    /// One block for each layer, starting with the first layer. The slice is empty unless the sampler was configured
    /// [with blocks](crate::Neighbors::with_blocks).
    pub fn blocks(&self) -> &[Block] {
        &self.graph.blocks
    }

    /// Whether the mini-batch's graph is the whole graph, which the sampler's later mini-batches share.
    pub fn is_whole(&self) -> bool {
        self.graph.is_whole
    }

    /// The cap on all fan-outs that kept the mini-batch within its [budget](crate::Neighbors::with_budget), or `None`
    /// if no cap was needed.
    pub fn fanout_limit(&self) -> Option<usize> {
        self.graph.fanout_limit
    }

    /// The age of each node of a node set: the time of the seed that it was reached from, minus its own time.
    ///
    /// Returns `None` unless the nodes have times and the sampling has a time bound.
    pub fn node_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (own, seeds) = (self.graph.graph.nodes[set].fields.times()?, &self.graph.seed_times.as_ref()?[set]);
        Some(seeds.iter().zip(own).map(|(seed, own)| seed - own).collect())
    }

    /// The age of each edge of an edge set: the time of the seed that it was reached from, minus its own time.
    ///
    /// Returns `None` unless the edges have times and the sampling has a time bound.
    pub fn edge_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (edges, seeds) =
            (&self.graph.graph.edges[set], &self.graph.seed_times.as_ref()?[self.graph.graph.ends[set][1]]);
        let timed = edges.topology.edges().zip(edges.fields.times()?);
        Some(timed.map(|((_, target), own)| seeds[target as usize] - own).collect())
    }

    /// Sorts the edges that a model will use, so that the training thread does not have to.
    ///
    /// For a GPU, this also packs the edges into a few buffers. The edges of the whole graph are not packed, because
    /// they are uploaded only once.
    pub fn prepare(&self, is_for_gpu: bool) {
        for set in self.used_edges() {
            set.topology.prepare();
            if is_for_gpu && !self.is_whole() {
                set.topology.pack(Bundle::Structure);
                if set.fields().iter().next().is_some() {
                    set.topology.pack(Bundle::EdgeOrder);
                }
            }
        }
    }

    /// Whether two mini-batches share one graph in memory, as all [whole-graph](Self::is_whole) ones of a sampler do.
    pub fn shares_graph_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }

    fn used_edges(&self) -> impl Iterator<Item = &EdgeSet> {
        let whole = self.graph.blocks.is_empty().then_some(&self.graph.graph.edges);
        let sets = self.graph.blocks.iter().map(|block| &block.edges).chain(whole);
        sets.flatten()
    }
}
