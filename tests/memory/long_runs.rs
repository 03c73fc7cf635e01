//! A new number of nodes and edges in each step, with evaluation in between.

use std::{collections::HashSet, env, time::Instant};

use burn::{
    optim::{GradientsParams, SgdConfig},
    prelude::*,
};
use burn_gnn::{
    memory::{TensorAllocator, Tracker, release},
    prelude::*,
};
use burn_gnn_tests::{devices, gpu};
#[cfg(feature = "gpu")]
use cubecl::launched::LaunchedKernels;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::Counter;

/// The CPU compiles no kernels at run time.
#[cfg(not(feature = "gpu"))]
struct LaunchedKernels;

#[cfg(not(feature = "gpu"))]
impl LaunchedKernels {
    fn new() -> Self {
        Self
    }

    fn finish(self) -> HashSet<()> {
        HashSet::new()
    }
}

const WIDTH: usize = 8;

#[derive(Module, Debug)]
struct Model {
    gcn: Gcn,
    gat: Gat,
    rgcn: Rgcn,
}

impl Model {
    fn loss(&self, random: &mut Xoshiro256PlusPlus, device: &Device) -> Tensor<1> {
        let nodes = random.random_range(100..3000);
        let edges = random.random_range(nodes..4 * nodes);
        // With a hub in some.
        let graph = Graph::from_edges(
            nodes,
            (0..edges).map(|edge| {
                (random.random_range(0..nodes), if edge % 12 == 0 { 0 } else { random.random_range(0..nodes) })
            }),
            device,
        )
        .unwrap();
        let relations = Index::new(3, (0..edges).map(|_| random.random_range(0..3u32)), device).unwrap();
        let x = self.gat.forward(self.gcn.forward(Tensor::ones([nodes, 4], device), &graph), &graph);
        self.rgcn.forward(x, graph.with_relations(&relations)).square().mean()
    }
}

/// One tenth of a run.
#[derive(Debug, Clone, Copy, Default)]
struct Tenth {
    least_live: u64,
    reserved: u64,
    least_on_host: usize,
    /// Of the run so far.
    kernels: usize,
}

/// `BURN_GNN_STEPS=10000` gives the full length.
#[test]
fn bytes_and_kernels_level_off() {
    let (counter, steps) =
        (Counter::exclusive(), env::var("BURN_GNN_STEPS").map_or(200, |steps| steps.parse().unwrap()));
    for device in &devices() {
        release(device);
        let mut model = Model {
            gcn: GcnConfig::new(4, WIDTH).with_activation(Activation::Relu).with_dropout(0.1).init(device),
            gat: GatConfig::new(WIDTH, WIDTH / 2).with_heads(2).init(device),
            rgcn: RgcnConfig::new(WIDTH, 4, 3).init(device),
        };
        let (mut optimizer, mut random) = (SgdConfig::new().init(), Xoshiro256PlusPlus::seed_from_u64(0));

        let mut run_tenth = |random: &mut Xoshiro256PlusPlus| {
            let (launched, mut times) = (LaunchedKernels::new(), Vec::with_capacity(steps / 10));
            let mut tenth = Tenth { least_live: u64::MAX, least_on_host: usize::MAX, ..Tenth::default() };
            for step in 0..steps / 10 {
                if step % 10 == 0 {
                    assert!(
                        model
                            .valid()
                            .loss(random, &device.clone().without_autodiff())
                            .into_scalar::<f32>()
                            .is_finite()
                    );
                }
                let start = Instant::now();
                let grads = GradientsParams::from_grads(model.loss(random, device).backward(), &model);
                model = optimizer.step(1e-3, model.clone(), grads);
                device.sync().unwrap();
                times.push(start.elapsed());
                // No tracker, whose samples would keep operations from being fused.
                let [live, reserved] = device.memory_pool_usage().map_or(
                    [0, TensorAllocator::new().kept_bytes()].map(|kept| (counter.live() + kept) as u64),
                    |pool| [pool.bytes_in_use, pool.bytes_reserved],
                );
                tenth = Tenth {
                    least_live: tenth.least_live.min(live),
                    reserved: tenth.reserved.max(reserved),
                    least_on_host: tenth.least_on_host.min(counter.live()),
                    ..tenth
                };
            }
            times.sort();
            println!("a median step of {:?}", times[times.len() / 2]);
            (tenth, launched.finish())
        };
        let (mut kernels, mut tenths) = (HashSet::new(), Vec::with_capacity(10));
        let mut run_half = |random: &mut Xoshiro256PlusPlus| {
            for _ in 0..5 {
                let (mut tenth, launched) = run_tenth(random);
                kernels.extend(launched);
                tenth.kernels = kernels.len();
                println!("{tenth:?}");
                tenths.push(tenth);
            }
            kernels.clone()
        };
        let early = run_half(&mut random);
        let mut from_the_middle = random.clone();
        let mut late = &run_half(&mut random) - &early;
        // Which operand Burn's sum overwrites can depend on its threads' timing, and is a variant too.
        // One that is due to sizes comes again with them.
        if !late.is_empty() {
            let again = (0..5).flat_map(|_| run_tenth(&mut from_the_middle).1);
            late = &late & &again.collect();
        }
        // Sizes that happen to coincide bring a variant now and then, of which there are only so many.
        assert!(late.len() <= steps / 2000, "{} late kernels", late.len());
        let (middle, last) = (tenths[4], tenths[9]);
        assert!(last.least_live < middle.least_live + (1 << 18));
        assert!(last.least_on_host < middle.least_on_host + (1 << 20));
        assert!(last.reserved <= tenths[..5].iter().map(|tenth| tenth.reserved).max().unwrap() * 5 / 4);
    }
}

