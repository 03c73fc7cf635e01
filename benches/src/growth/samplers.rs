//! An epoch of each sampler, with the indexing before it.

use burn::prelude::*;
use burn_gnn::{
    data::{
        DataError, EdgeSplit, Field, GraphDataset, GraphSampler, Labels, LinkSampler, Links, Negatives, NodeSampler,
        RandomWalks, Role, Sampler, TimeBound, WalkSampler,
    },
    graph::Topology,
    prelude::*,
};

use super::{Case, Failure, Job, scattered_edges};

const BATCH_SIZE: usize = 256;
const FANOUTS: [usize; 2] = [5, 5];
/// At a tenth of this a graph fits a core's own cache, and ten times that would measure the cache and not the sampler.
const NODES: usize = 200_000;
/// A star has few edges for its nodes. It needs this many leaves not to fit the last-level cache.
const LEAVES: usize = 1_000_000;

pub const CASES: &[Case] = &[
    ("neighbours: nodes", NODES, |size| around(scattered(size)?, Neighbors::new(FANOUTS))),
    ("neighbours: a hub's degree", LEAVES, |size| around(star(size)?, Neighbors::new(FANOUTS))),
    ("neighbours in time: a hub's degree", LEAVES, |size| {
        around(star(size)?, Neighbors::new(FANOUTS).with_time_bound(TimeBound::Before))
    }),
    ("weighted, in time: a hub's degree", LEAVES, |size| {
        around(star(size)?, Neighbors::new(FANOUTS).with_time_bound(TimeBound::Before).with_weights(Role::Weights))
    }),
    ("fan-outs by relation: relations and nodes", 100, |size| {
        let codes = Field::codes([size], Vec::from_iter((0..1000 * size).map(|edge| (edge % size) as u32)))?;
        let graph = scattered(100 * size)?.with_edge_field(Role::Relations, codes)?;
        let neighbors =
            (0..size).fold(Neighbors::new(FANOUTS), |all, relation| all.with_relation(relation.to_string(), FANOUTS));
        // Only the index, since each batch asks each relation.
        Ok(Box::new(move || Ok(NodeSampler::of_type(&graph, "node")?.with_neighbors(&neighbors).map(drop)?)))
    }),
    ("links: a hub's degree", LEAVES, |size| {
        let dataset =
            LinkDataset::new(star(size)?).with_links(Split::Train, Links::new((1..=size).map(|leaf| (leaf, 0)))?)?;
        epoch(move || {
            let sampler = LinkSampler::new(&dataset, Split::Train).with_negatives(Negatives::new(1).with_strict(false));
            Ok(sampler.with_neighbors(&Neighbors::new(FANOUTS))?.with_exclusion(true))
        })
    }),
    ("random walks: a hub's degree", LEAVES, |size| {
        let labels = Labels::classes(2, (0..=size as u32).map(|node| node % 2))?;
        let dataset = NodeDataset::new(star(size)?, labels)?.with_split(Split::Train, 0..=size)?;
        epoch(move || WalkSampler::new(&dataset, Split::Train, RandomWalks::new(100, 2).with_coverage(5)))
    }),
    ("graphs: graphs", 10_000, |size| {
        let dataset = GraphDataset::unlabelled(&vec![scattered(10)?; size])?;
        epoch(move || GraphSampler::of_graphs(&dataset, 0..size))
    }),
    ("links, an epoch: nodes", 10_000, |size| link_epoch(size, 0.0)),
    ("links, an epoch and its validation: nodes", 10_000, |size| link_epoch(size, 0.1)),
];

fn scattered(nodes: usize) -> Result<GraphData, DataError> {
    GraphData::new(Topology::from_edges(nodes, scattered_edges(10 * nodes))?)
}

/// Node 0 and each other are joined both ways, and each node has a time of its own.
fn star(leaves: usize) -> Result<GraphData, DataError> {
    let topology = Topology::from_edges(leaves + 1, (1..=leaves).flat_map(|leaf| [(leaf, 0), (0, leaf)]))?;
    let weights = Field::floats(1, (0..2 * leaves).map(|edge| 1.0 + (edge % 3) as f32).collect())?;
    let times = Field::numbers((0..=leaves).map(|node| node as f64).collect());
    GraphData::new(topology)?
        .with_edge_field(Role::Weights, weights)?
        .with_node_field(Role::Times, times)
}

fn around(graph: GraphData, neighbors: Neighbors) -> Result<Job, Failure> {
    epoch(move || NodeSampler::of_type(&graph, "node")?.with_neighbors(&neighbors))
}

/// With the degrees that GCN would ask for.
fn epoch<S: Sampler>(make: impl Fn() -> Result<S, DataError> + 'static) -> Result<Job, Failure> {
    Ok(Box::new(move || {
        let sampler = make()?;
        for (items, seed) in sampler.items().chunks(BATCH_SIZE.min(sampler.max_batch_size())).zip(0..) {
            let sample = sampler.sample(items, seed)?;
            let sampling = sample.graph().edges().topology().sampling();
            std::hint::black_box(sampling.and_then(|sampling| Some(sampling.parent.as_ref()?.incoming(true))));
        }
        Ok(())
    }))
}

fn link_epoch(nodes: usize, valid: f64) -> Result<Job, Failure> {
    const WIDTH: usize = 32;
    let features = Field::floats(WIDTH, (0..nodes * WIDTH).map(|at| (at % 101) as f32 / 101.0).collect())?;
    let graph = scattered(nodes)?.with_node_field(Role::Features, features)?;
    let device = Device::flex().autodiff();
    let task = LinkTask::new(EdgeSplit::new(valid, 0.2 - valid).apply(&graph)?, &device)
        .with_epochs(1)
        .with_progress(false);
    Ok(Box::new(move || {
        let model = LinkModel::new(GcnConfig::new(WIDTH, WIDTH).init(&device), DotProduct::new());
        Ok(task.fit(model, FusedAdamConfig::new().init(), 0.01).map(drop)?)
    }))
}
