//! The five examples of long and large runs in short forms, and their steps at full size.

use std::path::Path;

use burn::{prelude::*, tensor::Distribution};
use burn_gnn::{
    memory::{Source, Step, Symptom, release},
    prelude::*,
};
use burn_gnn_examples::Outcome;
use burn_gnn_tests::{gpu, gpu_name};
use clap::Parser;

use crate::{Counter, device, random};

macro_rules! examples {
    ($($name:ident => $path:literal,)*) => {$(
        #[path = $path]
        #[allow(dead_code, reason = "its `main` is not called")]
        mod $name;
    )*};
}
examples! {
    changing_batches => "../../examples/changing_batches.rs",
    pairwise_similarity => "../../examples/pairwise_similarity.rs",
    relational_attention => "../../examples/relational_attention.rs",
    rgcn_link_prediction => "../../examples/rgcn_link_prediction.rs",
    temporal_convolution => "../../examples/temporal_convolution.rs",
}

const MIB: f64 = (1 << 20) as f64;

/// Runs an example on a device, with these flags.
macro_rules! run {
    ($example:ident, $device:expr, $($flags:tt)*) => {{
        let line = format!("example --device {} {}", $device, format!($($flags)*));
        println!("{line}");
        gpu().iter().for_each(release);
        let outcome = $example::run(&$example::Args::try_parse_from(line.split_whitespace()).unwrap()).unwrap();
        outcome.figures().print(true);
        assert_eq!(outcome.report.source, if $device == "cpu" { Source::Counted } else { Source::Pool });
        outcome
    }};
}

fn device_names() -> Vec<String> {
    ["cpu".into()]
        .into_iter()
        .chain(gpu().map(|_| format!("{:?}", gpu_name()).to_lowercase()))
        .collect()
}

fn assert_flat(outcome: &Outcome, steps: usize) {
    assert_eq!(outcome.steps.len(), steps);
    assert!(outcome.live_growth_mib().abs() < 1.0, "{}", outcome.report);
    let reserved = |steps: &[Step]| steps.iter().map(|step| step.reserved_bytes).max().unwrap() as f64 / MIB;
    let (early, late) = outcome.steps.split_at(steps / 2);
    assert!(reserved(late) <= 1.25 * reserved(early), "{}", outcome.report);
    // Times belong to the benchmark.
    assert!(outcome.warnings.iter().all(|warning| warning.symptom == Symptom::StepTime), "{:?}", outcome.warnings);
}

fn assert_learns(outcome: &Outcome, share: f64) {
    let [first, last] = outcome.first_and_last_loss();
    assert!(last < share * first, "the loss went from {first} to {last}");
}

#[test]
fn changing_batches_stay_flat() {
    let _alone = Counter::exclusive();
    for device in device_names() {
        for layer in ["sgc", "gat", "cgconv"] {
            let outcome = run!(changing_batches, device, "--shrink 10 --steps 50 --layer {layer}");
            assert_flat(&outcome, 50);
            assert_learns(&outcome, 0.9);
            // One tensor of edges by features would take 1 MiB.
            assert!(outcome.peak_mib() < 1.5, "{}", outcome.report);
        }
        for (layer, mode) in [("sgc", "inference"), ("cgconv", "input-gradient")] {
            assert_flat(&run!(changing_batches, device, "--shrink 10 --steps 45 --layer {layer} --mode {mode}"), 45);
        }
    }
}

#[test]
fn the_rgcn_does_not_leak() {
    let _alone = Counter::exclusive();
    for device in device_names() {
        let outcome = run!(rgcn_link_prediction, device, "--shrink 40 --steps 45");
        assert_flat(&outcome, 45);
        assert_learns(&outcome, 0.9);
        assert!(outcome.report.phase("evaluation").unwrap().calls >= 2);
    }
}

