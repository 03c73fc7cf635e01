//! The layers that are composed of the operations, and what stacks and global attention keep.

use burn::prelude::*;
use burn_gnn::{
    explain::{GnnExplainerConfig, Target},
    prelude::*,
    spatial::NeighborSearch,
};
use burn_gnn_tests::catalog::{Reads, Subject, composed_layers};
use rayon::ThreadPoolBuilder;

use super::{Counter, FEW_EDGES, NODES, WIDTH, device, graph, random};

/// With a tracked mask, and the graph's own sorting. One f32 for each feature would be 256.
fn allowed(name: &str, reads: Reads) -> f64 {
    match name {
        // It reads the edges, but takes no values on them.
        "Pna with linear messages" => 40.0,
        _ if reads == Reads::Nothing => 1.0,
        // It sorts the reversed graph too.
        "Dcrnn" => 64.0,
        // Its scorer's 20, and TopKPool's 27 for the pooled graph.
        "SagPool" => 50.0,
        _ => 40.0,
    }
}

/// A pool costs most when it keeps every node. By score, its random weights would set the count.
fn at_its_largest(layer: Subject) -> Subject {
    let all = Keep::Ratio(1.0);
    match layer {
        Subject::TopK(_) => Subject::TopK(TopKPoolConfig::new(WIDTH).with_keep(all).init(&device())),
        Subject::Sag(_) => Subject::Sag(SagPoolConfig::new(WIDTH).with_keep(all).init(&device())),
        other => other,
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn no_layer_keeps_edges_by_features() {
    let (counter, mut over) = (Counter::exclusive(), Vec::new());
    // With several threads, the peak depends on whose scratch buffers happen to overlap.
    let one_thread = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for (name, layer, reads) in composed_layers(WIDTH, &device()) {
        let layer = at_its_largest(layer);
        let peak = |count| {
            let [x, w, e] =
                [[NODES, WIDTH], [count, 1], [count, reads.width()]].map(|dims| random(dims).require_grad());
            let edges = reads.edges(&graph(NODES, count), Some(w), e);
            let step = || drop(layer.forward(x, edges).sum().backward());
            counter.peak_of(|| one_thread.install(step)) as f64
        };
        // Threads and parameters are set up on first use.
        peak(100);
        // Its messages are narrow, so it takes this many edges to fill a chunk.
        let few = FEW_EDGES * if name == "Gmm" { 5 } else { 1 };
        let bytes = (peak(3 * few) - peak(few)) / (2 * few) as f64;
        println!("{name}: {bytes:.1} bytes per edge");
        if bytes > allowed(name, reads) {
            over.push((name, bytes));
        }
    }
    assert_eq!(over, []);
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn global_attention_keeps_no_pairs() {
    let counter = Counter::exclusive();
    let layer = GpsConfig::new(4)
        .with_attention_dropout(0.5)
        .init(LightGcnConfig::new().init(), &device());
    let peak = |nodes| {
        let (x, graph) = (random([nodes, 4]).require_grad(), graph(nodes, 10));
        counter.peak_of(|| drop(layer.forward(x, graph).sum().backward()))
    };
    let (few, many) = (peak(1000), peak(2000));
    // One f32 for each pair would add 12 MB.
    assert!(many < few + 1_000_000, "{few} bytes grew to {many}");
}

#[test]
fn a_recomputed_stack_keeps_one_tensor_for_each_layer() {
    const ROWS: usize = 2000;
    let counter = Counter::exclusive();
    let per_layer = |recompute| {
        let peak = |depth| {
            let config = StackConfig::new(16, 16, depth)
                .with_norm(Some(Norm::Batch))
                .with_dropout(0.5)
                .with_residual(true);
            let model = config.with_recompute(recompute).init_gin(&device()).valid().train();
            let (x, graph) = (random([ROWS, 16]), graph(ROWS, 5000));
            counter.peak_of(|| drop(model.forward(x, graph).sum().backward())) as f64
        };
        (peak(12) - peak(4)) / (8 * ROWS * 16 * 4) as f64
    };
    let (plain, recomputed) = (per_layer(false), per_layer(true));
    println!("a layer keeps {plain:.1} tensors, and {recomputed:.1} when it is recomputed");
    assert!(recomputed < 1.5 && plain > 4.0);
}

#[test]
fn neighbour_search_and_random_walks_build_no_matrix_of_pairs() {
    const POINTS: usize = 5000;
    let (counter, positions) = (Counter::exclusive(), random([POINTS, 3]));
    for search in [NeighborSearch::nearest(8), NeighborSearch::within(0.1).with_max_neighbors(8)] {
        let peak = counter.peak_of(|| drop(search.connect(&positions).unwrap().graph().random_walk_encoding(4)));
        // One byte for each pair would be 5000 for each point.
        assert!(peak < 1000 * POINTS, "{peak} bytes");
    }
}

#[test]
fn explaining_takes_no_more_memory_for_more_epochs() {
    let counter = Counter::exclusive();
    let model = StackConfig::new(16, 16, 2).init_sage(&device());
    let (x, graph) = (random([NODES, 16]), graph(NODES, 5000));
    let peak = |epochs| {
        let explainer = GnnExplainerConfig::new().with_epochs(epochs).init();
        counter.peak_of(|| {
            drop(
                explainer
                    .explain(&model, x.clone(), &graph, Target::node(0), |model, x, edges| model.forward(x, edges)),
            )
        })
    };
    let [_, few, many] = [3, 3, 40].map(peak);
    assert!(many < few + 32 * 1024, "{few} bytes grew to {many}");
}
