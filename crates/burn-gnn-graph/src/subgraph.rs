//! Subgraphs, whose nodes are renumbered from 0.

use crate::{End, GraphError, Id, Ids, Nodes, Topology, topology::Inner};

/// A subgraph, with the ids that its nodes and edges have in the original graph.
#[derive(Debug, Clone)]
pub struct Selection {
    topology: Topology,
    nodes: [Ids; 2],
    edges: Ids,
}

impl Selection {
    /// The subgraph, whose nodes are renumbered from 0.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The original id of each source node or of each target node. The two lists are equal if the subgraph is
    /// homogeneous.
    pub fn nodes(&self, end: End) -> &Ids {
        &self.nodes[end as usize]
    }

    /// The position of each edge in the original graph's edge list.
    pub fn edges(&self) -> &Ids {
        &self.edges
    }
}

/// Gives nodes new ids in the order in which they are first kept.
struct Numbering {
    new_ids: Vec<u32>,
    kept: Vec<u32>,
}

const DROPPED: u32 = u32::MAX;

impl Numbering {
    fn new(count: usize) -> Self {
        Self { new_ids: vec![DROPPED; count], kept: Vec::new() }
    }

    fn of_distinct(count: usize, nodes: impl IntoIterator<Item: Id>) -> Result<Self, GraphError> {
        let mut numbering = Self::new(count);
        for (position, &id) in Ids::new(count, nodes)?.as_slice().iter().enumerate() {
            if numbering.has(id) {
                return Err(GraphError::RepeatedNode { position, id });
            }
            numbering.keep(id);
        }
        Ok(numbering)
    }

    /// The nodes that occur in any of `lists`, in their original order.
    fn of_used(count: usize, lists: &[&Ids]) -> Self {
        let mut used = vec![false; count];
        for &node in lists.iter().flat_map(|list| list.as_slice()) {
            used[node as usize] = true;
        }
        let mut numbering = Self::new(count);
        for node in (0..count as u32).filter(|&node| used[node as usize]) {
            numbering.keep(node);
        }
        numbering
    }

    fn has(&self, node: u32) -> bool {
        self.new_ids[node as usize] != DROPPED
    }

    fn keep(&mut self, node: u32) {
        if !self.has(node) {
            self.new_ids[node as usize] = self.kept.len() as u32;
            self.kept.push(node);
        }
    }
}

impl Topology {
    /// The subgraph induced by `nodes`, which are renumbered in the given order. Returns an error if the graph is not
    /// homogeneous, or if a node is repeated or out of range.
    pub fn subgraph(&self, nodes: impl IntoIterator<Item: Id>) -> Result<Selection, GraphError> {
        let count = self.nodes().require_square("subgraph")?;
        Ok(self.induce_square(&Numbering::of_distinct(count, nodes)?))
    }

    /// The bipartite subgraph induced by `sources` and `targets`, each renumbered in the given order. Returns an error
    /// if a node is repeated or out of range.
    pub fn bipartite_subgraph(
        &self,
        sources: impl IntoIterator<Item: Id>,
        targets: impl IntoIterator<Item: Id>,
    ) -> Result<Selection, GraphError> {
        let sources = Numbering::of_distinct(self.num_sources(), sources)?;
        let targets = Numbering::of_distinct(self.num_targets(), targets)?;
        let edges = self.edges_where(|source, target| sources.has(source) && targets.has(target));
        Ok(self.renumber(bipartite(&sources, &targets), [&sources, &targets], edges))
    }

    /// The subgraph of the edges at these positions, in the given order, and their endpoints. The subgraph of a block
    /// is bipartite.
    pub fn edge_subgraph(&self, edges: impl IntoIterator<Item: Id>) -> Result<Selection, GraphError> {
        let edges = Ids::new(self.num_edges(), edges)?;
        let [sources, targets] = [End::Source, End::Target].map(|end| self.ends(end).pick(edges.as_slice()));
        if let Nodes::Square(count) = self.nodes() {
            let nodes = Numbering::of_used(count, &[&sources, &targets]);
            return Ok(self.renumber(Nodes::Square(nodes.kept.len()), [&nodes; 2], edges));
        }
        let sources = Numbering::of_used(self.num_sources(), &[&sources]);
        let targets = Numbering::of_used(self.num_targets(), &[&targets]);
        Ok(self.renumber(bipartite(&sources, &targets), [&sources, &targets], edges))
    }

    /// The subgraph induced by the seed nodes and by every node that can reach one of them within `hops` edges.
    ///
    /// The seed nodes come first, followed by the other nodes in order of distance. To follow outgoing edges instead of
    /// incoming ones, call this on the [`reverse`](Self::reverse) of the graph.
    pub fn k_hop_subgraph(&self, seeds: impl IntoIterator<Item: Id>, hops: usize) -> Result<Selection, GraphError> {
        let count = self.nodes().require_square("k_hop_subgraph")?;
        let mut nodes = Numbering::of_distinct(count, seeds)?;
        let incoming = self.adjacency(End::Target).view();
        let mut expanded = 0;
        for _ in 0..hops {
            let frontier = expanded..nodes.kept.len();
            if frontier.is_empty() {
                break;
            }
            expanded = frontier.end;
            for position in frontier {
                for &source in &incoming.columns[incoming.row(nodes.kept[position] as usize)] {
                    nodes.keep(source);
                }
            }
        }
        Ok(self.induce_square(&nodes))
    }

    fn induce_square(&self, nodes: &Numbering) -> Selection {
        let edges = self.edges_where(|source, target| nodes.has(source) && nodes.has(target));
        self.renumber(Nodes::Square(nodes.kept.len()), [nodes; 2], edges)
    }

    fn renumber(&self, nodes: Nodes, numberings: [&Numbering; 2], edges: Ids) -> Selection {
        let ends = [End::Source, End::Target];
        let [sources, targets] = ends.map(|end| {
            let (old_ids, new_ids) = (self.ends(end).as_slice(), &numberings[end as usize].new_ids);
            let kept = edges.as_slice().iter();
            kept.map(|&edge| new_ids[old_ids[edge as usize] as usize]).collect()
        });
        let kept = ends.map(|end| Ids::trusted(self.nodes().count(end), numberings[end as usize].kept.clone()));
        // Even in a bipartite subgraph of a homogeneous batch, each edge stays within one member graph.
        let membership = (self.0.membership.as_ref())
            .map(|labels| ends.map(|end| labels[end as usize].pick(kept[end as usize].as_slice())));
        Selection {
            topology: Inner { membership, ..Inner::trusted(nodes, sources, targets) }.finish(),
            nodes: kept,
            edges,
        }
    }
}

fn bipartite(sources: &Numbering, targets: &Numbering) -> Nodes {
    Nodes::Bipartite { sources: sources.kept.len(), targets: targets.kept.len() }
}
