//! What a layer's step asks of a GPU: few launches, no transfer in either direction, and the same bits.

use std::sync::{Arc, Mutex};

use burn::{
    backend::{Backend, Dispatch},
    optim::GradientsParams,
    prelude::*,
    tensor::Distribution,
};
use burn_gnn::prelude::*;
use burn_gnn_kernels::Forced;
use burn_gnn_tests::{gpu, tangle, values};
use cubecl::{
    launched::LaunchedKernels,
    logging::{LaunchObservation, LaunchObserver},
};

use crate::counter::Counter;

const NODES: usize = 250;
const WIDTH: usize = 16;
const RELATIONS: usize = 3;
/// Chunks are sized as on a card of 80 GiB.
const LARGE_GPU: Forced =
    Forced { planes: false, memory: Some(80 << 30), slab_bytes: None, prefetches_first_lines: None };

#[derive(Default)]
struct Launches(Mutex<Vec<&'static str>>);

impl LaunchObserver for Launches {
    fn launched(&self, name: &'static str) {
        self.0.lock().unwrap().push(name);
    }
}

/// Each with the most launches that its forward and backward passes may take together.
fn layers(device: &Device) -> Vec<(&'static str, AnyLayer, usize)> {
    let gat = GatConfig::new(WIDTH, 4).with_heads(4);
    let gatv2 = GatV2Config::new(WIDTH, 4).with_heads(4);
    let transformer = GraphTransformerConfig::new(WIDTH, 4).with_heads(4);
    let rgcn = RgcnConfig::new(WIDTH, WIDTH, RELATIONS);
    let bases = rgcn.clone().with_decomposition(Decomposition::Bases(2));
    let rgat = RgatConfig::new(WIDTH, 4, RELATIONS).with_heads(4);
    let network = || MlpConfig::new(vec![2 * WIDTH, WIDTH, WIDTH]).init(device);
    let normed = MlpConfig::new(vec![WIDTH; 3]).with_norm(Some(Norm::Batch));
    let gine = GineConfig::new(WIDTH).with_d_edge(Some(1));
    let pna = PnaConfig::new(WIDTH, WIDTH, vec![1; 30]);
    let schnet = CfConvConfig::new(WIDTH, WIDTH, 5.0).with_filters(WIDTH);
    vec![
        ("Gcn", GcnConfig::new(WIDTH, WIDTH).init(device).into(), 10),
        ("Sage", SageConfig::new(WIDTH, WIDTH).init(device).into(), 12),
        ("Gat", gat.init(device).into(), 20),
        ("GatV2", gatv2.init(device).into(), 20),
        ("GraphTransformer", transformer.init(device).into(), 24),
        ("CgConv", CgConvConfig::new(WIDTH).init(device).into(), 29),
        ("Rgcn", rgcn.init(device).into(), 24),
        ("Rgcn with bases", bases.init(device).into(), 30),
        ("Rgat", rgat.init(device).into(), 64),
        ("Gine", gine.init(normed.init(device), device).into(), 34),
        ("EdgeConv", EdgeConvConfig::new().init(network()).into(), 50),
        ("SchNetBlock", schnet.init_block(device).into(), 80),
        ("Pna", pna.init(device).into(), 200),
    ]
}

/// Forward and backward, on a graph with a hub. It gives the gradients, so that fusion runs them.
fn step_of(layer: &AnyLayer, edges: usize, device: &Device) -> impl Fn() -> (GradientsParams, Tensor<2>) {
    let hub = (0..600).map(|source| (source % NODES, 0));
    let edges = tangle(NODES, NODES, edges).into_iter().chain(hub);
    let graph = Graph::from_edges(NODES, edges, device).unwrap();
    let ids = (0..graph.num_edges()).map(|edge| edge % RELATIONS);
    let relations = Index::new(RELATIONS, ids, device).unwrap();
    let random = |dims| Tensor::<2>::random(dims, Distribution::Default, device);
    let (x, cotangent) = (random([NODES, WIDTH]).require_grad(), random([NODES, WIDTH]));
    let lengths = random([graph.num_edges(), 1]);
    move || {
        // The values are attached anew, so whatever is not built again is kept by the graph.
        let edges = match layer {
            AnyLayer::Rgcn(_) | AnyLayer::Rgat(_) => graph.with_relations(&relations),
            AnyLayer::Gine(_) | AnyLayer::SchNetBlock(_) => graph.with_features(lengths.clone()),
            _ => Edges::from(&graph),
        };
        let grads = ops::backward_from(layer.forward(x.clone(), edges), cotangent.clone());
        let of_x = x.grad(&grads).unwrap();
        (GradientsParams::from_grads(grads, layer), of_x)
    }
}

/// The kernels that a step launches, after some warm-ups.
fn launches_of<T>(device: &Device, step: impl Fn() -> T) -> Vec<&'static str> {
    let finish = || {
        let _kept = step();
        device.sync().unwrap();
    };
    (0..2).for_each(|_| finish());
    let launches = Arc::new(Launches::default());
    let _watching = LaunchObservation::new(launches.clone());
    finish();
    launches.0.lock().unwrap().clone()
}

#[test]
fn a_layer_takes_few_launches_however_many_edges_it_has() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    let mut too_many = Vec::new();
    for (name, layer, most) in layers(&device) {
        for edges in [5_000, 50_000] {
            let step = step_of(&layer, edges, &device);
            let launches = LARGE_GPU.during(|| launches_of(&device, step));
            println!("{name} on {edges} edges: {} launches", launches.len());
            if !(1..=most).contains(&launches.len()) {
                too_many.push((name, launches));
            }
        }
    }
    assert!(too_many.is_empty(), "{too_many:#?}");
}

