//! Converts a generated graph to an on-disk store, trains GraphSAGE on it with neighbour sampling, and runs inference
//! for every node. Every stage uses far less memory than the size of the graph.
//!
//! ```sh
//! cargo run --release --example large_graph -- --nodes 10000000 --edges 100000000 --dir /big/disk/graph
//! ```

mod anonymous;
mod generate;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anonymous::{Cost, measure};
use burn::prelude::*;
use burn_gnn::{
    data::{GraphReader, LabelKind, Precision, Role, StoreWriter, read_store},
    memory::CountingAllocator,
    prelude::*,
    train::Layerwise,
};
use burn_gnn_examples::{DeviceName, Failure, LimitFlag, Report, exit_code};
use clap::{Parser, builder::RangedU64ValueParser};
use generate::{CLASSES, Sizes};

// A memory limit then counts the heap, and not the store's mapped pages.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const HIDDEN: usize = 64;

/// Generates a large graph, and trains GraphSAGE on it with neighbour sampling while the graph stays on disk. A
/// memory limit applies to the heap during training.
#[derive(Parser)]
pub struct Args {
    /// The number of nodes
    #[arg(long, value_name = "N", value_parser = count(100))]
    nodes: usize,
    /// The number of edges
    #[arg(long, value_name = "E", value_parser = count(1))]
    edges: usize,
    /// The folder for the stores `graph` and `outputs`. During the run it needs about 9 bytes of disk space for each
    /// feature of each node, and 40 bytes for each edge
    #[arg(long, value_name = "PATH")]
    dir: PathBuf,
    /// The number of features per node
    #[arg(long, default_value_t = 128, value_parser = count(1))]
    features: usize,
    /// The precision in which the features are stored
    #[arg(long, value_enum, default_value_t = Stored::F32)]
    precision: Stored,
    /// The maximum number of training nodes (seed nodes)
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = count(1))]
    seeds: usize,
    /// The number of training epochs
    #[arg(long, default_value_t = 1, value_parser = count(1))]
    epochs: usize,
    /// The random seed for the graph, weight initialisation and sampling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    limit: LimitFlag,
    /// The device to train on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

fn count(least: u64) -> RangedU64ValueParser<usize> {
    (least..=i32::MAX as u64).into()
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stored {
    F32,
    F16,
    Bf16,
}

#[derive(Module, Debug)]
struct Model {
    layers: [Sage; 2],
}

impl GraphModel for Model {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let hidden = self.layers[0].forward(batch.inputs(), batch.layer(0));
        self.layers[1].forward(hidden, batch.layer(1))
    }
}

fn convert(files: &Path, args: &Args) -> Result<(), Failure> {
    let store = StoreWriter::create(args.dir.join("graph"))?.with_precision(match args.precision {
        Stored::F32 => Precision::F32,
        Stored::F16 => Precision::F16,
        Stored::Bf16 => Precision::Bf16,
    });
    let reader = GraphReader::new()
        .with_edges(files.join("edges.csv"))
        .with_nodes(files.join("features.npy"))
        .with_nodes(files.join("labels.csv"));
    let graph = store.read(&reader)?;
    Ok(store.finish(&graph)?)
}

/// Opens the store as a data set. The training nodes are spread over the whole graph, with an odd stride so that every
/// class has some.
fn open(args: &Args) -> Result<NodeDataset, Failure> {
    let graph = read_store(args.dir.join("graph"))?;
    let gap = (args.nodes / args.seeds).max(2) | 1;
    let seeds = (0..args.nodes).step_by(gap).take(args.seeds);
    let held_out = (1..args.nodes).step_by(gap).take(args.seeds);
    Ok(NodeDataset::from_field(graph, "class", LabelKind::Classes)?
        .with_split(Split::Train, seeds)?
        .with_split(Split::Test, held_out)?)
}

fn train(dataset: &NodeDataset, args: &Args, device: &Device) -> Result<Model, Failure> {
    let hidden = SageConfig::new(args.features, HIDDEN).with_activation(Activation::Relu);
    let layers = [hidden, SageConfig::new(HIDDEN, CLASSES)].map(|layer| layer.init(device));
    let task = NodeTask::new(dataset.clone(), device)
        .with_neighbors(Neighbors::new([10, 5]).with_blocks(true))
        .with_epochs(args.epochs)
        .with_seed(args.seed);
    let task = args.limit.memory_limit.into_iter().fold(task, NodeTask::with_memory_limit);
    Ok(task.fit(Model { layers }, FusedAdamConfig::new().init(), 0.01)?)
}

/// Runs layer-wise inference, and writes every node's outputs to a separate store.
fn infer(model: &Model, graph: &GraphData, args: &Args, device: &Device) -> Result<(), Failure> {
    let store = StoreWriter::create(args.dir.join("outputs"))?;
    let outputs = Layerwise::new(device)
        .run_into(&store, graph, 2, |layer, batch| model.layers[layer].forward(batch.inputs(), batch.layer(0)))?;
    Ok(store.finish(&GraphData::from_sets([outputs.nodes().clone()], [])?)?)
}

fn accuracy(dataset: &NodeDataset, args: &Args) -> Result<f64, Failure> {
    let (outputs, nodes) = (read_store(args.dir.join("outputs"))?, dataset.split(Split::Test));
    let scores = outputs.nodes().fields().require(Role::Features)?.select(nodes);
    let is_right = |(scores, &node): (&[f32], &u32)| {
        let class = dataset.labels().class(node as usize);
        class.is_some_and(|class| scores.iter().all(|&score| score <= scores[class as usize]))
    };
    let right = scores.to_floats().chunks(CLASSES).zip(nodes).map(is_right).filter(|&is| is).count();
    Ok(right as f64 / nodes.len() as f64)
}

/// Runs every stage.
pub fn run(args: &Args) -> Result<Report, Failure> {
    let device = args.device.open()?.autodiff();
    device.seed(args.seed);
    let cannot_write = |error| format!("cannot write in {}: {error}", args.dir.display());
    fs::create_dir_all(&args.dir).map_err(cannot_write)?;
    let files = tempfile::tempdir_in(&args.dir).map_err(cannot_write)?;
    let sizes = Sizes { nodes: args.nodes, edges: args.edges, features: args.features };
    generate::write(files.path(), &sizes, args.seed).map_err(cannot_write)?;

    let (converted, converting) = measure(|| convert(files.path(), args));
    converted?;
    drop(files);
    let (dataset, opening) = measure(|| open(args));
    let dataset = dataset?;
    let (model, training) = measure(|| train(&dataset, args, &device));
    let model = model?;
    let (inferred, inferring) = measure(|| infer(&model, dataset.graph(), args, &device));
    inferred?;

    let seeds = dataset.split(Split::Train).len() * args.epochs;
    let report = Report::default()
        .with("test_accuracy", accuracy(&dataset, args)?)
        .with("seeds_per_second", seeds as f64 / training.seconds);
    let stages = [("convert", converting), ("open", opening), ("train", training), ("infer", inferring)];
    Ok(stages.into_iter().fold(report, with_cost))
}

fn with_cost(report: Report, (stage, cost): (&str, Cost)) -> Report {
    let report = report.with(format!("{stage}_seconds"), cost.seconds);
    match cost.peak_mib {
        Some(peak) => report.with(format!("{stage}_anonymous_mib"), peak),
        None => report,
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|report| report.print(args.json)))
}
