//! Trains for a thousand steps, each on a new mini-batch of 100 random graphs, to show that step time and memory stay
//! flat.
//!
//! ```sh
//! cargo run --release --example changing_batches -- --layer cgconv
//! ```

use std::{process::ExitCode, sync::Arc};

use burn::{
    nn::{Linear, LinearConfig},
    prelude::*,
};
use burn_gnn::{
    data::{DataError, Field, GraphSampler, Labels, Role, Sample, Sampler},
    graph::Topology,
    memory::{CountingAllocator, TensorAllocator, phase},
    prelude::*,
    train::{Loader, Supervised, loss},
};
use burn_gnn_examples::{Failure, Outcome, Random, ScenarioFlags, Training, exit_code};
use clap::{Parser, ValueEnum};
use rand::{RngExt, SeedableRng};

// The tests include this file, and install a counting allocator of their own.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator<TensorAllocator> = CountingAllocator::wrapping(TensorAllocator::new());

const WIDTH: usize = 128;
const BATCHES_PER_EPOCH: usize = 100;

/// Classifies random graphs by the mean of their one noisy node feature, with a new mini-batch in each step, and
/// reports memory use and step time.
#[derive(Parser)]
pub struct Args {
    #[command(flatten)]
    flags: ScenarioFlags,
    /// The message passing layer, which has 1 input feature and 128 output features
    #[arg(long, value_enum, default_value_t = Layer::Sgc)]
    layer: Layer,
    /// What each step does: train the model, run the forward pass only, or also compute the gradient of the input. Only
    /// training changes the model
    #[arg(long, value_enum, default_value_t = Mode::Training)]
    mode: Mode,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layer {
    Sgc,
    Gat,
    Cgconv,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    Training,
    Inference,
    InputGradient,
}

/// A sampler whose every item is a whole mini-batch of random graphs, generated from the loader's seed.
#[derive(Debug)]
struct RandomGraphs {
    batches: Vec<u32>,
    graphs: usize,
    /// The mean number of nodes. Each graph has between 75% and 125% of this.
    nodes: usize,
}

impl RandomGraphs {
    /// An undirected Erdős–Rényi graph, in which each pair of nodes is connected with probability 0.5.
    fn graph(&self, class: f32, random: &mut Random) -> Result<GraphData, DataError> {
        let nodes = random.random_range(self.nodes * 3 / 4..=self.nodes * 5 / 4) as u32;
        let features = (0..nodes).map(|_| class - 0.5 + random.random_range(-3.0..3.0)).collect();
        let pairs = (0..nodes).flat_map(|one| (0..one).map(move |other| (one, other)));
        let edges = pairs.filter(|_| random.random()).flat_map(|(one, other)| [(one, other), (other, one)]);
        GraphData::new(Topology::from_edges(nodes as usize, edges)?)?
            .with_node_field(Role::Features, Field::floats(1, features)?)
    }
}

impl Sampler for RandomGraphs {
    fn items(&self) -> &[u32] {
        &self.batches
    }

    fn max_batch_size(&self) -> usize {
        1
    }

    fn sample(&self, _: &[u32], seed: u64) -> Result<Sample, DataError> {
        let mut random = Random::seed_from_u64(seed);
        let classes: Vec<f32> = (0..self.graphs).map(|_| f32::from(random.random::<bool>())).collect();
        let graphs: Vec<_> = classes.iter().map(|&class| self.graph(class, &mut random)).collect::<Result<_, _>>()?;
        let all = GraphSampler::of_graphs(&GraphDataset::new(&graphs, Labels::binary(1, classes)?)?, 0..self.graphs)?;
        all.sample(all.items(), seed)
    }
}

#[derive(Module, Debug)]
struct Model {
    layer: AnyLayer,
    pool: GlobalPool,
    output: Linear,
}

impl GraphLayer for Model {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        self.output.forward(self.pool.forward(self.layer.forward(x, &edges), edges.graph()))
    }
}

/// Runs the scenario.
pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let scenario = args.flags.start(1000)?;
    let device = &scenario.device.clone();
    let layer = match args.layer {
        Layer::Sgc => SgcConfig::new(1, WIDTH).init(device).into(),
        Layer::Gat => GatConfig::new(1, WIDTH).init(device).into(),
        Layer::Cgconv => CgConvConfig::new(1)
            .with_d_output(Some(WIDTH))
            .with_reduce(Reduce::Mean)
            .init(device)
            .into(),
    };
    let model = Model {
        layer,
        pool: GlobalPoolConfig::new(Reduce::Mean).init(),
        output: LinearConfig::new(WIDTH, 1).init(device),
    };
    let loader = |batches: usize, seed: u64, device: &Device| {
        let sampler = RandomGraphs {
            batches: vec![0; batches],
            graphs: args.flags.shrunk(100, 8),
            nodes: args.flags.shrunk(100, 20),
        };
        // Without prefetching threads, no mini-batch is in memory at the end of a step.
        Loader::new(sampler, device).with_seed(seed).with_workers(0)
    };
    let seed = args.flags.seed;
    if args.mode == Mode::Training {
        let [train, valid] =
            [(BATCHES_PER_EPOCH, seed), (1, !seed)].map(|(batches, seed)| Arc::new(loader(batches, seed, device)));
        return scenario.train(Supervised::new(model), Training::new(train, BATCHES_PER_EPOCH, valid, 0.003));
    }

    // Burn frees an autodiff graph only in a backward pass, so without one nothing may require a gradient.
    let wants_gradient = args.mode == Mode::InputGradient;
    let (model, device) = if wants_gradient {
        (model.no_grad(), device.clone())
    } else {
        (model.valid(), device.clone().without_autodiff())
    };
    let loader = loader(1, seed, &device);
    scenario.repeat(|| {
        let batch = loader.batches().next().ok_or("the loader is empty")??;
        let forward = phase("forward");
        let x = batch.inputs().set_require_grad(wants_gradient);
        let loss = loss::standard(model.forward(x.clone(), batch.edges()), &batch);
        drop(forward);
        if wants_gradient {
            let _phase = phase("backward");
            x.grad(&loss.backward()).ok_or("the input has no gradient")?;
        }
        Ok(loss.into_scalar())
    })
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).and_then(|outcome| args.flags.finish(&outcome)))
}
