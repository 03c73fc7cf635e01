use std::sync::Arc;

use burn_gnn_graph::{Id, Ids, Topology};

use super::{Capacity, Sample, Sampler, Seeds, check_items, sampled_graph::SampledGraph, seeds::SeedKind};
use crate::{DataError, GraphDataset, Split};

/// Builds mini-batches of small graphs as their disjoint union, like PyG's `DataLoader`.
#[derive(Debug, Clone)]
pub struct GraphSampler {
    dataset: GraphDataset,
    graphs: Ids,
}

impl GraphSampler {
    /// Creates a sampler over the graphs of one split.
    pub fn new(dataset: &GraphDataset, split: Split) -> Self {
        Self::of_graphs(dataset, dataset.split(split)).expect("a split's graphs exist")
    }

    /// Creates a sampler over the graphs with these indices, whatever their split.
    pub fn of_graphs(dataset: &GraphDataset, graphs: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        Ok(Self { graphs: Ids::new(dataset.num_graphs(), graphs)?, dataset: dataset.clone() })
    }
}

impl Sampler for GraphSampler {
    fn items(&self) -> &[u32] {
        self.graphs.as_slice()
    }

    fn size(&self, graph: u32) -> [usize; 2] {
        self.dataset.member(graph).1.each_ref().map(ExactSizeIterator::len)
    }

    fn sample_within(&self, graphs: &[u32], seed: u64, capacity: Capacity) -> Result<Option<Sample>, DataError> {
        let [nodes, edges] = self.size_of_sample(graphs, seed)?;
        (nodes <= capacity.nodes && edges <= capacity.edges)
            .then(|| self.sample(graphs, seed))
            .transpose()
    }

    fn size_of_sample(&self, graphs: &[u32], _: u64) -> Result<[usize; 2], DataError> {
        check_items(graphs, self.dataset.num_graphs())?;
        Ok([0, 1].map(|kind| graphs.iter().map(|&graph| self.size(graph)[kind]).sum()))
    }

    fn seeds_of(&self, graphs: &[u32], _: u64) -> Result<Seeds, DataError> {
        check_items(graphs, self.dataset.num_graphs())?;
        Ok(Seeds {
            ids: graphs.into(),
            kind: SeedKind::Graphs,
            labels: Some(self.dataset.labels().select(graphs)),
            fields: self.dataset.fields().select(graphs),
        })
    }

    fn sample(&self, graphs: &[u32], seed: u64) -> Result<Sample, DataError> {
        let (dataset, joined) = (&self.dataset, self.dataset.joined());
        check_items(graphs, dataset.num_graphs())?;
        let members = || graphs.iter().map(|&graph| dataset.member(graph));
        let topology = Topology::batch(members().map(|(topology, _)| topology))?;
        let nodes = Ids::new(joined.num_nodes(), members().flat_map(|(_, [nodes, _])| nodes.clone()))?;
        let edges = Ids::new(joined.num_edges(), members().flat_map(|(_, [_, edges])| edges.clone()))?;
        let graph = dataset.part(topology, nodes.as_slice(), edges.as_slice());
        let seeds = self.seeds_of(graphs, seed)?;
        Ok(Sample { graph: Arc::new(SampledGraph::part(graph, vec![nodes], vec![edges])), seeds })
    }
}
