//! Link prediction with an R-GCN, on sampled mini-batches of a graph with four node types. It shows that a long run
//! leaks no memory.
//!
//! ```sh
//! cargo run --release --example rgcn_link_prediction -- --layers 3
//! ```

use std::process::ExitCode;

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::{
    data::{DataError, EdgeSet, EdgeSplit, Field, LinkSampler, Negatives, NodeSet, Role},
    graph::Topology,
    memory::{CountingAllocator, TensorAllocator},
    prelude::*,
    train::{Loader, Supervised},
};
use burn_gnn_examples::{Failure, LimitFlag, Outcome, Random, ScenarioFlags, Training, exit_code};
use clap::Parser;
use rand::{RngExt, SeedableRng};

// The tests include this file, and install a counting allocator of their own.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator<TensorAllocator> = CountingAllocator::wrapping(TensorAllocator::new());

const NODES: [(&str, usize); 4] = [("user", 10_000), ("item", 8_000), ("tag", 5_000), ("shop", 2_000)];
/// Each relation's source type, name, target type and number of edges. The types are positions in `NODES`.
const RELATIONS: [(usize, &str, usize, usize); 8] = [
    (0, "buys", 1, 14_000),
    (1, "is shown to", 0, 12_000),
    (0, "follows", 0, 8_000),
    (1, "has", 2, 7_000),
    (2, "marks", 1, 6_000),
    (3, "sells", 1, 4_000),
    (0, "visits", 3, 3_000),
    (2, "interests", 0, 3_000),
];
/// A node's group is its id modulo this. Most edges stay within a group.
const GROUPS: usize = 16;
const WIDTH: usize = 64;

/// Trains an R-GCN to predict the links of eight relations, with new negative samples in each step and validation after
/// each epoch. Reports memory use and step time.
#[derive(Parser)]
pub struct Args {
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    limit: LimitFlag,
    /// The number of message passing layers
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    layers: u8,
}

fn generate(flags: &ScenarioFlags) -> Result<GraphData, DataError> {
    let (mut random, counts) = (Random::seed_from_u64(flags.seed), NODES.map(|(_, count)| flags.shrunk(count, GROUPS)));
    let mut nodes = Vec::new();
    for ((name, _), count) in NODES.into_iter().zip(counts) {
        let hints = (0..count * GROUPS)
            .map(|at| f32::from(at / GROUPS % GROUPS == at % GROUPS) + random.random_range(-0.6..0.6));
        nodes.push(NodeSet::new(name, count).with_field(Role::Features, Field::floats(GROUPS, hints.collect())?)?);
    }
    let mut edges = Vec::new();
    for (from, name, to, count) in RELATIONS {
        let [sources, targets] = [counts[from], counts[to]];
        let edge = |_| {
            let source = random.random_range(0..sources);
            let group = if random.random_bool(0.9) { source % GROUPS } else { random.random_range(0..GROUPS) };
            (source, random.random_range(0..targets / GROUPS) * GROUPS + group)
        };
        let ends = if from == to { Nodes::Square(sources) } else { Nodes::Bipartite { sources, targets } };
        edges.push(EdgeSet::new(
            (NODES[from].0, name, NODES[to].0),
            Topology::from_edges(ends, (0..flags.shrunk(count, 40)).map(edge))?,
        ));
    }
    GraphData::from_sets(nodes, edges)
}

/// An R-GCN layer: a convolution for each relation, and one self-loop weight and bias that all node types share.
#[derive(Module, Debug)]
struct Layer {
    relations: Hetero<Sage>,
    self_loop: Linear,
    epilogue: Epilogue,
}

#[derive(Module, Debug)]
struct Encoder {
    layers: Vec<Layer>,
}

impl Encoder {
    fn new(graph: &GraphData, depth: usize, device: &Device) -> Self {
        let layer = |number: usize| {
            let d_input = if number == 0 { GROUPS } else { WIDTH };
            let convolution = SageConfig::new(d_input, WIDTH).with_root_weight(false).with_bias(false);
            let epilogue = if number + 1 < depth {
                EpilogueConfig::new().with_activation(Activation::Relu).with_dropout(0.2)
            } else {
                EpilogueConfig::new()
            };
            Layer {
                relations: HeteroConfig::new()
                    .init(graph.relations().into_iter().map(|relation| (relation, convolution.init(device)))),
                self_loop: LinearConfig::new(d_input, WIDTH).init(device),
                epilogue: epilogue.init(),
            }
        };
        Self { layers: (0..depth).map(layer).collect() }
    }
}

impl GraphModel for Encoder {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        self.layers.iter().fold(batch.inputs_by_type(), |x, layer| {
            let incoming = layer.relations.forward(x.clone(), &batch.hetero());
            // Unlike `Linear::forward`, `FeedForward::forward` accepts a node type that has no nodes in the mini-batch.
            incoming.map(|name, incoming| {
                layer.epilogue.forward(incoming + FeedForward::forward(&layer.self_loop, x[name].clone()))
            })
        })
    }
}

/// Runs the scenario.
pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let scenario = args.flags.start(1000)?;
    let (device, depth) = (&scenario.device.clone(), usize::from(args.layers));
    let dataset = EdgeSplit::new(0.02, 0.0).with_seed(args.flags.seed).apply(&generate(&args.flags)?)?;
    let model = LinkModel::new(
        Encoder::new(dataset.graph(Split::Train), depth, device),
        DistMultConfig::new(WIDTH, RELATIONS.len()).init(device),
    );

    let batch_size = args.flags.shrunk(1024, 64);
    let loader = |split| -> Result<_, DataError> {
        let sampler = LinkSampler::new(&dataset, split)
            .with_negatives(Negatives::new(1))
            .with_exclusion(split == Split::Train);
        let loader = Loader::new(sampler.with_neighbors(&Neighbors::new(vec![10; depth]))?, device);
        // Without prefetching threads, no mini-batch is in memory at the end of a step.
        Ok(loader
            .with_batch_size(batch_size)
            .with_shuffle(true)
            .with_seed(args.flags.seed)
            .with_workers(0))
    };
    let loaders = [loader(Split::Train)?, loader(Split::Valid)?];
    let batches = dataset.links(Split::Train).len().div_ceil(batch_size);
    let (model, training) = Training::of_loaders(Supervised::new(model), loaders, batches, 0.01, &args.limit)?;
    scenario.train(model, training)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).and_then(|outcome| args.flags.finish(&outcome)))
}
