//! A graph indexed for neighbour sampling, and the edges that one mini-batch must not use.

use std::{fmt, sync::OnceLock};

use foldhash::HashSet;

use super::{Neighbors, lanes::Lane};
use crate::{DataError, GraphData, graph::Triple};

/// A graph, indexed for one way of sampling.
pub(super) struct NeighborIndex {
    pub graph: GraphData,
    pub config: Neighbors,
    pub lanes: Vec<Lane>,
    /// For each edge set.
    pub totals: Vec<Totals>,
    /// Whether the graph has only the edges into some nodes of a larger one.
    pub is_excerpt: bool,
}

/// What all batches share of one edge set's degrees. Each list is built for the first layer that asks.
#[derive(Default)]
pub(super) struct Totals {
    /// For each lane of the set, the positions of its self-loops, in order.
    pub loops: OnceLock<Vec<Vec<usize>>>,
    /// For each lane of the set, the weight into each row from other nodes. Under a time bound, up to each position.
    pub weights: OnceLock<Vec<Vec<f64>>>,
    pub edge_times: OnceLock<Option<Vec<f64>>>,
    /// Unweighted and weighted.
    pub largest_outgoing: [OnceLock<f64>; 2],
}

impl NeighborIndex {
    pub fn new(graph: &GraphData, config: &Neighbors) -> Result<Self, DataError> {
        Ok(Self {
            lanes: Lane::all(graph, config)?,
            totals: graph.edges.iter().map(|_| Totals::default()).collect(),
            graph: graph.clone(),
            config: config.clone(),
            is_excerpt: false,
        })
    }

    /// The most edges that the first hop can draw into a node.
    pub fn first_hop_edges(&self, set: usize, node: u32) -> usize {
        let into = self.lanes.iter().filter(|lane| self.graph.ends[lane.set][1] == set);
        into.map(|lane| lane.rows().row(node as usize).len().min(lane.fanouts[0])).sum()
    }
}

impl fmt::Debug for NeighborIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

/// Edges that must not carry messages in one batch.
#[derive(Default)]
pub(super) struct Excluded {
    keys: HashSet<Triple>,
    /// By node set and number. Only edges into these need a look.
    ends: HashSet<(usize, u32)>,
}

impl Excluded {
    pub fn new(graph: &GraphData, links: &[Triple]) -> Self {
        let ends = |&(relation, source, target): &Triple| {
            graph.relation_ends(relation as usize).into_iter().zip([source, target])
        };
        Self {
            keys: links.iter().map(|&link| graph.link_key(link)).collect(),
            ends: links.iter().flat_map(ends).collect(),
        }
    }

    /// Whether any of them leads into this node.
    pub fn touches(&self, node_set: usize, node: u32) -> bool {
        self.ends.contains(&(node_set, node))
    }

    pub fn contains(&self, graph: &GraphData, edge: Triple) -> bool {
        !self.keys.is_empty() && self.keys.contains(&graph.link_key(edge))
    }
}