/// Records a step after some warm-ups. A device refuses to record a read or a write.
fn record<T>(device: &Device, step: impl Fn() -> T) -> Result<(), String> {
    let plain = device.clone().without_autodiff();
    let finish = || {
        let _kept = step();
        device.sync().unwrap();
    };
    finish();
    Dispatch::graph_prepare(plain.as_dispatch()).unwrap();
    (0..3).for_each(|_| finish());
    Dispatch::graph_start_capture(plain.as_dispatch()).unwrap();
    let _kept = step();
    let recording = Dispatch::graph_stop_capture(plain.as_dispatch());
    recording.map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_step_on_a_known_graph_transfers_nothing() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    // So little memory that messages and relations take several chunks.
    let small_gpu = Forced { memory: Some(64 << 20), ..Forced::default() };
    for (name, layer, _) in layers(&device) {
        let recorded = small_gpu.during(|| record(&device, step_of(&layer, 5_000, &device)));
        assert_eq!(recorded, Ok(()), "{name}");
    }

    let relations = ["follows", "blocks"].map(|name| ("user", name, "user"));
    let users = HeteroGraph::new([("user", NODES)], &device).unwrap();
    let typed = relations
        .into_iter()
        .fold(users, |graph, relation| graph.with_edges(relation, tangle(NODES, NODES, 500)).unwrap());
    let layers = relations.map(|relation| (relation, SageConfig::new(4, 4).init(&device)));
    let hetero = HeteroConfig::new().with_reduce(Reduce::Max).init(layers);
    let x = Tensor::<2>::ones([NODES, 4], &device);
    let across_relations = || hetero.forward([("user", x.clone())], &typed);
    assert_eq!(record(&device, across_relations), Ok(()));

    let on_a_new_graph = || {
        let graph = Graph::from_edges(2, [(0, 1)], &device).unwrap();
        ops::aggregate(Tensor::<2>::ones([2, 1], &device), &graph, Reduce::Sum)
    };
    let refusal = record(&device, on_a_new_graph).unwrap_err();
    assert!(refusal.contains("write"), "{refusal}");
}

#[test]
fn a_batch_goes_up_in_two_buffers() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu()) else {
        return;
    };
    let member = |nodes| Graph::from_edges(nodes, tangle(nodes, nodes, 40), &device).unwrap();
    let batch = Graph::batch(&[member(7), member(9)]).unwrap();
    let buffers = || {
        device.sync().unwrap();
        device.memory_cleanup();
        device.memory_pool_usage().unwrap().number_allocs
    };
    let x = Tensor::<2>::ones([16, 4], &device);
    let before = buffers();
    batch.prepare();
    let sums = values(ops::scatter(x.clone(), batch.membership(), Reduce::Sum));
    let picked = values(ops::gather(x.clone(), batch.sources()));
    assert_eq!((sums[0], sums[4], picked.len()), (7.0, 9.0, 80 * 4));
    assert_eq!(buffers() - before, 2);
}

#[test]
fn steps_repeat_bit_for_bit() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    for (name, layer, _) in layers(&device) {
        let step = step_of(&layer, 5_000, &device);
        assert_eq!(values(step().1), values(step().1), "{name}");
    }
}

/// The setting is the process's, so this is among the tests that run alone.
#[test]
fn burns_product_runs_only_once_tf32_is_allowed() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    let layer: AnyLayer = SageConfig::new(WIDTH, WIDTH).init(&device).into();
    let step = step_of(&layer, 500, &device);
    let [exact, allowed] = [false, true].map(|is_allowed| {
        ops::allow_tf32(is_allowed);
        let found = (launches_of(&device, &step), values(step().1));
        ops::allow_tf32(false);
        found
    });
    let is_burns = |name: &&str| name.contains("matmul");
    assert!(!exact.0.iter().any(is_burns), "{:?}", exact.0);
    assert!(allowed.0.iter().any(is_burns), "{:?}", allowed.0);
    let scale = exact.1.iter().fold(0.0, |scale, value| value.abs().max(scale));
    for (exact, allowed) in exact.1.iter().zip(allowed.1) {
        // TF32 keeps ten bits of the fraction.
        assert!((exact - allowed).abs() <= scale / 512.0, "{allowed}, not {exact}");
    }
}

/// CubeCL's disk cache finds a compiled kernel by this hash alone.
#[test]
fn kernels_with_different_operands_have_different_hashes() {
    let (_alone, Some(device)) = (Counter::exclusive(), gpu().map(Device::autodiff)) else {
        return;
    };
    let (x, bias) = (Tensor::<2>::ones([NODES, WIDTH], &device), Tensor::ones([WIDTH], &device));
    let hashes = |bias: Option<Tensor<1>>, dropout: f64| {
        device.sync().unwrap();
        let launched = LaunchedKernels::new();
        let _kept = ops::epilogue(x.clone(), bias, Activation::Relu, dropout);
        device.sync().unwrap();
        launched.finish()
    };
    let (with_bias, with_dropout) = (hashes(Some(bias.clone()), 0.0), hashes(None, 0.5));
    assert!(!with_bias.is_empty() && with_bias.is_disjoint(&with_dropout), "{with_bias:?} and {with_dropout:?}");
}
