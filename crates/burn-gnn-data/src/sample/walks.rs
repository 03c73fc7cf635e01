//! GraphSAINT's random-walk sampler (Zeng et al., ICLR 2020).

use std::{fmt, sync::Arc};

use burn_gnn_graph::{CsrView, End, Ids, MAX_COUNT, Topology};
use foldhash::{HashMap, HashMapExt};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};

use super::{NodeSampler, Random, Sample, Sampler, sampled_graph::SampledGraph};
use crate::{DataError, Field, GraphData, NodeDataset, Role, Split, error::ensure};

/// The edge weights of a random-walk mini-batch, which correct the bias of its sampling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WalkWeights {
    /// For layers with sum aggregation, including GCN. In expectation, a node's weighted sum equals its sum on the
    /// whole graph.
    Sum,
    /// For layers with mean aggregation, such as GraphSAGE. In expectation, a node's weighted mean equals its mean on
    /// the whole graph.
    Mean,
    /// No correction: the edges keep the graph's own weights, if it has any. Use this for attention and max
    /// aggregation.
    Unchanged,
}

/// The settings of GraphSAINT's random-walk sampler (Zeng et al., 2020). The size of its subgraphs does not grow with a
/// model's depth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RandomWalks {
    roots: usize,
    length: usize,
    batches: Option<usize>,
    coverage: usize,
    weights: WalkWeights,
    seed: u64,
}

impl RandomWalks {
    /// Each mini-batch is the subgraph induced by `roots` random walks of `length` steps, which start from nodes of the
    /// split.
    pub fn new(roots: usize, length: usize) -> Self {
        Self { roots, length, batches: None, coverage: 50, weights: WalkWeights::Sum, seed: 0 }
    }

    /// Sets the number of mini-batches per epoch. By default there are enough for the walks to make as many visits as
    /// the split has nodes.
    #[must_use]
    pub fn with_batches(self, batches: usize) -> Self {
        Self { batches: Some(batches), ..self }
    }

    /// Sets how often each node is sampled, on average, in the trial mini-batches that estimate the weights. The
    /// default is 50.
    #[must_use]
    pub fn with_coverage(self, coverage: usize) -> Self {
        Self { coverage, ..self }
    }

    /// Sets how the edge weights correct the sampling bias. The default is [`WalkWeights::Sum`].
    #[must_use]
    pub fn with_weights(self, weights: WalkWeights) -> Self {
        Self { weights, ..self }
    }

    /// Sets the random seed of the trial mini-batches.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The settings, for a checkpoint to record.
    #[doc(hidden)]
    pub fn identity(&self) -> serde_json::Value {
        serde_json::json!({
            "roots": self.roots,
            "length": self.length,
            "batches": self.batches,
            "coverage": self.coverage,
            "weights": format!("{:?}", self.weights),
            "seed": self.seed,
        })
    }
}

/// Builds mini-batches from [`RandomWalks`], as in GraphSAINT.
///
/// The seed nodes are the nodes of the split that are in the subgraph. Each one's loss weight, in [`Role::Weights`], is
/// divided by its probability of being sampled.
pub struct WalkSampler {
    graph: GraphData,
    config: RandomWalks,
    roots: NodeSampler,
    is_scored: Vec<bool>,
    batches: Vec<u32>,
    /// The number of trial mini-batches. `seen` counts how many of them contained each node and each edge.
    trials: u32,
    seen: [Vec<u32>; 2],
    degrees: Vec<f32>,
    /// The nodes with far more incoming edges than a mini-batch has nodes.
    hubs: HashMap<u32, Hub>,
}

/// The edges into one node, looked up by their source in a time that does not grow with their number.
struct Hub {
    /// The CSR position of the last edge from each source.
    last: HashMap<u32, u32>,
    /// For a repeated edge, the position of the one before it.
    earlier: HashMap<u32, u32>,
}

impl Hub {
    fn new(rows: CsrView, node: usize) -> Self {
        let mut last = HashMap::with_capacity(rows.row(node).len());
        let repeated = |at: usize| Some((at as u32, last.insert(rows.columns[at], at as u32)?));
        let earlier = rows.row(node).filter_map(repeated).collect();
        Self { last, earlier }
    }

