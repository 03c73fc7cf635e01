//! A graph indexed for neighbour sampling, and the edges that one mini-batch must not use.

use std::{fmt, sync::OnceLock};

use foldhash::HashSet;

use super::{Neighbors, lanes::Lane};
use crate::{DataError, GraphData, graph::Triple};

/// A graph, indexed for one `Neighbors` configuration.
pub(super) struct NeighborIndex {
    pub graph: GraphData,
    pub config: Neighbors,
    pub lanes: Vec<Lane>,
    /// The cached degree data of each edge set.
    pub totals: Vec<Totals>,
    /// Whether the graph is an excerpt of a larger one, with only the edges into some of its nodes.
    pub is_excerpt: bool,
}

/// The degree data of one edge set that all mini-batches share. Each list is built when a layer first needs it.
#[derive(Default)]
pub(super) struct Totals {
    /// For each lane of the set, the positions of its self-loops, in order.
    pub loops: OnceLock<Vec<Vec<usize>>>,
    /// For each lane of the set, the total weight of each row's edges, excluding self-loops. Under a time bound, it
    /// holds the running sum at each position instead.
    pub weights: OnceLock<Vec<Vec<f64>>>,
    pub edge_times: OnceLock<Option<Vec<f64>>>,
    /// The largest out-degree, unweighted and weighted.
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

    /// The maximum number of edges that the first hop can sample for a node.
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

/// Edges that are excluded from message passing in one mini-batch.
#[derive(Default)]
pub(super) struct Excluded {
    keys: HashSet<Triple>,
    /// The endpoints of the excluded edges, as `(node set, node)`. Only edges into these nodes need to be checked.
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

    /// Whether an excluded edge may lead into this node.
    pub fn touches(&self, node_set: usize, node: u32) -> bool {
        self.ends.contains(&(node_set, node))
    }

    pub fn contains(&self, graph: &GraphData, edge: Triple) -> bool {
        !self.keys.is_empty() && self.keys.contains(&graph.link_key(edge))
    }
}
