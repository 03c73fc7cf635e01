//! Excerpts: the part of a loaded graph, extended with new rows, that sampling can reach from a few seed nodes.
//!
//! An excerpt holds every edge that the sampler would draw from the extended graph. Sampling the excerpt therefore
//! gives the same mini-batch, in a time that does not grow with the loaded graph.

use std::{collections::BTreeSet, sync::Arc};

use burn_gnn_graph::{End, Ids, Topology};
use foldhash::{HashMap, HashSet};

use super::{
    NewRows, ScoringGraph,
    overlay::{Node, Overlay},
};
use crate::{
    DataError, EdgeSet, Fields, Names, NodeSet,
    graph::{NodeIds, nodes_between},
    preprocess::Prepared,
    sample::{Neighbors, index::NeighborIndex, lanes::Lane},
};

impl ScoringGraph {
    /// Builds the excerpt for these seed nodes, each given as a node set and an id. `are_timed` says whether a time
    /// bound applies each seed node's own time.
    pub fn excerpt<'a>(
        &self,
        rows: &NewRows,
        seeds: impl IntoIterator<Item = (usize, &'a str)>,
        are_timed: bool,
    ) -> Result<Self, DataError> {
        let (index, overlay) = (self.index_for_new_rows()?, Overlay::new(self, rows)?);
        let mut reach = Reach::new(index, &overlay);
        let mut by_time = HashMap::<u64, HashSet<(usize, Node)>>::default();
        for (set, id) in seeds {
            let node = overlay.find(set, id).map_or_else(|| self.node(set, id).map(Node::Old), Ok)?;
            let time = overlay.time(set, node).filter(|_| are_timed && index.config.time_bound.is_some());
            by_time.entry(time.unwrap_or(f64::INFINITY).to_bits()).or_default().insert((set, node));
            reach.nodes[set].insert(node);
        }
        for (time, seeds) in by_time {
            reach.walk(seeds, f64::from_bits(time));
        }
        let members = Vec::from_iter(reach.nodes.into_iter().map(Vec::from_iter));
        let nodes = (0..members.len()).map(|set| self.node_set(set, &members[set], &overlay));
        let (nodes, origins) = nodes.collect::<Result<(Vec<_>, Vec<_>), _>>()?;
        let edges = reach.edges.into_iter().enumerate();
        let edges = edges.map(|(set, old)| self.edge_set(set, Vec::from_iter(old), &members, &overlay));
        let graph = self.graph().with_sets(nodes, edges.collect::<Result<_, _>>()?);
        let index = NeighborIndex { is_excerpt: true, ..NeighborIndex::new(&graph, &index.config)? };
        Ok(Self {
            preprocessing: self.preprocessing.clone(),
            present: self.present.max(graph.present()),
            given: vec![None; members.len()],
            prepared: Prepared { graph, numbers: vec![None; members.len()] },
            index: Some(Arc::new(index)),
            origins: Some(origins),
            borrows_times: false,
            warnings: overlay.tally.into_warnings(),
        })
    }

    /// Builds one node set of the excerpt. `members` is sorted, so the loaded graph's nodes come first. Also returns
    /// each member's index in the extended graph.
    fn node_set(&self, set: usize, members: &[Node], overlay: &Overlay) -> Result<(NodeSet, Ids), DataError> {
        let (all, new) = (&self.graph().nodes[set], &overlay.nodes[set]);
        let old = |node: &Node| {
            if let Node::Old(node) = node { Some(*node) } else { None }
        };
        let mut numbers = Vec::from_iter(members.iter().filter_map(old));
        let (of_old, mut bound) = (all.fields.select(&numbers), all.count());
        for id in new.keys() {
            // A node of the training graph keeps its embedding row, even if the loaded graph lacks it.
            numbers.push(self.position(set, id).unwrap_or_else(|| {
                bound += 1;
                bound as u32 - 1
            }));
        }
        let nodes = NodeSet {
            name: all.name.clone(),
            ids: NodeIds::Named(Names::new(members.iter().map(|&node| overlay.id(set, node)))?),
            fields: Fields::stack(&Vec::from_iter([&of_old].into_iter().chain(new.values()))).0,
            trained: all.trained,
        };
        Ok((nodes, Ids::new(bound, numbers)?))
    }