#[test]
fn reserved_bytes_stay_within_half_again_the_peak_as_shapes_grow() {
    let _alone = Counter::exclusive();
    for device in &devices() {
        release(device);
        let (tracker, mut random) = (Tracker::start(device), Xoshiro256PlusPlus::seed_from_u64(0));
        let (before, layer) = (tracker.report().total().clone(), RgatConfig::new(256, 1, 2).with_heads(2).init(device));
        let mut largest = 0;
        for step in 0..16 {
            // Rising, so that the pool outgrows its pages again and again.
            let nodes = random.random_range(2000..8000 + 2500 * step);
            let graph = Graph::from_edges(nodes, (0..nodes / 8).map(|edge| (edge * 8, edge)), device).unwrap();
            largest = largest.max(nodes as u64 * 256 * 4);
            let relations = Index::new(2, (0..nodes / 8).map(|edge| edge % 2), device).unwrap();
            layer
                .forward(Tensor::ones([nodes, 256], device).require_grad(), graph.with_relations(&relations))
                .sum()
                .backward();
        }
        let after = tracker.report().total().clone();
        let [peak, reserved] = [after.peak_bytes - before.live_bytes, after.reserved_bytes - before.reserved_bytes];
        // The features and their gradient, whose three terms are summed in place.
        assert!(2 * peak <= 5 * largest, "a peak of {peak} for features of {largest}");
        // A GPU has one page for small allocations, whatever the run. And when its pool outgrows its
        // pages, it takes a new one for the features before it frees the old ones.
        let fixed = device.memory_pool_usage().map_or(0, |_| (8 << 20) + largest);
        assert!(2 * reserved <= 3 * peak + 2 * fixed, "{reserved} bytes reserved for a peak of {peak}");
    }
}

#[test]
fn release_gives_a_gpus_free_pages_back() {
    let (_alone, Some(gpu)) = (Counter::exclusive(), gpu()) else {
        return;
    };
    let reserved = || gpu.memory_pool_usage().unwrap().bytes_reserved;
    release(&gpu);
    let before = reserved();
    assert_eq!(
        Tensor::<1>::from_data(TensorData::new(vec![1f32; 8 << 20], [8 << 20]), &gpu)
            .narrow(0, 0, 1)
            .into_scalar::<f32>(),
        1.0
    );
    assert!(reserved() >= before + (32 << 20));
    release(&gpu);
    // Small allocations have pages of their own.
    assert!(reserved() < before + (1 << 20), "{before} bytes became {}", reserved());
}
