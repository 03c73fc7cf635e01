//! The graph of a mini-batch, and its mapping to the original graph.

use std::sync::Arc;

use burn_gnn_graph::{Ids, Topology};

use crate::{DataError, EdgeSet, GraphData, graph::nodes_between};

/// A subgraph or a whole graph, with the original indices of its nodes and edges.
#[derive(Debug, Clone)]
pub(super) struct SampledGraph {
    pub graph: GraphData,
    pub node_ids: Vec<Ids>,
    pub edge_ids: Vec<Ids>,
    pub blocks: Vec<Block>,
    pub is_whole: bool,
    pub fanout_limit: Option<usize>,
    /// Under a time bound, for each node set, the time of the seed that each row was reached from.
    pub seed_times: Option<Vec<Arc<[f64]>>>,
}

impl SampledGraph {
    /// The whole graph.
    pub fn whole(graph: GraphData) -> Self {
        let all = |count: usize| Ids::new(count, 0..count).expect("a graph's counts were checked");
        Self {
            node_ids: graph.nodes.iter().map(|set| all(set.count())).collect(),
            edge_ids: graph.edges.iter().map(|set| all(set.topology.num_edges())).collect(),
            graph,
            blocks: Vec::new(),
            is_whole: true,
            fanout_limit: None,
            seed_times: None,
        }
    }

    /// The whole graph without the nodes whose own time is `end` or later. Those nodes have no edges before `end`, but
    /// would still affect the statistics of batch normalisation.
    pub fn until(graph: &GraphData, end: Option<f64>) -> Result<Self, DataError> {
        let is_kept = |set: usize, node: u32| end.is_none_or(|end| graph.node_time(set, node) < end);
        let has_later = |set: &crate::NodeSet| {
            let times = set.fields.times().unwrap_or_default();
            end.is_some_and(|end| times.iter().any(|&time| time >= end))
        };
        if !graph.nodes.iter().any(has_later) {
            return Ok(Self::whole(graph.clone()));
        }
        let (mut nodes, mut node_ids) = (Vec::new(), Vec::new());
        for (at, set) in graph.nodes.iter().enumerate() {
            let kept = (0..set.count() as u32).filter(|&node| is_kept(at, node));
            let ids = Ids::new(set.count(), kept)?;
            nodes.push(set.select(ids.as_slice()));
            node_ids.push(ids);
        }
        let row = |set: usize, node: u32| node_ids[set].as_slice().binary_search(&node).ok();
        let (mut edges, mut edge_ids) = (Vec::new(), Vec::new());
        for (set, &ends @ [from, to]) in graph.edges.iter().zip(&graph.ends) {
            let (kept, pairs): (Vec<u32>, Vec<_>) = (0..)
                .zip(set.topology.edges())
                .filter_map(|(edge, (source, target))| Some((edge, (row(from, source)?, row(to, target)?))))
                .unzip();
            let between = nodes_between(ends, |set| nodes[set].count());
            edges.push(set.derive(Topology::from_edges(between, pairs)?, &kept));
            edge_ids.push(Ids::new(set.topology.num_edges(), kept)?);
        }
        Ok(Self { is_whole: true, ..Self::part(graph.with_sets(nodes, edges), node_ids, edge_ids) })
    }

    /// The row of an original node in a graph that [`until`](Self::until) returned.
    pub fn row_of(&self, set: usize, node: u32) -> Result<u32, DataError> {
        let ids = &self.node_ids[set];
        if ids.as_slice().len() == ids.bound() {
            return Ok(node);
        }
        let row = ids.as_slice().binary_search(&node).map(|row| row as u32);
        row.map_err(|_| {
            DataError::Invalid(format!(
                "node {node} appears after the end of this split; use the sampler of a later split"
            ))
        })
    }

    pub fn part(graph: GraphData, node_ids: Vec<Ids>, edge_ids: Vec<Ids>) -> Self {
        Self { graph, node_ids, edge_ids, blocks: Vec::new(), is_whole: false, fanout_limit: None, seed_times: None }
    }
}

/// The part of a sampled subgraph that one layer needs, like a block in DGL. Its nodes and edges are prefixes of the
/// subgraph's nodes and edges.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Block {
    /// For each node set, the number of source nodes, which are the layer's input rows.
    pub sources: Vec<usize>,
    /// For each node set, the number of target nodes, which are the layer's output rows.
    pub targets: Vec<usize>,
    /// For each edge set, the edges into the target nodes.
    pub edges: Vec<EdgeSet>,
}