    /// The edges from these nodes, each as its source's place in `sources` and its CSR position.
    fn edges_from(&self, sources: &[u32]) -> impl Iterator<Item = (u32, u32)> {
        let last = Vec::from_iter(sources.iter().map(|source| self.last.get(source).copied()));
        (0..).zip(last).flat_map(|(source, last)| {
            std::iter::successors(last, |at| self.earlier.get(at).copied()).map(move |at| (source, at))
        })
    }
}

/// The nodes that walks visited, and the edges between them as `(source, target, edge)`.
type Induced = (Vec<u32>, Vec<(u32, u32, u32)>);

impl WalkSampler {
    /// Creates a sampler over one split, and samples the trial mini-batches that estimate the weights. Returns an error
    /// if the graph is heterogeneous.
    pub fn new(dataset: &NodeDataset, split: Split, config: RandomWalks) -> Result<Self, DataError> {
        let (graph, roots) = (dataset.graph_of(split), dataset.split(split));
        graph.require_one_set("sampling by random walks")?;
        let steps = config.roots.saturating_mul(config.length.saturating_add(1));
        ensure!(
            (1..=MAX_COUNT).contains(&steps) && config.coverage > 0,
            DataError::Invalid,
            "random walks need at least one root, a coverage of at least 1, and at most {MAX_COUNT} steps per \
             mini-batch"
        );
        ensure!(!roots.is_empty(), DataError::Invalid, "there are no {split} nodes to start walks from");
        let batches = config.batches.unwrap_or(roots.len().div_ceil(steps));
        ensure!((1..=MAX_COUNT).contains(&batches), DataError::Invalid, "an epoch cannot have {batches} mini-batches");
        let (nodes, edges) = (graph.num_nodes(), graph.edges());
        let rows = edges.topology.adjacency(End::Target).view();
        let hub = |node: usize| (node as u32, Hub::new(rows, node));
        let mut sampler = Self {
            hubs: (0..nodes).filter(|&node| rows.row(node).len() / 8 > steps).map(hub).collect(),
            graph: graph.clone(),
            config,
            roots: NodeSampler::new(dataset, split),
            is_scored: vec![false; nodes],
            batches: (0..batches as u32).collect(),
            trials: 0,
            seen: [vec![0; nodes], vec![0; graph.num_edges()]],
            degrees: vec![0.0; nodes],
        };
        roots.iter().for_each(|&node| sampler.is_scored[node as usize] = true);
        let weights = edges.fields.weights();
        for (edge, (_, target)) in edges.topology.edges().enumerate().filter(|(_, (source, target))| source != target) {
            sampler.degrees[target as usize] += weights.map_or(1.0, |weights| weights[edge]);
        }
        let (mut random, mut visits) = (Random::seed_from_u64(config.seed), 0);
        let end = dataset.cuts().and_then(|cuts| cuts.end_of(split));
        let is_present = |&node: &u32| end.is_none_or(|end| graph.node_time(0, node) < end);
        let present = (0..nodes as u32).filter(is_present).count();
        while visits < present.saturating_mul(config.coverage) {
            let (nodes, edges) = sampler.walk(&mut random);
            nodes.iter().for_each(|&node| sampler.seen[0][node as usize] += 1);
            edges.iter().for_each(|edge| sampler.seen[1][edge.2 as usize] += 1);
            (visits, sampler.trials) = (visits + nodes.len(), sampler.trials + 1);
        }
        Ok(sampler)
    }

