//! The time at which each edge and node appears. Splits, samplers and negative sampling all use these rules.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::Triple;
use crate::{DataError, GraphData};

/// The time of a node or edge that has no timestamp, and so exists from the start.
pub(crate) const ALWAYS: f64 = f64::NEG_INFINITY;
/// The time of a row whose time is unknown, so that no seed sees it.
pub(crate) const NEVER: f64 = f64::MAX;

impl GraphData {
    /// Whether any nodes or edges have [`Role::Times`](crate::Role::Times).
    pub fn has_times(&self) -> bool {
        self.all_times().next().is_some()
    }

    /// The time just after the latest node or edge, at which the whole graph is in the past.
    pub(crate) fn present(&self) -> f64 {
        let known = self.all_times().flatten().copied().filter(|&time| time < NEVER);
        known.reduce(f64::max).map_or(0.0, f64::next_up)
    }

    fn all_times(&self) -> impl Iterator<Item = &[f64]> {
        let of_nodes = self.nodes.iter().map(|set| &set.fields);
        of_nodes
            .chain(self.edges.iter().map(|set| &set.fields))
            .filter_map(|fields| fields.times())
    }

    pub(crate) fn node_time(&self, set: usize, node: u32) -> f64 {
        let times = self.nodes[set].fields.times();
        times.map_or(ALWAYS, |times| times[node as usize])
    }

    /// The timestamps of a set's edges. A reverse relation without timestamps takes those of the relation that it
    /// reverses, because it would otherwise reveal every link from the start.
    pub(crate) fn own_edge_times(&self, set: usize) -> Option<Vec<f64>> {
        if let Some(times) = self.edges[set].fields.times() {
            return Some(times.into());
        }
        let base = |set: usize| self.base_of(set as u32).0;
        let mut given = HashMap::<Triple, Vec<f64>>::default();
        for other in (0..self.edges.len()).filter(|&other| base(other) == base(set)) {
            let times = self.edges[other].fields.times().unwrap_or_default();
            for (edge, &time) in self.triples(other).zip(times) {
                given.entry(self.link_key(edge)).or_default().push(time);
            }
        }
        if given.is_empty() {
            return None;
        }
        given.values_mut().for_each(|times| times.sort_by(|a, b| b.total_cmp(a)));
        // Parallel edges take the pair's timestamps one by one, so that their count does not reveal later edges.
        let time = |edge| match given.get_mut(&self.link_key(edge)) {
            Some(times) if times.len() > 1 => times.pop().unwrap_or(ALWAYS),
            Some(times) => times[0],
            None => ALWAYS,
        };
        Some(self.triples(set).map(time).collect())
    }

    /// The time of each edge: the latest of its own time and the times of its two endpoints.
    pub(crate) fn edge_times(&self, set: usize) -> Vec<f64> {
        let (own, [from, to]) = (self.own_edge_times(set), self.ends[set]);
        let [sources, targets] = [from, to].map(|set| self.nodes[set].fields.times());
        let at = |times: Option<&[f64]>, row: usize| times.map_or(ALWAYS, |times| times[row]);
        let edges = self.edges[set].topology.edges().enumerate();
        edges
            .map(|(edge, (source, target))| {
                let of_ends = at(sources, source as usize).max(at(targets, target as usize));
                at(own.as_deref(), edge).max(of_ends)
            })
            .collect()
    }

    /// Every edge with its time.
    pub(crate) fn timed_triples(&self) -> impl Iterator<Item = (Triple, f64)> {
        (0..self.edges.len()).flat_map(|set| self.triples(set).zip(self.edge_times(set)))
    }

    /// For each node set, the time at which each node appears: its own time, or else that of its earliest edge or link
    /// with a time. If a node type has such edges, a node without any counts as not having appeared yet.
    pub(crate) fn appearances(&self, links: impl Iterator<Item = (Triple, f64)>) -> Vec<Vec<f64>> {
        let mut first: Vec<Option<Vec<f64>>> = vec![None; self.nodes.len()];
        let all = self.timed_triples().chain(links);
        for ((relation, source, target), time) in all.filter(|&(_, time)| time > ALWAYS) {
            let sets = self.relation_ends(relation as usize);
            for (set, node) in sets.into_iter().zip([source, target]) {
                let never = || vec![f64::INFINITY; self.nodes[set].count()];
                let earliest = &mut first[set].get_or_insert_with(never)[node as usize];
                *earliest = earliest.min(time);
            }
        }
        let sets = self.nodes.iter().zip(first);
        sets.map(|(set, first)| {
            let own = set.fields.times().map(Vec::from);
            own.or(first).unwrap_or_else(|| vec![ALWAYS; set.count()])
        })
        .collect()
    }

    /// Keeps all nodes, and the edges whose time is before `cut`.
    pub(crate) fn edges_before(&self, cut: f64) -> Result<Self, DataError> {
        let times = Vec::from_iter((0..self.edges.len()).map(|set| self.edge_times(set)));
        self.keep_edges(|set, edge, _| times[set][edge] < cut)
    }

    /// Fits the encodings of `with_inputs` on the rows whose time is before `cut`.
    pub(crate) fn fit_inputs_before(&mut self, cut: f64) -> Result<(), DataError> {
        let appearances = OnceCell::new();
        self.fit_inputs(|graph, set| {
            let times = match set.checked_sub(graph.nodes.len()) {
                Some(edges) => &graph.edge_times(edges),
                None => &appearances.get_or_init(|| graph.appearances(std::iter::empty()))[set],
            };
            let rows = (0..).zip(times).filter(|&(_, &time)| time < cut);
            Some(rows.map(|(row, _)| row).collect())
        })
    }
}
