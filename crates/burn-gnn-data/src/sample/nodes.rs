use std::sync::{Arc, OnceLock};

use burn_gnn_graph::{Id, Ids};

use super::{
    Capacity, Neighbors, Sample, Sampler, Seeds, check_items,
    index::{Excluded, NeighborIndex},
    neighborhood::{Draws, Neighborhood},
    sampled_graph::SampledGraph,
    seeds::SeedKind,
};
use crate::{DataError, GraphData, Labels, NodeDataset, Role, Split, error::ensure};

/// Builds mini-batches of seed nodes, on the whole graph or on their [sampled neighbourhoods](Self::with_neighbors).
#[derive(Debug, Clone)]
pub struct NodeSampler {
    graph: GraphData,
    node_type: usize,
    labels: Option<Labels>,
    nodes: Ids,
    /// Under a split by time, the time at which the split ends.
    end: Option<f64>,
    fixed_draws: Option<u64>,
    whole: Arc<OnceLock<Arc<SampledGraph>>>,
    neighbors: Option<Arc<NeighborIndex>>,
}

impl NodeSampler {
    /// Creates a sampler whose seed nodes are the nodes of one split, with their labels.
    pub fn new(dataset: &NodeDataset, split: Split) -> Self {
        let all = Self::of_type(dataset.graph_of(split), dataset.nodes().name())
            .and_then(|all| all.with_nodes(dataset.split(split)));
        Self {
            labels: Some(dataset.labels().clone()),
            end: dataset.cuts().and_then(|cuts| cuts.end_of(split)),
            ..all.expect("a data set's nodes exist")
        }
    }

    /// Creates a sampler whose seed nodes are all nodes of one type, without labels.
    pub fn of_type(graph: &GraphData, node_type: &str) -> Result<Self, DataError> {
        let node_type = graph.node_type(node_type)?;
        let count = graph.nodes[node_type].count();
        Ok(Self {
            graph: graph.clone(),
            node_type,
            labels: None,
            nodes: Ids::new(count, 0..count)?,
            end: None,
            fixed_draws: None,
            whole: Arc::default(),
            neighbors: None,
        })
    }

    /// Replaces the seed nodes, which may contain repeats. The graph is not indexed again.
    pub fn with_nodes(self, nodes: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        Ok(Self { nodes: Ids::new(self.nodes.bound(), nodes)?, ..self })
    }

    /// Turns on neighbour sampling around the seed nodes. This indexes the graph, in time linear in its edges.
    pub fn with_neighbors(self, neighbors: &Neighbors) -> Result<Self, DataError> {
        let seeds = &self.graph.nodes[self.node_type];
        ensure!(
            neighbors.time_bound.is_none() || seeds.fields.times().is_some(),
            DataError::Invalid,
            "a time bound needs `Role::Times` on the `{}` nodes",
            seeds.name
        );
        Ok(Self { neighbors: Some(Arc::new(NeighborIndex::new(&self.graph, neighbors)?)), ..self })
    }

    /// Makes the edges that are sampled for a node depend only on this random seed. A seed node's neighbourhood, and a
    /// model's output for it, are then the same in any mini-batch. Tasks evaluate and predict in this mode.
    ///
    /// A node then has a separate row for each hop that reaches it. A mini-batch that exceeds its
    /// [budget](Neighbors::with_budget) still has its fan-outs lowered.
    #[must_use]
    pub fn with_fixed_draws(self, seed: u64) -> Self {
        Self { fixed_draws: Some(seed), ..self }
    }

    fn draws(&self, seed: u64) -> Draws {
        self.fixed_draws.map_or(Draws::OfBatch(seed), Draws::Fixed)
    }

    /// Starts a neighbourhood from these seed nodes.
    fn around<'a>(&self, index: &'a Arc<NeighborIndex>, nodes: &[u32]) -> (Neighborhood<'a>, Seeds) {
        let (mut around, times) = (index.start(), self.graph.nodes[self.node_type].fields.times());
        let row = |&node: &u32| around.seed(self.node_type, node, times.map(|times| times[node as usize]));
        let seeds = self.seeds(nodes, nodes.iter().map(row).collect());
        (around, seeds)
    }

    /// The `Seeds` for these nodes, which are at `rows` in the mini-batch.
    pub(super) fn seeds(&self, nodes: &[u32], rows: Vec<u32>) -> Seeds {
        let is_input = |role: &Role| matches!(role, Role::Features | Role::Codes);
        Seeds {
            ids: nodes.into(),
            kind: SeedKind::Nodes { node_set: self.node_type, rows },
            labels: self.labels.as_ref().map(|labels| labels.select(nodes)),
            fields: self.graph.nodes[self.node_type].fields.select_where(nodes, |role| !is_input(role)),
        }
    }
}

impl Sampler for NodeSampler {
    fn items(&self) -> &[u32] {
        self.nodes.as_slice()
    }

    fn size(&self, node: u32) -> [usize; 2] {
        [1, self.neighbors.as_ref().map_or(0, |index| index.first_hop_edges(self.node_type, node))]
    }

    fn sample(&self, nodes: &[u32], seed: u64) -> Result<Sample, DataError> {
        Ok(self.sample_within(nodes, seed, Capacity::UNLIMITED)?.expect("there is no limit"))
    }

    fn sample_within(&self, nodes: &[u32], seed: u64, capacity: Capacity) -> Result<Option<Sample>, DataError> {
        check_items(nodes, self.nodes.bound())?;
        let Some(index) = &self.neighbors else {
            let whole = match self.whole.get() {
                Some(whole) => whole,
                None => {
                    let whole = SampledGraph::until(&self.graph, self.end)?;
                    self.whole.get_or_init(|| whole.into())
                }
            };
            let rows = nodes.iter().map(|&node| whole.row_of(self.node_type, node));
            let sample = Sample { graph: whole.clone(), seeds: self.seeds(nodes, rows.collect::<Result<_, _>>()?) };
            return Ok(Some(sample).filter(|sample| capacity.holds(sample)));
        };
        let (around, seeds) = self.around(index, nodes);
        Ok(around
            .expand_within(&Arc::default(), self.draws(seed), capacity)?
            .map(|graph| Sample { graph: graph.into(), seeds }))
    }

    fn size_of_sample(&self, nodes: &[u32], seed: u64) -> Result<[usize; 2], DataError> {
        check_items(nodes, self.nodes.bound())?;
        match &self.neighbors {
            Some(index) => self.around(index, nodes).0.expanded_size(&Excluded::default(), self.draws(seed)),
            None => Ok([self.graph.num_nodes(), self.graph.num_edges()]),
        }
    }

    fn seeds_of(&self, nodes: &[u32], _: u64) -> Result<Seeds, DataError> {
        check_items(nodes, self.nodes.bound())?;
        Ok(self.seeds(nodes, nodes.into()))
    }

    fn depth_probe(&self, nodes: &[u32]) -> Result<Option<[Sample; 2]>, DataError> {
        let Some(index) = self.neighbors.as_ref().filter(|index| !index.config.approximates) else {
            return Ok(None);
        };
        let (around, seeds) = self.around(index, nodes);
        Ok(Some(around.probe()?.map(|graph| Sample { graph: graph.into(), seeds: seeds.clone() })))
    }
}
