//! What a sampler gives.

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
    /// The nodes and edges with their fields, in the same sets as the original's.
    pub fn graph(&self) -> &GraphData {
        &self.graph.graph
    }

    /// For each node set, each node's number in the original.
    pub fn node_ids(&self) -> &[Ids] {
        &self.graph.node_ids
    }

    /// For each edge set, each edge's position in the original.
    pub fn edge_ids(&self) -> &[Ids] {
        &self.graph.edge_ids
    }

    /// One block per layer, the first layer's first, if blocks were asked for.
    pub fn blocks(&self) -> &[Block] {
        &self.graph.blocks
    }

    /// Whether this is the original, which later batches will share.
    pub fn is_whole(&self) -> bool {
        self.graph.is_whole
    }

    /// The limit on fan-outs that held it to its [budget](Neighbors::with_budget), if it needed one.
    pub fn fanout_limit(&self) -> Option<usize> {
        self.graph.fanout_limit
    }

    /// How long before its seed each node of a set came to be, if they have times and those bound the sampling.
    pub fn node_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (own, seeds) = (self.graph.graph.nodes[set].fields.times()?, &self.graph.seed_times.as_ref()?[set]);
        Some(seeds.iter().zip(own).map(|(seed, own)| seed - own).collect())
    }

    /// The same for the edges of a set.
    pub fn edge_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (edges, seeds) =
            (&self.graph.graph.edges[set], &self.graph.seed_times.as_ref()?[self.graph.graph.ends[set][1]]);
        let timed = edges.topology.edges().zip(edges.fields.times()?);
        Some(timed.map(|((_, target), own)| seeds[target as usize] - own).collect())
    }

    /// Sorts the edges that a model will use, so that the training thread need not. For a GPU it also packs them into
    /// a few buffers, unless they are the whole graph's, which are uploaded only once.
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

    /// Whether the two have the very same graph, as all mini-batches of a sampler without neighbour sampling do.
    pub fn shares_graph_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }

    fn used_edges(&self) -> impl Iterator<Item = &EdgeSet> {
        let whole = self.graph.blocks.is_empty().then_some(&self.graph.graph.edges);
        let sets = self.graph.blocks.iter().map(|block| &block.edges).chain(whole);
        sets.flatten()
    }
}
