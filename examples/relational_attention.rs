//! Trains two layers of relational graph attention (RGAT) for link prediction, in mixed precision, with neighbour
//! sampling at fan-outs of 1024 and 512.
//!
//! ```sh
//! cargo run --release --example relational_attention -- --precision bf16 --recompute
//! ```

use std::process::ExitCode;

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
    tensor::activation::log_sigmoid,
};
use burn_gnn::{
    data::{DataError, Field, Labels, LinkSampler, Links, Role},
    graph::Topology,
    memory::{CountingAllocator, TensorAllocator},
    message::recompute,
    prelude::*,
    train::{Loader, MixedPrecision, Supervised},
};
use burn_gnn_examples::{
    DeviceName, Failure, LimitFlag, Outcome, Random, ScenarioFlags, Training, exit_code, parse_fanout,
};
use clap::{Parser, ValueEnum};
use rand::{RngExt, SeedableRng};

// The tests include this file, and install a counting allocator of their own.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator<TensorAllocator> = CountingAllocator::wrapping(TensorAllocator::new());

const FEATURES: usize = 256;
const HEADS: usize = 4;
const RELATIONS: usize = 16;
const BATCH_SIZE: usize = 4;
const BATCHES_PER_EPOCH: usize = 100;
/// The weight in the loss of each class of node pair.
const CLASS_WEIGHTS: [f32; 3] = [0.5, 1.0, 1.5];

/// Trains relational graph attention to predict whether either node of a pair belongs to a hidden class, which a node's
/// neighbours mostly share. Reports memory use and step time.
#[derive(Parser)]
pub struct Args {
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    limit: LimitFlag,
    /// The number of incoming edges to sample per node, at each of the two hops
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1024,512", value_parser = parse_fanout, allow_hyphen_values = true)]
    fanout: Vec<usize>,
    /// The precision to compute in. The default is f16 if the device supports it, and otherwise f32
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    /// The number of mini-batches whose gradients are accumulated for one optimiser step
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    accumulate: u16,
    /// Use gradient checkpointing: recompute each layer in the backward pass instead of keeping its intermediate
    /// tensors
    #[arg(long)]
    recompute: bool,
    /// Limit each sampled mini-batch to this many edges
    #[arg(long, value_name = "EDGES")]
    budget: Option<usize>,
    /// Also train on this device, with data parallelism. The flag may be repeated
    #[arg(long, value_enum, value_name = "DEVICE", conflicts_with = "memory_limit")]
    also_on: Vec<DeviceName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
    Bf16,
}

/// Generates a graph of 100,000 nodes and 2 million edges. Nodes with low ids are hubs, and nodes with odd ids belong
/// to the hidden class.
fn generate(flags: &ScenarioFlags) -> Result<LinkDataset, DataError> {
    let (mut random, nodes) = (Random::seed_from_u64(flags.seed), flags.shrunk(100_000, 100));
    let skewed = |random: &mut Random| (random.random::<f64>().powi(4) * nodes as f64) as usize;
    let edge = |_| {
        let (source, target) = (skewed(&mut random), skewed(&mut random));
        (if random.random_bool(0.8) { (source & !1 | target & 1).min(nodes - 1) } else { source }, target)
    };
    let topology = Topology::from_edges(nodes, (0..20 * nodes).map(edge))?;
    let relations = (0..20 * nodes).map(|_| random.random_range(0..RELATIONS as u32)).collect();
    // Each feature is weakly correlated with the hidden class, positively or negatively.
    let hints = (0..nodes * FEATURES)
        .map(|at| if (at / FEATURES + at).is_multiple_of(2) { 0.06 } else { -0.06 } + random.random_range(-1.0..1.0));
    let graph = GraphData::new(topology)?
        .with_node_field(Role::Features, Field::floats(FEATURES, hints.collect())?)?
        .with_edge_field(Role::Relations, Field::codes([RELATIONS], relations)?)?;

    let mut links = |count: usize| {
        let pairs = Vec::from_iter((0..count).map(|_| (skewed(&mut random), skewed(&mut random))));
        let labels = pairs.iter().map(|(source, target)| ((source | target) & 1) as f32).collect();
        let classes = (0..count).map(|_| random.random_range(0..CLASS_WEIGHTS.len() as u32)).collect();
        Links::new(pairs)?
            .with_labels(Labels::binary(1, labels)?)?
            .with_field("class", Field::codes([CLASS_WEIGHTS.len()], classes)?)
    };
    LinkDataset::new(graph)
        .with_links(Split::Train, links(BATCH_SIZE * BATCHES_PER_EPOCH)?)?
        .with_links(Split::Valid, links(4 * BATCH_SIZE)?)
}

