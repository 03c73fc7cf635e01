//! A weighted graph convolution over 80 time steps on a complete graph of 600 nodes, as in DNNTSP. Its
//! `[edges, steps, features]` messages would take 3.7 GB, but are never materialised.
//!
//! ```sh
//! cargo run --release --example temporal_convolution -- --nodes 100,250,400
//! cargo run --release --example temporal_convolution --features wgpu -- --device wgpu --graph-device cpu
//! ```

use std::process::ExitCode;

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
    tensor::DType,
};
use burn_gnn::{
    memory::{CountingAllocator, TensorAllocator, check_fits, phase},
    prelude::*,
};
use burn_gnn_examples::{
    DeviceName, Failure, Objective, Outcome, OwnStep, Random, ScenarioFlags, Training, exit_code, fresh_batches,
};
use clap::Parser;
use rand::{RngExt, SeedableRng};

// The tests include this file, and install a counting allocator of their own.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator<TensorAllocator> = CountingAllocator::wrapping(TensorAllocator::new());

const TIMES: usize = 80;
const WIDTH: usize = 32;
const BATCHES_PER_EPOCH: usize = 50;

/// Trains a temporal graph convolution to predict, for each node and time step, the weighted sum of a hidden score over
/// its neighbours. Reports memory use and step time.
#[derive(Parser)]
pub struct Args {
    #[command(flatten)]
    flags: ScenarioFlags,
    /// The number of nodes of each complete graph in the batch, separated by commas
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "600", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Vec<u32>,
    /// Give each time step its own node features. By default all time steps share them
    #[arg(long)]
    features_per_step: bool,
    /// Keep the graph and its edge weights on this device, and run message passing there. The default is the device of
    /// --device
    #[arg(long, value_enum)]
    graph_device: Option<DeviceName>,
}

#[derive(Debug, Clone)]
struct Series {
    /// `[nodes, 1 or times, width]`.
    features: Tensor<3>,
    /// The graph, with `[edges, times]` edge weights.
    edges: Edges,
    /// `[nodes, times, 1]`.
    targets: Tensor<3>,
}

/// Aggregates on the graph's device. Burn's `to_device` is differentiable, and does nothing if the tensor is already
/// there.
fn convolve(x: Tensor<3>, edges: &Edges) -> Tensor<3> {
    let (_phase, home) = (phase("convolution"), x.device());
    ops::aggregate(x.to_device(edges.graph().device()), edges, Reduce::Sum).to_device(&home)
}

#[derive(Module, Debug)]
struct Model {
    input: Linear,
    output: Linear,
}

impl Objective for Model {
    type Batch = Series;

    fn loss(&self, series: Series) -> Tensor<1> {
        let hidden = convolve(self.input.forward(series.features), &series.edges);
        (self.output.forward(hidden) - series.targets).square().mean()
    }
}

/// Generates a batch of complete graphs. Each edge has a weight for each time step, and 60% of the weights are zero.
fn generate(sizes: &[usize], random: &mut Random, device: &Device) -> Result<Edges, Failure> {
    let dims = [sizes.iter().map(|nodes| nodes * nodes).sum(), TIMES];
    check_fits(&dims, DType::F32, device)?;
    let graphs: Vec<_> = sizes
        .iter()
        .map(|&nodes| Graph::complete(nodes, true, device))
        .collect::<Result<_, _>>()?;
    let mut weights = Vec::with_capacity(dims[0] * TIMES);
    for &nodes in sizes {
        // This scale gives a weighted sum about the same magnitude as the values that are summed.
        let most = (7.5 / nodes as f32).sqrt();
        weights.extend((0..nodes * nodes * TIMES).map(|_| (random.random::<f32>() - 0.6).max(0.0) / 0.4 * most));
    }
    Ok(Graph::batch(&graphs)?.weighted(Tensor::<2>::from_data(TensorData::new(weights, dims), device)))
}

/// Runs the scenario.
pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let scenario = args.flags.start(200)?;
    let (device, seed) = (&scenario.device.clone(), args.flags.seed);
    let graph_device = args.graph_device.map_or(Ok(device.clone().without_autodiff()), DeviceName::open)?;
    let sizes = Vec::from_iter(args.nodes.iter().map(|&nodes| args.flags.shrunk(nodes as usize, 1)));
    let edges = generate(&sizes, &mut Random::seed_from_u64(seed), &graph_device)?;

    let dims = [edges.graph().num_sources(), if args.features_per_step { TIMES } else { 1 }, WIDTH];
    let make = move |random: &mut Random, device: &Device| {
        let values = Vec::<f32>::from_iter((0..dims.iter().product()).map(|_| random.random_range(-1.0..1.0)));
        let features = Tensor::<3>::from_data(TensorData::new(values, dims), device);
        let scores = features.clone().narrow(2, 0, 1) - features.clone().narrow(2, 1, 1);
        Series { targets: convolve(scores, &edges), features, edges: edges.clone() }
    };
    let model = Model {
        input: LinearConfig::new(WIDTH, WIDTH).with_bias(false).init(device),
        output: LinearConfig::new(WIDTH, 1).init(device),
    };
    let (train, valid) = (fresh_batches(BATCHES_PER_EPOCH, seed, make.clone()), fresh_batches(1, !seed, make));
    scenario.train(OwnStep { model }, Training::new(train, BATCHES_PER_EPOCH, valid, 0.01))
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).and_then(|outcome| args.flags.finish(&outcome)))
}
