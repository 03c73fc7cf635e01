//! Batches on the host. A loader calls a [`Sampler`] from its threads and uploads the result.

mod budget;
mod graphs;
mod lanes;
mod links;
mod negatives;
mod neighborhood;
mod neighbors;
mod nodes;
mod reached;
mod walks;

use std::{fmt::Debug, sync::Arc};

use burn_gnn_graph::{Bundle, Ids};
pub use graphs::GraphSampler;
pub use links::LinkSampler;
pub use negatives::{KnownLinks, Negatives};
pub use neighbors::{Neighbors, TimeBound};
pub use nodes::NodeSampler;
pub use walks::{RandomWalks, WalkSampler, WalkWeights};

use crate::{DataError, EdgeSet, Fields, GraphData, Labels};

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
}

impl SampledGraph {
    /// All of a graph.
    pub fn whole(graph: GraphData) -> Self {
        let all = |count: usize| Ids::new(count, 0..count).expect("a graph's counts were checked");
        Self {
            node_ids: graph.nodes.iter().map(|set| all(set.count())).collect(),
            edge_ids: graph
                .edges
                .iter()
                .map(|set| all(set.topology.num_edges()))
                .collect(),
            graph,
            blocks: Vec::new(),
            is_whole: true,
            fanout_limit: None,
        }
    }

    fn part(graph: GraphData, node_ids: Vec<Ids>, edge_ids: Vec<Ids>) -> Self {
        Self {
            graph,
            node_ids,
            edge_ids,
            blocks: Vec::new(),
            is_whole: false,
            fanout_limit: None,
        }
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
