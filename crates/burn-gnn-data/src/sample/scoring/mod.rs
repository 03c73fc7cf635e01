//! A graph that a saved model predicts on.

mod excerpt;
mod new_rows;
mod overlay;

use std::sync::Arc;

use burn_gnn_graph::Ids;

use super::{
    KnownLinks, Neighbors, Pair, Sample, Seeds, index::NeighborIndex, neighborhood::Draws, priority::add_priorities,
    sampled_graph::SampledGraph, seeds::SeedKind,
};
use crate::{
    DataError, Fields, GraphData, NodeSet, Preprocessing, Role,
    error::{ensure, quoted},
    graph::{Triple, inputs::Tally},
    hash::hash_of_text,
    preprocess::Prepared,
};

pub use new_rows::{NewRows, Row};

/// A graph that has been through a saved model's preprocessing, and is indexed once for neighbour sampling.
#[derive(Debug)]
pub struct ScoringGraph {
    preprocessing: Arc<Preprocessing>,
    prepared: Prepared,
    /// For each node set, whether each node is in the graph that the user gave. `None` if the set was not renumbered.
    given: Vec<Option<Vec<bool>>>,
    /// `None` for a model that reads the whole graph.
    index: Option<Arc<NeighborIndex>>,
    /// In an excerpt, each node's index in the whole graph, which is used to look up its embedding.
    origins: Option<Vec<Ids>>,
    /// Whether some edges take their times from their reverses, which an excerpt may lack.
    borrows_times: bool,
    /// The time of a seed that has none of its own, from which the ages of its neighbours are counted.
    present: f64,
    warnings: Vec<String>,
}

impl ScoringGraph {
    /// Preprocesses and indexes a graph. This takes time linear in the size of the graph, and also sorts each node's
    /// edges if a fan-out is limited.
    pub fn new(
        preprocessing: Arc<Preprocessing>,
        graph: &GraphData,
        neighbors: Option<&Neighbors>,
    ) -> Result<Self, DataError> {
        let mut tally = Tally::default();
        let mut prepared = preprocessing.prepare(graph, &mut tally)?;
        let graph = &mut prepared.graph;
        if let Some(config) = neighbors.filter(|config| config.is_limited()) {
            let hashes = |set: &NodeSet| Vec::from_iter((0..set.count()).map(|node| hash_of_text(&set.id(node))));
            let hashes = Vec::from_iter(graph.nodes.iter().map(hashes));
            for (set, &[from, to]) in graph.edges.iter_mut().zip(&graph.ends) {
                let ends = |(source, target): (u32, u32)| [hashes[from][source as usize], hashes[to][target as usize]];
                add_priorities(&mut set.fields, set.topology.edges().map(ends), config)?;
            }
        }
        let borrows = |set: usize| graph.edges[set].fields.times().is_none() && graph.own_edge_times(set).is_some();
        let borrows_times = neighbors.and_then(Neighbors::time_bound).is_some() && (0..graph.edges.len()).any(borrows);
        let index = neighbors.map(|config| NeighborIndex::new(graph, config)).transpose()?;
        let given = |(set, numbers): (&NodeSet, &Option<Vec<u32>>)| {
            let (numbers, mut given) = (numbers.as_ref()?, vec![false; set.count()]);
            numbers.iter().for_each(|&node| given[node as usize] = true);
            Some(given)
        };
        Ok(Self {
            given: graph.nodes.iter().zip(&prepared.numbers).map(given).collect(),
            present: neighbors.and_then(Neighbors::time_bound).map_or(f64::INFINITY, |_| graph.present()),
            preprocessing,
            prepared,
            index: index.map(Arc::new),
            origins: None,
            borrows_times,
            warnings: tally.into_warnings(),
        })
    }

    /// The preprocessed graph.
    pub fn graph(&self) -> &GraphData {
        &self.prepared.graph
    }

    /// Warnings that count what the model did not see in training, such as unknown categories.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The indices of the nodes of a set that are in the graph that the user gave, in their original order.
    pub fn given_nodes(&self, set: usize) -> Vec<u32> {
        let all = || (0..self.graph().nodes[set].count() as u32).collect();
        self.prepared.numbers[set].clone().unwrap_or_else(all)
    }

