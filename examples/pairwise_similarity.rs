//! Computes BiDAF's similarity matrix, which scores all pairs from two sequences. It uses the fused `Trilinear` layer,
//! or a naive implementation whose memory report shows what that costs.
//!
//! ```sh
//! cargo run --release --example pairwise_similarity
//! cargo run --release --example pairwise_similarity -- --naive --batch-size 8 --steps 3 --report naive
//! ```

use std::process::ExitCode;

use burn::{
    prelude::*,
    tensor::{DType, activation::log_softmax},
};
use burn_gnn::{
    memory::{CountingAllocator, TensorAllocator, check_fits, phase},
    prelude::*,
};
use burn_gnn_examples::{
    Failure, Objective, Outcome, OwnStep, Random, ScenarioFlags, Training, exit_code, fresh_batches,
};
use clap::Parser;
use rand::RngExt;

// The tests include this file, and install a counting allocator of their own.
#[cfg_attr(not(test), global_allocator)]
static ALLOCATOR: CountingAllocator<TensorAllocator> = CountingAllocator::wrapping(TensorAllocator::new());

const WIDTH: usize = 200;
const BATCHES_PER_EPOCH: usize = 50;

/// Trains BiDAF's similarity function to find which of 200 context positions each of 100 query positions is a noisy
/// copy of, and reports memory use and step time.
#[derive(Parser)]
pub struct Args {
    #[command(flatten)]
    flags: ScenarioFlags,
    /// The number of pairs of sequences in a batch. The default is 60, or 8 with --naive
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    /// Use the naive implementation, which applies a linear layer to the concatenated features of every pair, as BiDAF
    /// is usually written
    #[arg(long)]
    naive: bool,
}

#[derive(Debug, Clone)]
struct Sequences {
    /// `[batch, n, width]`.
    context: Tensor<3>,
    /// `[batch, m, width]`.
    query: Tensor<3>,
    /// `[batch, 1, m]`.
    origins: Tensor<3, Int>,
}

#[derive(Module, Debug)]
struct Model {
    similarity: Trilinear,
    is_naive: bool,
}

impl Model {
    /// Computes the same scores as `Trilinear` from the same weights, but builds a `[batch, n, m, 3 * width]` tensor.
    fn naive(&self, h: Tensor<3>, u: Tensor<3>) -> Tensor<3> {
        let ([batch, n, _], m) = (h.dims(), u.dims()[1]);
        let [h, u] = [h.unsqueeze_dim::<4>(2), u.unsqueeze_dim(1)].map(|x| x.expand([batch, n, m, WIDTH]));
        let products = {
            let _phase = phase("multiply");
            h.clone() * u.clone()
        };
        let joined = {
            let _phase = phase("cat");
            Tensor::cat(vec![h, u, products], 3)
        };
        let _phase = phase("linear");
        joined
            .flatten::<2>(0, 2)
            .matmul(self.similarity.weight.val().unsqueeze_dim(1))
            .reshape([batch, n, m])
    }
}

impl Objective for Model {
    type Batch = Sequences;

    fn loss(&self, Sequences { context, query, origins }: Sequences) -> Tensor<1> {
        let scores = if self.is_naive { self.naive(context, query) } else { self.similarity.forward(context, query) };
        let _phase = phase("loss");
        -log_softmax(scores, 1).gather(1, origins).mean()
    }
}

fn generate([batch, n, m]: [usize; 3], random: &mut Random, device: &Device) -> Sequences {
    let context = Vec::<f32>::from_iter((0..batch * n * WIDTH).map(|_| random.random_range(-1.0..1.0)));
    let origins = Vec::from_iter((0..batch * m).map(|_| random.random_range(0..n as i32)));
    let copy = |at: usize| {
        context[(at / WIDTH / m * n + origins[at / WIDTH] as usize) * WIDTH + at % WIDTH]
            + random.random_range(-2.0..2.0)
    };
    let query = Vec::from_iter((0..batch * m * WIDTH).map(copy));
    // In training the sequences require gradients, as an encoder's outputs would.
    let upload = |values, rows| {
        Tensor::from_data(TensorData::new(values, [batch, rows, WIDTH]), device).set_require_grad(device.is_autodiff())
    };
    Sequences {
        context: upload(context, n),
        query: upload(query, m),
        origins: Tensor::from_data(TensorData::new(origins, [batch, 1, m]), device),
    }
}

/// Runs the scenario.
pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let scenario = args.flags.start(100)?;
    let (device, seed) = (&scenario.device.clone(), args.flags.seed);
    let batch = args.batch_size.map_or(if args.naive { 8 } else { 60 }, |size| size as usize);
    let sizes @ [_, n, m] = [batch, args.flags.shrunk(200, 2), args.flags.shrunk(100, 1)];
    check_fits(&if args.naive { vec![batch, n, m, 3 * WIDTH] } else { vec![batch, n, WIDTH] }, DType::F32, device)?;

    let model = Model { similarity: TrilinearConfig::new(WIDTH).with_bias(false).init(device), is_naive: args.naive };
    let make = move |random: &mut Random, device: &Device| generate(sizes, random, device);
    let training = Training::new(
        fresh_batches(BATCHES_PER_EPOCH, seed, make),
        BATCHES_PER_EPOCH,
        fresh_batches(1, !seed, make),
        0.005,
    );
    scenario.train(OwnStep { model }, training)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).and_then(|outcome| args.flags.finish(&outcome)))
}
