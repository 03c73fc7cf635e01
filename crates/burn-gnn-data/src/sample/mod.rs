//! Batches on the host. A loader calls a [`Sampler`] from its threads and uploads the result.

mod budget;
mod degrees;
mod graphs;
mod index;
mod known;
mod lanes;
mod links;
mod negatives;
mod neighborhood;
mod neighbors;
mod nodes;
mod priority;
mod reached;
mod scoring;
mod walks;

use std::{fmt::Debug, sync::Arc};

use burn_gnn_graph::{Bundle, Ids, Topology};
pub use graphs::GraphSampler;
pub use known::KnownLinks;
pub use links::LinkSampler;
pub use negatives::Negatives;
pub use neighbors::{Neighbors, SavedNeighbors, TimeBound};
pub use nodes::NodeSampler;
pub use scoring::{NewRows, Row, ScoringGraph};
pub use walks::{RandomWalks, WalkSampler, WalkWeights};

use crate::{DataError, EdgeSet, Fields, GraphData, Labels, graph::nodes_between};
use rand::{RngExt, SeedableRng};

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Makes a batch from some items: seed nodes, links or graphs.
pub trait Sampler: Debug + Send + Sync {
    /// The items of one epoch.
    fn items(&self) -> &[u32];

    /// The nodes and the edges that an item counts as, against a loader's budget.
    fn size(&self, _item: u32) -> [usize; 2] {
        [1, 0]
    }

    /// The most items that one batch can take.
    fn max_batch_size(&self) -> usize {
        usize::MAX
    }

    /// One batch. The same items and seed give the same batch.
    fn sample(&self, items: &[u32], seed: u64) -> Result<Sample, DataError>;

    /// A small batch with the sampled hops, and the same with one hop more. A model that gives the seeds
    /// other outputs on the second is deeper than the sampling. `None` if the batches have no such limit.
    #[doc(hidden)]
    fn depth_probe(&self, _items: &[u32]) -> Result<Option<[Sample; 2]>, DataError> {
        Ok(None)
    }
}

/// One batch, on the host.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sample {
    /// What the model runs on. Batches on a whole graph share it.
    pub graph: Arc<SampledGraph>,
    /// What is scored.
    pub seeds: Seeds,
}

/// A part of a graph, or all of it, and where it came from.
#[derive(Debug, Clone)]
pub struct SampledGraph {
    graph: GraphData,
    node_ids: Vec<Ids>,
    edge_ids: Vec<Ids>,
    blocks: Vec<Block>,
    is_whole: bool,
    fanout_limit: Option<usize>,
    /// Under a time bound, for each node set, the time of the seed that each row was reached from.
    seed_times: Option<Vec<Arc<[f64]>>>,
}

impl SampledGraph {
    /// All of a graph.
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

    /// All of a graph but for the nodes whose own time is `end` or later. They have no edges by then, but
    /// would still reach the statistics of a batch norm.
    fn until(graph: &GraphData, end: Option<f64>) -> Result<Self, DataError> {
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

    /// The row of one of the original's nodes in what [`until`](Self::until) gave.
    fn row_of(&self, set: usize, node: u32) -> Result<u32, DataError> {
        let ids = &self.node_ids[set];
        if ids.as_slice().len() == ids.bound() {
            return Ok(node);
        }
        let row = ids.as_slice().binary_search(&node).map(|row| row as u32);
        row.map_err(|_| DataError::Invalid(format!("node {node} is later than this split; sample it with a later one")))
    }

    fn part(graph: GraphData, node_ids: Vec<Ids>, edge_ids: Vec<Ids>) -> Self {
        Self { graph, node_ids, edge_ids, blocks: Vec::new(), is_whole: false, fanout_limit: None, seed_times: None }
    }

    /// The nodes and edges with their fields, in the same sets as the original's.
    pub fn graph(&self) -> &GraphData {
        &self.graph
    }

    /// For each node set, each node's number in the original.
    pub fn node_ids(&self) -> &[Ids] {
        &self.node_ids
    }

    /// For each edge set, each edge's position in the original.
    pub fn edge_ids(&self) -> &[Ids] {
        &self.edge_ids
    }

    /// One block per layer, the first layer's first, if blocks were asked for.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// Whether this is the original, which later batches will share.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The limit on fan-outs that held it to its [budget](Neighbors::with_budget), if it needed one.
    pub fn fanout_limit(&self) -> Option<usize> {
        self.fanout_limit
    }

    /// How long before its seed each node of a set came to be, if they have times and those bound the sampling.
    pub fn node_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (own, seeds) = (self.graph.nodes[set].fields.times()?, &self.seed_times.as_ref()?[set]);
        Some(seeds.iter().zip(own).map(|(seed, own)| seed - own).collect())
    }

    /// The same for the edges of a set.
    pub fn edge_ages(&self, set: usize) -> Option<Vec<f64>> {
        let (edges, seeds) = (&self.graph.edges[set], &self.seed_times.as_ref()?[self.graph.ends[set][1]]);
        let timed = edges.topology.edges().zip(edges.fields.times()?);
        Some(timed.map(|((_, target), own)| seeds[target as usize] - own).collect())
    }

    /// Sorts the edges that a model will use, so that the training thread need not.
    pub fn prepare(&self) {
        self.used_edges().for_each(|set| set.topology.prepare());
    }

    /// Packs those edges for a GPU, unless they are the whole graph's, which go up only once.
    #[doc(hidden)]
    pub fn pack(&self) {
        for set in self.used_edges().filter(|_| !self.is_whole) {
            set.topology.pack(Bundle::Structure);
            if set.fields().iter().next().is_some() {
                set.topology.pack(Bundle::EdgeOrder);
            }
        }
    }

    fn used_edges(&self) -> impl Iterator<Item = &EdgeSet> {
        let whole = self.blocks.is_empty().then_some(&self.graph.edges);
        let sets = self.blocks.iter().map(|block| &block.edges).chain(whole);
        sets.flatten()
    }
}

/// What one layer needs of a sampled graph: its first nodes and its first edges.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Block {
    /// For each node set, the rows that the layer takes.
    pub sources: Vec<usize>,
    /// For each node set, the rows that it gives.
    pub targets: Vec<usize>,
    /// For each edge set, the edges into those rows.
    pub edges: Vec<EdgeSet>,
}

/// The items of a batch.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Seeds {
    /// Their numbers in the data set: of nodes, of a split's links, or of graphs.
    pub ids: Vec<u32>,
    /// For seed nodes, their node set and each one's row. A repeated seed repeats its row.
    pub nodes: Option<(usize, Vec<u32>)>,
    /// For links, their ends, followed by those of the negatives.
    pub pairs: Option<Pairs>,
    /// A row for each.
    pub labels: Option<Labels>,
    /// A row for each.
    pub fields: Fields,
}

/// The links of a batch, then its negatives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Pairs {
    /// `(relation, source, target)`, with each end as a row of its node set in the batch.
    pub triples: Vec<(u32, u32, u32)>,
    /// For each pair, the link that it is, or that it was made from.
    pub links: Vec<u32>,
}

/// Checks the items that a caller asks for.
fn check_items(items: &[u32], count: usize) -> Result<(), DataError> {
    Ids::new(count, items)?;
    Ok(())
}

/// A stream of draws that depends on these numbers alone, and not on the batch.
fn fixed_stream(keys: [u64; 3]) -> Random {
    let mix = |seed: u64, key: u64| Random::seed_from_u64(seed).random::<u64>() ^ key;
    Random::seed_from_u64(keys.into_iter().fold(0, mix))
}
