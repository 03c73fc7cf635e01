//! Memory in counted bytes, and whatever else needs the process to itself.

mod composed;
mod counter;
mod devices;
mod forces;
mod half;
mod large_graph;
#[cfg(feature = "gpu")]
mod launches;
mod limit;
mod long_runs;
mod scenarios;
mod tracker;
mod training;
mod watch;
mod widths;

use burn::{prelude::*, tensor::Distribution};
use burn_gnn::prelude::*;
use burn_gnn_kernels::Forced;
use burn_gnn_tests::{devices, values};
use counter::Counter;

const NODES: usize = 500;
const WIDTH: usize = 64;
const FEW_EDGES: usize = 30_000;
/// One f32 for each feature of an edge would be 256.
const BYTES_PER_EDGE: f64 = 32.0;

fn device() -> Device {
    Device::flex().autodiff()
}

/// Unsorted, with hubs, duplicates and repeated self-loops.
fn graph(nodes: usize, edges: usize) -> Graph {
    let node = |seed: usize| (seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) % nodes;
    Graph::from_edges(nodes, (0..edges).map(|edge| (node(edge * edge), node(edge) * node(edge + 7) / nodes)), &device())
        .unwrap()
}

fn random<const D: usize>(dims: [usize; D]) -> Tensor<D> {
    Tensor::random(dims, Distribution::Default, &device())
}

/// What forward and backward add per edge, from few edges to ten times as many. The graph is new,
/// so sorting it counts too.
fn growth<const D: usize>(counter: &Counter, forward: impl Fn(Tensor<2>, &Graph, Tensor<1>) -> Tensor<D>) -> f64 {
    let peak = |edges| {
        let (graph, x, w) =
            (graph(NODES, edges), random([NODES, WIDTH]).require_grad(), random([edges]).require_grad());
        counter.peak_of(|| drop(forward(x.clone(), &graph, w.clone()).sum().backward())) as f64
    };
    // Threads and parameters are set up on first use.
    peak(FEW_EDGES);
    (peak(10 * FEW_EDGES) - peak(FEW_EDGES)) / (9 * FEW_EDGES) as f64
}

fn assert_bounded<const D: usize>(
    counter: &Counter,
    what: &str,
    forward: impl Fn(Tensor<2>, &Graph, Tensor<1>) -> Tensor<D>,
) {
    let bytes = growth(counter, forward);
    println!("{what}: {bytes:.1} bytes per edge");
    assert!(bytes <= BYTES_PER_EDGE, "{what} adds {bytes:.1} bytes per edge");
}