#[derive(Module, Debug)]
struct Encoder {
    layers: Vec<Rgat>,
    skip: Linear,
    recomputes: bool,
}

impl GraphModel for Encoder {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let attended = self.layers.iter().enumerate().fold(batch.inputs(), |x, (number, layer)| {
            let edges = batch.layer(number);
            if self.recomputes {
                recompute(layer, [x], move |layer, [x]| layer.forward(x, &edges))
            } else {
                layer.forward(x, edges)
            }
        });
        // A block's targets are the first of its sources.
        self.skip.forward(batch.inputs().narrow(0, 0, attended.dims()[0])) + attended
    }
}

/// A weighted binary cross-entropy, which selects the mini-batch's links of each class in turn and weights their loss.
fn loss_by_class(logits: Tensor<2>, batch: &Batch) -> Tensor<1> {
    let classes = batch.seeds().fields.get("class").and_then(Field::as_codes).unwrap_or_default();
    let margins = logits * (batch.labels() * 2.0 - 1.0);
    let of_class = (0..)
        .zip(CLASS_WEIGHTS)
        .filter(|(class, _)| classes.contains(class))
        .map(|(class, weight)| {
            let rows =
                Index::new(classes.len(), (0..classes.len()).filter(|&row| classes[row] == class), batch.device());
            log_sigmoid(ops::gather(margins.clone(), &rows.expect("the rows are the batch's"))).sum() * -weight
        });
    Tensor::cat(of_class.collect(), 0).sum() / classes.len() as f32
}

/// Runs the scenario.
pub fn run(args: &Args) -> Result<Outcome, Failure> {
    if args.fanout.len() != 2 {
        return Err(format!("--fanout needs a number for each of the two layers, not {}", args.fanout.len()).into());
    }
    let scenario = args.flags.start(300)?;
    let device = &scenario.device.clone();
    let other_devices: Vec<_> = args.also_on.iter().map(|name| name.open()).collect::<Result<_, _>>()?;
    let usable = |precision: MixedPrecision| {
        other_devices
            .iter()
            .chain([device])
            .try_for_each(|device| precision.check(device))
            .map(|()| precision)
    };
    let precision = match args.precision {
        None => usable(MixedPrecision::f16()).ok(),
        Some(Precision::F32) => None,
        Some(Precision::F16) => Some(usable(MixedPrecision::f16())?),
        Some(Precision::Bf16) => Some(usable(MixedPrecision::bf16())?),
    };

    let layer = |d_input, d_output| RgatConfig::new(d_input, d_output, RELATIONS).with_heads(HEADS);
    let encoder = Encoder {
        layers: vec![
            layer(FEATURES, 32).with_activation(Activation::Relu).init(device),
            layer(HEADS * 32, 16).init(device),
        ],
        skip: LinearConfig::new(FEATURES, HEADS * 16).init(device),
        recomputes: args.recompute,
    };
    let model = Supervised::new(LinkModel::new(encoder, MlpDecoderConfig::new(HEADS * 16, 32).init(device)))
        .with_loss(loss_by_class);
    let model = precision.iter().cloned().fold(model, Supervised::with_mixed_precision);

    let (dataset, neighbors) = (generate(&args.flags)?, Neighbors::new(args.fanout.clone()).with_blocks(true));
    let neighbors = args
        .budget
        .into_iter()
        .fold(neighbors, |neighbors, edges| neighbors.with_budget(usize::MAX, edges));
    let loader = |split| -> Result<_, DataError> {
        let loader = Loader::new(LinkSampler::new(&dataset, split).with_neighbors(&neighbors)?, device);
        // Without prefetching threads, no mini-batch is in memory at the end of a step.
        Ok(loader
            .with_batch_size(BATCH_SIZE)
            .with_shuffle(true)
            .with_seed(args.flags.seed)
            .with_workers(0))
    };
    let loaders = [loader(Split::Train)?, loader(Split::Valid)?];
    let (model, training) = Training::of_loaders(model, loaders, BATCHES_PER_EPOCH, 0.001, &args.limit)?;
    let outcome =
        scenario.train(model, Training { accumulation: args.accumulate.into(), other_devices, ..training })?;
    if let Some(precision) = precision {
        eprintln!(
            "{}: {} steps skipped, loss scale {}",
            precision.dtype().name(),
            precision.skipped_steps(),
            precision.loss_scale()
        );
    }
    Ok(outcome)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).and_then(|outcome| args.flags.finish(&outcome)))
}