    /// The index of the node with this id.
    pub fn node(&self, set: usize, id: &str) -> Result<u32, DataError> {
        let found = self.position(set, id).filter(|&node| self.is_known(set, node));
        found.ok_or_else(|| {
            let name = self.graph().nodes[set].name();
            DataError::Invalid(format!("the graph has no `{name}` node with the id {}", quoted(id)))
        })
    }

    /// The edges of one relation.
    pub fn known_links(&self, relation: usize) -> KnownLinks {
        KnownLinks::from_triples(&Vec::from_iter(self.graph().all_triples().filter(|edge| edge.0 as usize == relation)))
    }

    /// Builds a mini-batch for seed nodes of one node set.
    pub fn sample_nodes(&self, set: usize, nodes: &[u32]) -> Result<Sample, DataError> {
        let fields = &self.graph().nodes[set].fields;
        let seed = |&node: &u32| (set, node, fields.times().map(|times| times[node as usize]));
        let (graph, rows) = self.sample(nodes.iter().map(seed))?;
        let seeds = Seeds {
            ids: nodes.into(),
            kind: SeedKind::Nodes { node_set: set, rows },
            labels: None,
            fields: fields.select_where(nodes, |role| !matches!(role, Role::Features | Role::Codes)),
        };
        Ok(Sample { graph, seeds })
    }

    /// Builds a mini-batch for node pairs. The pairs are future links, so a time bound hides no edges from them.
    pub fn sample_pairs(&self, pairs: &[Triple]) -> Result<Sample, DataError> {
        let ends = |&(relation, source, target): &Triple| {
            let [from, to] = self.graph().relation_ends(relation as usize);
            [(from, source, None), (to, target, None)]
        };
        let (graph, rows) = self.sample(pairs.iter().flat_map(ends))?;
        let ids = Vec::from_iter(0..pairs.len() as u32);
        let pair = |((triple, &[source, target]), &link): ((&Triple, &[u32; 2]), &u32)| {
            Pair::new((triple.0, source, target), link)
        };
        let seeds = Seeds {
            kind: SeedKind::Links(pairs.iter().zip(rows.as_chunks().0).zip(&ids).map(pair).collect()),
            ids,
            labels: None,
            fields: Fields::new(pairs.len()),
        };
        Ok(Sample { graph, seeds })
    }

    /// Samples the neighbourhood of seed nodes, each given as `(node set, node, time)`. Also returns their rows in it.
    fn sample(
        &self,
        seeds: impl Iterator<Item = (usize, u32, Option<f64>)>,
    ) -> Result<(Arc<SampledGraph>, Vec<u32>), DataError> {
        let Some(index) = &self.index else {
            let whole = SampledGraph::whole(self.graph().clone());
            return Ok((whole.into(), seeds.map(|(_, node, _)| node).collect()));
        };
        let mut around = index.start();
        let rows = seeds
            .map(|(set, node, time)| around.seed(set, node, time.or(Some(self.present))))
            .collect();
        let mut graph = around.expand(&Arc::default(), Draws::Fixed(0))?;
        for (ids, origins) in graph.node_ids.iter_mut().zip(self.origins.iter().flatten()) {
            *ids = origins.pick(ids.as_slice());
        }
        Ok((graph.into(), rows))
    }

    fn position(&self, set: usize, id: &str) -> Option<u32> {
        let nodes = &self.graph().nodes[set];
        // Numeric ids are parsed, so `007` would match `7` without this comparison of the text.
        Some(nodes.position(id).filter(|&node| nodes.id(node) == id)? as u32)
    }

    /// Whether a node can be scored. A node that only the training graph had has no field values, so it can be scored
    /// only if the model needs none.
    fn is_known(&self, set: usize, node: u32) -> bool {
        let is_given = self.given[set].as_ref().is_none_or(|given| given[node as usize]);
        is_given || !self.preprocessing.nodes[set].fields.needs_values()
    }

    fn index_for_new_rows(&self) -> Result<&NeighborIndex, DataError> {
        const WAY_OUT: &str = "add the new rows to the graph, and pass that graph to `Predictor::on`";
        ensure!(
            !self.borrows_times,
            DataError::Invalid,
            "a relation takes its times from its reverse, so it cannot be sampled around new rows; {WAY_OUT}"
        );
        self.index.as_deref().ok_or_else(|| {
            DataError::Invalid(format!("the model reads the whole graph, so it cannot score new rows; {WAY_OUT}"))
        })
    }
}
