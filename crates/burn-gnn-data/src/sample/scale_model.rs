//! A small mini-batch with the proportions of a large one, on which to measure how much memory a model needs.

use std::sync::Arc;

use burn_gnn_graph::{Ids, InDegree, Nodes, ParentDegrees, Sampling, Topology};

use super::{Block, Pair, Sample, Seeds, sampled_graph::SampledGraph, seeds::SeedKind};
use crate::{DataError, EdgeSet};

/// Keeps one in `divisor` of the nodes, of the edges and of the seeds, with their fields.
///
/// An induced subgraph would lose most of its edges. Each run of `divisor` nodes is therefore merged into its first
/// node, which keeps the mean degree, and keeps a block's nodes and edges a prefix of all. The result means nothing as
/// data. The seeds must be nodes or links.
pub fn scale_model(sample: &Sample, divisor: usize) -> Result<Sample, DataError> {
    let SampledGraph { graph, node_ids, edge_ids, blocks, seed_times, .. } = &*sample.graph;
    let scale = Scale(divisor);
    let nodes = graph.nodes.iter().map(|set| set.select(&scale.positions(set.count()))).collect();
    let pick = |all: &[Ids]| Vec::from_iter(all.iter().map(|ids| ids.pick(&scale.positions(ids.as_slice().len()))));
    let block = |block: &Block| {
        let [sources, targets] =
            [&block.sources, &block.targets].map(|counts| counts.iter().map(|&count| scale.count(count)).collect());
        Ok(Block { sources, targets, edges: scale.edges(&block.edges)? })
    };
    let times =
        |all: &Vec<Arc<[f64]>>| all.iter().map(|times| times.iter().copied().step_by(divisor).collect()).collect();
    let graph = SampledGraph {
        blocks: blocks.iter().map(block).collect::<Result<_, DataError>>()?,
        seed_times: seed_times.as_ref().map(times),
        ..SampledGraph::part(graph.with_sets(nodes, scale.edges(&graph.edges)?), pick(node_ids), pick(edge_ids))
    };
    Ok(Sample { graph: graph.into(), seeds: scale.seeds(&sample.seeds) })
}

#[derive(Clone, Copy)]
struct Scale(usize);

impl Scale {
    fn count(self, count: usize) -> usize {
        count.div_ceil(self.0)
    }

    /// The positions that are kept, out of `count`.
    fn positions(self, count: usize) -> Vec<u32> {
        (0..count as u32).step_by(self.0).collect()
    }

    /// The new position of the run that `position` is in.
    fn merged(self, position: u32) -> u32 {
        (position as usize / self.0) as u32
    }

    fn edges(self, sets: &[EdgeSet]) -> Result<Vec<EdgeSet>, DataError> {
        let of_set = |set: &EdgeSet| {
            let old = &set.topology;
            let (sources, targets) = (self.count(old.num_sources()), self.count(old.num_targets()));
            let nodes = match old.nodes() {
                Nodes::Square(_) => Nodes::Square(sources),
                Nodes::Block { .. } => Nodes::Block { sources, targets },
                _ => Nodes::Bipartite { sources, targets },
            };
            let edges = old
                .edges()
                .step_by(self.0)
                .map(|(source, target)| (self.merged(source), self.merged(target)));
            let mut topology = Topology::from_edges(nodes, edges)?;
            if let Some(Sampling { hops, parent }) = old.sampling() {
                let degrees = vec![InDegree { others: 1.0, ..InDegree::default() }; sources];
                let parent = parent.as_ref().map(|_| Arc::new(UnitDegrees(degrees)) as Arc<dyn ParentDegrees>);
                topology = topology.with_sampling(Sampling { hops: *hops, parent });
            }
            Ok(set.derive(topology, &self.positions(old.num_edges())))
        };
        sets.iter().map(of_set).collect()
    }

    fn seeds(self, seeds: &Seeds) -> Seeds {
        let kind = match &seeds.kind {
            SeedKind::Nodes { node_set, rows } => {
                let rows = rows.iter().step_by(self.0).map(|&row| self.merged(row)).collect();
                SeedKind::Nodes { node_set: *node_set, rows }
            }
            SeedKind::Links(pairs) => {
                let kept = pairs.iter().filter(|pair| (pair.link as usize).is_multiple_of(self.0));
                let merged = |pair: &Pair| {
                    Pair::new(
                        (pair.relation, self.merged(pair.source), self.merged(pair.target)),
                        self.merged(pair.link),
                    )
                };
                SeedKind::Links(kept.map(merged).collect())
            }
            SeedKind::Graphs => unreachable!("a smaller batch of graphs is one of fewer graphs"),
        };
        let kept = self.positions(seeds.ids.len());
        Seeds {
            ids: seeds.ids.iter().copied().step_by(self.0).collect(),
            labels: seeds.labels.as_ref().map(|labels| labels.select(&kept)),
            fields: seeds.fields.select(&kept),
            kind,
        }
    }
}

/// Stands in for the degrees that a sample's nodes have in the full graph.
struct UnitDegrees(Vec<InDegree>);

impl ParentDegrees for UnitDegrees {
    fn incoming(&self, _: bool) -> &[InDegree] {
        &self.0
    }

    fn outgoing(&self, _: bool) -> Vec<f64> {
        vec![1.0; self.0.len()]
    }

    fn largest_outgoing(&self, _: bool) -> Option<f64> {
        Some(1.0)
    }
}