#[test]
fn the_temporal_convolution_learns_without_its_messages() {
    let _alone = Counter::exclusive();
    for device in device_names() {
        for flags in ["", "--graph-device cpu --features-per-step"] {
            let outcome = run!(temporal_convolution, device, "--nodes 60,9,25 --steps 20 {flags}");
            assert_flat(&outcome, 20);
            assert_learns(&outcome, 0.5);
            // They must dwarf the buffer of Burn's matrix product, which is as large as the processor's cache.
            let messages = (60 * 60 + 9 * 9 + 25 * 25) as f64 * 80.0 * 32.0 * 4.0 / MIB;
            assert!(outcome.peak_mib() < messages / 3.0, "{}", outcome.report);
        }
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_temporal_step_takes_at_most_32_mib_at_full_size() {
    const TIMES: usize = 80;
    let counter = Counter::exclusive();
    // Whether the edges are by target, the weights transposed and tracked, and the features' own steps.
    for (sizes, by_target, is_transposed, is_tracked, own_times) in [
        (&[600][..], true, true, true, 1),
        (&[600], false, false, true, 1),
        (&[600], false, true, false, TIMES),
        (&[100, 450, 250], true, false, true, TIMES),
    ] {
        let complete = |&nodes: &usize| {
            let edge = |edge| {
                if by_target { (edge % nodes, edge / nodes) } else { (edge / nodes, edge % nodes) }
            };
            Graph::from_edges(nodes, (0..nodes * nodes).map(edge), &device()).unwrap()
        };
        let graph = Graph::batch(&Vec::from_iter(sizes.iter().map(complete))).unwrap();
        let (nodes, edges) = (graph.num_sources(), graph.num_edges());
        let weights = Tensor::<2>::ones(if is_transposed { [TIMES, edges] } else { [edges, TIMES] }, &device())
            .set_require_grad(is_tracked);
        let (x, cotangent) = (random([nodes, own_times, 32]).require_grad(), random([nodes, TIMES, 32]));
        let peak = counter.peak_of(|| {
            let edges = graph.weighted(if is_transposed { weights.clone().transpose() } else { weights.clone() });
            ops::backward_from(ops::aggregate(x.clone(), edges, Reduce::Sum), cotangent.clone());
        });
        let results = 4 * (nodes * (TIMES + own_times) * 32 + usize::from(is_tracked) * edges * TIMES);
        assert!(peak <= results + (32 << 20), "{sizes:?} takes {peak} bytes, of which {results} are results");
    }
}

#[test]
fn relational_attention_trains_alike_in_mixed_precision() {
    let _alone = Counter::exclusive();
    let [single, half, brain] = ["f32", "f16", "bf16"]
        .map(|precision| run!(relational_attention, "cpu", "--shrink 1000 --steps 50 --precision {precision}"));
    let last = single.first_and_last_loss()[1];
    for outcome in [&single, &half, &brain] {
        assert_flat(outcome, 50);
        assert_learns(outcome, 0.8);
        assert!((outcome.first_and_last_loss()[1] - last).abs() < 0.1);
    }
}

#[test]
fn relational_attention_accumulates_recomputes_and_shares_its_batches() {
    let _alone = Counter::exclusive();
    for device in device_names() {
        let outcome =
            run!(relational_attention, device, "--shrink 1000 --steps 12 --accumulate 2 --recompute --budget 1500");
        assert_flat(&outcome, 12);
        assert_eq!(outcome.losses.len(), 24);
        // Beyond what the process had, and on a GPU the page for small allocations that any run has.
        let reserved = (outcome.report.total().reserved_bytes - outcome.report.timeline[0].reserved_bytes) as f64 / MIB;
        assert!(reserved - if device == "cpu" { 0.0 } else { 8.0 } <= 1.5 * outcome.peak_mib(), "{}", outcome.report);
        // A matrix for each edge would take 187 MiB.
        assert!(outcome.peak_mib() < 40.0, "{}", outcome.report);
        let shared = run!(relational_attention, "cpu", "--shrink 1000 --steps 3 --also-on {device}");
        assert!(shared.losses.len() == 6 && shared.losses.iter().all(|loss| loss.is_finite()));
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn relational_attention_keeps_a_memory_limit_with_its_own_learner() {
    let counter = Counter::exclusive();
    let train = |limit: &str| {
        let mut losses = Vec::new();
        let flags = "--shrink 10 --steps 3 --precision f32 --fanout=-1,-1";
        let added = counter.peak_of(|| losses = run!(relational_attention, "cpu", "{flags} {limit}").losses);
        (losses, added)
    };
    let (free, added) = train("");
    let allowed = added * 4 / 5;
    let (bound, added) = train(&format!("--memory-limit {}", counter.live() + allowed));
    assert!(added <= allowed, "{added} bytes of {allowed}");
    assert!(free.iter().zip(&bound).all(|(a, b)| (a - b).abs() < 0.1 * a), "{free:?} and {bound:?}");
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn relational_attention_on_two_million_edges_fits_in_1_gib() {
    let (counter, nodes, edges) = (Counter::exclusive(), 100_000, 2_000_000);
    let peak = counter.peak_of(|| {
        let relations = Index::new(16, (0..edges).map(|edge| edge % 16), &device()).unwrap();
        let layer = RgatConfig::new(128, 32, 16).with_heads(4).init(&device());
        let y = layer.forward(
            Tensor::ones([nodes, 128], &device()).require_grad(),
            crate::graph(nodes, edges).with_relations(&relations),
        );
        ops::backward_from(y, Tensor::ones([nodes, 128], &device()));
    });
    assert!(peak <= 1 << 30, "{peak} bytes, with the graph and the input");
}

#[test]
fn the_report_points_at_the_naive_similaritys_concatenation() {
    let _alone = Counter::exclusive();
    for device in device_names() {
        let fused = run!(pairwise_similarity, device, "--shrink 5 --batch-size 16 --steps 20");
        assert_flat(&fused, 20);
        assert_learns(&fused, 0.5);
        let naive = run!(pairwise_similarity, device, "--shrink 5 --batch-size 16 --steps 2 --naive");
        let culprit = naive.report.largest().unwrap();
        assert_eq!(
            (culprit.path.as_str(), culprit.largest_bytes.unwrap() >> 10),
            ("forward/cat", (16 * 40 * 20 * 600 * 4) >> 10),
            "{}",
            naive.report
        );
        assert!(10.0 * fused.peak_mib() < naive.peak_mib());
        for (fused, naive) in fused.losses.iter().zip(&naive.losses) {
            assert!((fused - naive).abs() < 1e-3 * fused);
        }
    }
}

#[test]
fn the_similarity_takes_at_most_64_mib_at_batch_60() {
    let (counter, module) = (Counter::exclusive(), TrilinearConfig::new(200).init(&device()));
    let peak = counter.peak_of(|| {
        let [h, u] =
            [200, 100].map(|rows| Tensor::random([60, rows, 200], Distribution::Default, &device()).require_grad());
        module.forward(h, u).sum().backward();
    });
    assert!(peak <= 64 << 20, "{peak} bytes, with the inputs");
}

#[test]
fn a_run_that_cannot_fit_or_write_says_so_before_it_starts() {
    let _alone = Counter::exclusive();
    let refusal = |flags: &[&str]| {
        let args = pairwise_similarity::Args::try_parse_from([&["example"], flags].concat()).unwrap();
        pairwise_similarity::run(&args).unwrap_err().to_string()
    };
    assert!(refusal(&["--naive", "--batch-size", "4000000"]).contains("the limit for one tensor on this machine"));
    assert!(
        refusal(&["--report", Path::new("missing").join("report").to_str().unwrap()])
            .contains("its folder does not exist")
    );
}