    fn edge_set(
        &self,
        set: usize,
        old: Vec<u32>,
        members: &[Vec<Node>],
        overlay: &Overlay,
    ) -> Result<EdgeSet, DataError> {
        let (all, ends @ [from, to]) = (&self.graph().edges[set], self.graph().ends[set]);
        let [sources, targets] = [End::Source, End::Target].map(|end| all.topology.ends(end).as_slice());
        let of_old = old.iter().map(|&edge| [sources, targets].map(|nodes| Node::Old(nodes[edge as usize])));
        let row = |set: usize, node| members[set].binary_search(&node).expect("an edge's ends were reached");
        let pairs = of_old.chain(overlay.edges[set].iter().map(|edge| edge.0));
        let pairs = pairs.map(|[source, target]| (row(from, source), row(to, target)));
        let topology = Topology::from_edges(nodes_between(ends, |set| members[set].len()), pairs)?;
        let mut fields = all.fields.select(&old);
        if !overlay.edges[set].is_empty() {
            let config = &self.index_for_new_rows()?.config;
            fields = Fields::stack(&[&fields, &overlay.edge_fields(set, config)?]).0;
        }
        Ok(EdgeSet { fields, ..EdgeSet::new(&all.relation, topology) })
    }
}

/// The nodes, and the loaded graph's edges, that go into an excerpt.
struct Reach<'a> {
    index: &'a NeighborIndex,
    nodes: Vec<BTreeSet<Node>>,
    edges: Vec<BTreeSet<u32>>,
    /// The sources of the new edges, by edge set and target.
    senders: HashMap<(usize, Node), Vec<Node>>,
}

impl<'a> Reach<'a> {
    /// Starts with all new nodes and the endpoints of all new edges.
    fn new(index: &'a NeighborIndex, overlay: &Overlay) -> Self {
        let new = |count: usize| (0..count).map(Node::New).collect();
        let mut reach = Self {
            index,
            nodes: overlay.nodes.iter().map(|set| new(set.len())).collect(),
            edges: vec![BTreeSet::new(); overlay.edges.len()],
            senders: HashMap::default(),
        };
        for (set, (edges, &[from, to])) in overlay.edges.iter().zip(&index.graph.ends).enumerate() {
            for &([source, target], _) in edges {
                reach.nodes[from].insert(source);
                reach.nodes[to].insert(target);
                reach.senders.entry((set, target)).or_default().push(source);
            }
        }
        reach
    }

    fn walk(&mut self, mut frontier: HashSet<(usize, Node)>, time: f64) {
        let NeighborIndex { graph, config, lanes, .. } = self.index;
        let (hops, mut expanded) = (config.fanouts.len(), HashSet::default());
        for hop in 0..=hops {
            // Fan-outs may differ between hops, so a node that is reached again may need more edges.
            frontier.retain(|&node| config.is_limited() || expanded.insert(node));
            let mut next = HashSet::default();
            for lane in lanes {
                let [from, to] = graph.ends[lane.set];
                // The extra hop only provides degrees, which no layer uses on edges between two node types.
                if hop == hops && from != to {
                    continue;
                }
                for &(_, node) in frontier.iter().filter(|(set, _)| *set == to) {
                    let mut sources = self.senders.get(&(lane.set, node)).cloned().unwrap_or_default();
                    if let Node::Old(node) = node {
                        sources.extend(self.take(lane, node, time, lane.fanouts[hop.min(hops - 1)]));
                    }
                    self.nodes[from].extend(&sources);
                    next.extend(sources.into_iter().map(|source| (from, source)));
                }
            }
            frontier = next;
        }
    }

    /// Adds the incoming edges of a node that this fan-out could sample, and returns their sources.
    fn take(&mut self, lane: &Lane, node: u32, time: f64, fanout: usize) -> Vec<Node> {
        let (config, rows) = (&self.index.config, lane.rows());
        let visible = lane.visible(rows.row(node as usize), time, config.time_bound);
        let most = if config.replace && fanout > 0 { Neighbors::ALL } else { fanout };
        let positions: Vec<usize> = match lane.ranked(node, visible.clone()) {
            Some(ranked) => ranked.take(most).collect(),
            None => visible.collect(),
        };
        self.edges[lane.set].extend(positions.iter().map(|&at| lane.incoming.edges[at]));
        positions.iter().map(|&at| Node::Old(rows.columns[at])).collect()
    }
}
