//! Transformations of a graph's edges, which keep the edge fields aligned with them.

use burn_gnn_graph::{End, Id, Ids, Topology};

use super::Triple;
use crate::{DataError, EdgeSet, GraphData, Names, error::ensure};

pub(crate) const REVERSE_PREFIX: &str = "rev_";

impl GraphData {
    /// Makes a plain graph undirected, by appending the reverse of each edge that lacks one. A reverse edge gets the
    /// same field values as its original.
    ///
    /// Returns an error for a typed or heterogeneous graph. Use [`add_reverse_relations`](Self::add_reverse_relations)
    /// for those.
    pub fn symmetrize(mut self) -> Result<Self, DataError> {
        ensure!(
            !self.is_heterogeneous() && !self.is_typed(),
            DataError::Invalid,
            "`symmetrize` needs a plain graph; use `add_reverse_relations` for a typed or heterogeneous one"
        );
        self.edges[0] = self.edges[0].symmetrized()?;
        Ok(self)
    }

    /// Adds a reverse relation named `rev_<name>` for each relation that has no reverse yet, and records that the two
    /// are each other's reverse.
    ///
    /// The new relations come after the existing ones, whose indices do not change. A plain graph becomes a typed graph
    /// with two relations.
    pub fn add_reverse_relations(self) -> Result<Self, DataError> {
        let is_heterogeneous = self.is_heterogeneous();
        self.with_reverses(is_heterogeneous)
    }

    /// Adds reverse relations as [`add_reverse_relations`](Self::add_reverse_relations) does, but makes a plain graph
    /// heterogeneous instead of typed, so that each direction has its own fan-out and its own layer.
    pub fn add_reverse_edge_sets(self) -> Result<Self, DataError> {
        self.with_reverses(true)
    }

    fn with_reverses(self, as_sets: bool) -> Result<Self, DataError> {
        let relations = self.relations();
        let unpaired: Vec<usize> =
            (0..relations.len()).filter(|&relation| self.reverse_of(relation).is_none()).collect();
        if unpaired.is_empty() {
            return Ok(self);
        }
        let mut reverses = self.reverses.clone();
        reverses.resize(relations.len(), None);
        for &relation in &unpaired {
            reverses[relation] = Some(reverses.len() as u32);
            reverses.push(Some(relation as u32));
        }
        let reversed_name = |relation: usize| format!("{REVERSE_PREFIX}{}", relations[relation].name());
        for &relation in &unpaired {
            let (own, name) = (&relations[relation], reversed_name(relation));
            ensure!(
                !relations.contains(&(own.target(), &*name, own.source()).into()),
                DataError::Invalid,
                "the graph already has a relation `{name}`; use `with_reverse` to pair it with `{}`",
                own.name()
            );
        }
        let mut edges = self.edges.clone();
        if as_sets {
            edges.extend((unpaired.iter()).map(|&at| self.edges[at].reversed(&reversed_name(at))));
        } else {
            let names = relations
                .iter()
                .map(|relation| relation.name().to_string())
                .chain(unpaired.into_iter().map(reversed_name));
            let added =
                |relation: u32| reverses[relation as usize].filter(|&reverse| reverse as usize >= relations.len());
            edges[0] = edges[0].with_reversed_edges(Names::new(names)?, added)?;
        }
        Ok(Self { reverses, mirrors: self.mirrors, ..Self::from_sets(self.nodes, edges)? })
    }

    /// The subgraph induced by these nodes, in the given order, with its fields and node ids. Returns an error if the
    /// graph is heterogeneous.
    pub fn subgraph(&self, nodes: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        self.require_one_set("`subgraph`")?;
        let selection = self.edges[0].topology.subgraph(nodes)?;
        let (all, kept) = (&self.nodes[0], selection.nodes(End::Source).as_slice());
        let nodes = crate::NodeSet { fields: all.fields.rearrange(kept), trained: None, ..all.clone() };
        let nodes = nodes.with_ids(Names::new(kept.iter().map(|&node| all.id(node as usize)))?)?;
        let edges = self.edges[0].rearrange(selection.topology().clone(), selection.edges().as_slice());
        Ok(self.with_sets(vec![nodes], vec![edges]))
    }

    /// Keeps all nodes, and the edges that `keep` accepts. It receives an edge's set, its index and its triple.
    pub(crate) fn keep_edges(&self, keep: impl Fn(usize, usize, Triple) -> bool) -> Result<Self, DataError> {
        Ok(self.filter_edges(keep, EdgeSet::rearrange)?.0)
    }

    /// Like `keep_edges`, but `follow` decides how the fields are gathered. Also returns the indices of the kept edges
    /// of each set.
    pub(crate) fn filter_edges(
        &self,
        keep: impl Fn(usize, usize, Triple) -> bool,
        follow: fn(&EdgeSet, Topology, &[u32]) -> EdgeSet,
    ) -> Result<(Self, Vec<Ids>), DataError> {
        let (mut edges, mut positions) = (Vec::new(), Vec::new());
        for (at, set) in self.edges.iter().enumerate() {
            let kept = self.triples(at).enumerate().filter(|&(edge, triple)| keep(at, edge, triple));
            let (topology, kept) = set.topology.select_edges(kept.map(|(edge, _)| edge))?;
            edges.push(follow(set, topology, kept.as_slice()));
            positions.push(kept);
        }
        Ok((self.with_sets(self.nodes.clone(), edges), positions))
    }

    /// A graph with the same node types and relations, built from other sets.
    pub(crate) fn with_sets(&self, nodes: Vec<crate::NodeSet>, edges: Vec<EdgeSet>) -> Self {
        Self { nodes, edges, ends: self.ends.clone(), reverses: self.reverses.clone(), mirrors: self.mirrors.clone() }
    }
}