    fn walk(&self, random: &mut Random) -> Induced {
        let topology = &self.graph.edges().topology;
        let (sources, positions) =
            (topology.adjacency(End::Target).view(), topology.ends(End::Target).groups().view().columns);
        // All walks take each step together, and each kind of lookup has a pass of its own. On a large graph they miss
        // the cache, and would otherwise wait for one another.
        let incoming = |nodes: &[u32]| Vec::from_iter(nodes.iter().map(|&node| sources.row(node as usize)));
        let roots = (0..self.config.roots).filter_map(|_| self.roots.items().choose(random).copied());
        let (mut nodes, mut latest) = (Vec::from_iter(roots), 0);
        for _ in 0..self.config.length {
            let rows = incoming(&nodes[latest..]).into_iter().filter(|row| !row.is_empty());
            let steps = Vec::from_iter(rows.map(|row| random.random_range(row)));
            latest = nodes.len();
            nodes.extend(steps.into_iter().map(|at| sources.columns[at]));
        }
        nodes.sort_unstable();
        nodes.dedup();
        let (scored, others): (Vec<u32>, Vec<u32>) = nodes.iter().partition(|&&node| self.is_scored[node as usize]);
        let nodes = [scored, others].concat();
        let rows: HashMap<u32, u32> = nodes.iter().copied().zip(0..).collect();
        let mut edges = Vec::new();
        for ((target, &node), row) in (0..).zip(&nodes).zip(incoming(&nodes)) {
            let induced = |at: usize| Some((*rows.get(&sources.columns[at])?, target, at as u32));
            let Some(hub) = self.hubs.get(&node) else {
                edges.extend(row.filter_map(induced));
                continue;
            };
            let mut found = Vec::from_iter(hub.edges_from(&nodes).map(|(source, at)| (source, target, at)));
            found.sort_unstable_by_key(|&(.., at)| at);
            edges.extend(found);
        }
        edges.iter_mut().for_each(|(.., at)| *at = positions[*at as usize]);
        (nodes, edges)
    }

    /// The number of trials that contained a node (`kind` 0) or an edge (`kind` 1), but at least one.
    fn times_seen(&self, kind: usize, id: u32) -> f32 {
        self.seen[kind][id as usize].max(1) as f32
    }

    fn edge_weights(&self, (nodes, edges): &Induced, topology: &Topology) -> Vec<f32> {
        let whole = self.graph.edges();
        let (own, rows, degrees) =
            (whole.fields.weights(), whole.topology.adjacency(End::Target).view(), topology.degrees(End::Target));
        let weight = |&(_, target, edge): &(u32, u32, u32)| {
            let node = nodes[target as usize];
            let share = if self.config.weights == WalkWeights::Mean {
                degrees[target as usize] as f32 / rows.row(node as usize).len() as f32
            } else {
                1.0
            };
            own.map_or(1.0, |own| own[edge as usize]) * share * self.times_seen(0, node) / self.times_seen(1, edge)
        };
        edges.iter().map(weight).collect()
    }
}

impl Sampler for WalkSampler {
    fn items(&self) -> &[u32] {
        &self.batches
    }

    fn max_batch_size(&self) -> usize {
        1
    }

    fn sample(&self, _: &[u32], seed: u64) -> Result<Sample, DataError> {
        // Use a different random stream from that of the trials, even if the two random seeds are equal.
        let induced = self.walk(&mut Random::seed_from_u64(Random::seed_from_u64(seed).random()));
        let (nodes, edges) = &induced;
        let edge_ids = Ids::new(self.graph.num_edges(), edges.iter().map(|edge| edge.2))?;
        let topology = Topology::from_edges(nodes.len(), edges.iter().map(|edge| (edge.0, edge.1)))?;
        let mut set = self.graph.edges().derive(topology, edge_ids.as_slice());
        if self.config.weights != WalkWeights::Unchanged {
            set.fields
                .insert(Role::Weights, Field::floats(1, self.edge_weights(&induced, &set.topology))?)?;
            set.topology = set.topology.with_parent_degrees(
                &nodes.iter().map(|&node| self.degrees[node as usize].max(0.0)).collect::<Vec<_>>(),
            )?;
        }
        let scored = &nodes[..nodes.partition_point(|&node| self.is_scored[node as usize])];
        let mut seeds = self.roots.seeds(scored, (0..scored.len() as u32).collect());
        let own = seeds.fields.weights();
        let weight = |(row, &node): (usize, &u32)| {
            own.map_or(1.0, |own| own[row]) * self.trials as f32 / self.times_seen(0, node)
        };
        let weights = Field::floats(1, scored.iter().enumerate().map(weight).collect())?;
        seeds.fields.insert(Role::Weights, weights)?;
        let part = self.graph.with_sets(vec![self.graph.nodes().select(nodes)], vec![set]);
        Ok(Sample {
            graph: Arc::new(SampledGraph::part(part, vec![Ids::new(self.graph.num_nodes(), nodes)?], vec![edge_ids])),
            seeds,
        })
    }
}

impl fmt::Debug for WalkSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WalkSampler")
            .field("config", &self.config)
            .field("trials", &self.trials)
            .finish_non_exhaustive()
    }
}