fn assert_bounded_with_any_weights(counter: &Counter, what: &str, forward: impl Fn(Tensor<2>, Edges) -> Tensor<2>) {
    assert_bounded(counter, what, |x, graph, _| forward(x, graph.into()));
    assert_bounded(counter, &format!("{what}, constant weights"), |x, graph, w| {
        forward(x, graph.weighted(w.without_autodiff()))
    });
    assert_bounded(counter, &format!("{what}, tracked weights"), |x, graph, w| forward(x, graph.weighted(w)));
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn operations_add_at_most_32_bytes_per_edge() {
    let counter = &Counter::exclusive();
    for reduce in [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min] {
        assert_bounded_with_any_weights(counter, &format!("aggregate {reduce:?}"), |x, edges| {
            ops::aggregate(x, edges, reduce)
        });
        assert_bounded(counter, &format!("scatter {reduce:?}"), |_, graph, w| ops::scatter(w, graph.targets(), reduce));
    }
    assert_bounded(counter, "edge_dot", |x, graph, _| ops::edge_dot(x.clone(), x, graph));
    assert_bounded(counter, "gather", |x, graph, _| ops::gather(x.sum_dim(1), graph.sources()));
    assert_bounded(counter, "softmax", |_, graph, w| ops::softmax(w, graph.targets()));
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_gradients_of_edge_dot_copy_neither_slabs_nor_weights() {
    let (counter, nodes) = (Counter::exclusive(), 20_000);
    let (graph, x) = (graph(nodes, 20 * nodes), random([nodes, WIDTH]).require_grad());
    let (y, cotangent) = (random([nodes, WIDTH]).require_grad(), random([graph.num_edges()]));
    let step = || drop(ops::backward_from(ops::edge_dot(x.clone(), y.clone(), &graph), cotangent.clone()));
    // The first step sorts the graph.
    step();
    let peak = Forced { slab_bytes: Some(64), ..Forced::default() }.during(|| counter.peak_of(step));
    let results = (2 * nodes * WIDTH + graph.num_edges()) * size_of::<f32>();
    assert!(peak < results + nodes * 64 / 2, "{peak} bytes for results of {results}");
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_cross_entropy_allocates_one_matrix_like_the_logits() {
    let (counter, rows) = (Counter::exclusive(), 20_000);
    let classes = Index::new(WIDTH, (0..rows).map(|row| row % WIDTH), &device()).unwrap();
    let logits = random([rows, WIDTH]).require_grad();
    let peak = counter.peak_of(|| drop(ops::cross_entropy(logits.clone(), &classes).mean().backward()));
    let matrices = peak as f64 / (rows * WIDTH * size_of::<f32>()) as f64;
    assert!((1.0..1.2).contains(&matrices), "{matrices} matrices");
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn layers_add_at_most_32_bytes_per_edge() {
    fn check(counter: &Counter, what: &str, layer: impl GraphLayer) {
        assert_bounded_with_any_weights(counter, what, |x, edges| layer.forward(x, edges));
    }
    let (counter, device) = (&Counter::exclusive(), &device());
    check(
        counter,
        "Gcn",
        GcnConfig::new(WIDTH, WIDTH)
            .with_activation(Activation::Relu)
            .with_dropout(0.5)
            .init(device),
    );
    check(counter, "Sgc", SgcConfig::new(WIDTH, WIDTH).with_hops(3).init(device));
    check(counter, "Sage", SageConfig::new(WIDTH, WIDTH).init(device));
    check(counter, "GraphConv", GraphConvConfig::new(WIDTH, WIDTH).with_reduce(Reduce::Max).init(device));
    check(counter, "Gin", GinConfig::new().init(MlpConfig::new(vec![WIDTH; 3]).init(device), device));
}

#[test]
fn the_counter_sees_a_tensor_of_edges_by_features() {
    let materialised =
        |x, graph: &Graph, _| ops::scatter(ops::gather(x, graph.sources()), graph.targets(), Reduce::Sum);
    assert!(growth(&Counter::exclusive(), materialised) >= (4 * WIDTH) as f64);
}

#[test]
fn nothing_outlives_a_step_on_a_new_graph() {
    let counter = Counter::exclusive();
    let layer = GcnConfig::new(8, 8).with_activation(Activation::Relu).with_dropout(0.5).init(&device());
    let steps = |range: std::ops::Range<usize>| {
        for step in range {
            let (nodes, edges) = (200 + step % 50, 4000 + step);
            let batch = Graph::batch(&[graph(nodes, edges), graph(3, 4)]).unwrap();
            let (x, w) = (random([nodes + 3, 8]), random([edges + 4]).require_grad());
            layer.valid().forward(x.clone().without_autodiff(), &batch);
            layer.forward(x, batch.weighted(w)).sum().backward();
        }
        counter.live()
    };
    let (early, late) = (steps(0..50), steps(50..350));
    assert!(late < early + 32 * 1024, "{early} bytes grew to {late}");
}

#[test]
fn dropout_follows_the_seed_of_the_device() {
    let _alone = Counter::exclusive();
    for device in &devices() {
        let draw = |seed| {
            device.seed(seed);
            values(ops::epilogue(Tensor::<2>::ones([16, 16], device), None, Activation::Identity, 0.5))
        };
        assert_eq!(draw(7), draw(7));
        assert_ne!(draw(7), draw(8));
    }
}

#[test]
fn users_own_messages_add_at_most_32_bytes_per_edge() {
    let (counter, device) = (&Counter::exclusive(), &device());
    let edge_conv = EdgeConvConfig::new().init(MlpConfig::new(vec![2 * WIDTH, 16]).init(device));
    assert_bounded(counter, "EdgeConv", |x, graph, w| edge_conv.forward(x, graph.weighted(w)));

    let nn_conv = NnConvConfig::new(8, 8).init(MlpConfig::new(vec![1, 64]).init(device), device);
    assert_bounded(counter, "NnConv", |x, graph, w| {
        nn_conv.forward(x.narrow(1, 0, 8), graph.with_features(w.unsqueeze_dim(1)))
    });
}
