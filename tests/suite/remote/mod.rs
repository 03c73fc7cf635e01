//! Devices in other processes.

#[path = "../../../examples/remote_training.rs"]
#[allow(dead_code, reason = "its `main` is not called")]
mod example;
mod failures;
mod servers;

use std::sync::atomic::Ordering;

use burn::{optim::GradientsParams, prelude::*, tensor::Distribution};
use burn_gnn::prelude::*;
use burn_gnn_tests::{
    catalog::{composed_layers, fused_layers},
    gpu, gpu_name, tangle, values,
};
use clap::Parser;
use servers::{Server, metered};

const NODES: usize = 40;
const WIDTH: usize = 4;

/// With a hub at each end.
fn graph(device: &Device) -> Graph {
    let hubs = (0..600).flat_map(|edge| [(edge % NODES, 3), (5, edge % NODES)]);
    Graph::from_edges(NODES, tangle(NODES, NODES, 100).into_iter().chain(hubs), device).unwrap()
}

fn random(dims: [usize; 2]) -> TensorData {
    Tensor::<2>::random(dims, Distribution::Uniform(0.2, 1.0), &Device::flex()).into_data()
}

/// Compares the output and the gradient of each input with those on the CPU.
fn assert_as_here<const N: usize>(
    name: &str,
    remote: &Device,
    inputs: [TensorData; N],
    forward: impl Fn([Tensor<2>; N], &Graph) -> Tensor<2>,
) {
    let [here, there] = [&Device::flex().autodiff(), remote].map(|device| {
        let leaves = inputs.clone().map(|data| Tensor::<2>::from_data(data, device).require_grad());
        let y = forward(leaves.clone(), &graph(device));
        let grads = ops::backward_from(y.clone(), y.clone());
        let found = leaves.iter().filter_map(|leaf| leaf.grad(&grads));
        Vec::from_iter([y].into_iter().chain(found).map(values))
    });
    assert_eq!(here.len(), there.len(), "{name}");
    for (here, there) in here.iter().zip(there) {
        let scale = here.iter().fold(1.0, |most, value| value.abs().max(most));
        let agree = here.iter().zip(&there).all(|(a, b)| (a - b).abs() <= 1e-4 * scale);
        assert!(agree && here.len() == there.len(), "{name}: {there:?}, not {here:?}");
    }
}

fn check_operations(device: &Device) {
    crate::training::adam::check_on(device);
    let edges = graph(&Device::flex()).num_edges();
    for reduce in [Reduce::Sum, Reduce::Mean, Reduce::Max] {
        let inputs = [random([NODES, WIDTH]), random([edges, 1])];
        assert_as_here("operations", device, inputs, |[x, w], graph| {
            let w = ops::softmax(w, graph.targets());
            let x = ops::aggregate(x, graph.weighted(w), reduce);
            ops::scatter(ops::gather(x, graph.sources()), graph.targets(), reduce)
        });
    }
    assert_as_here("a loss", device, [random([NODES, WIDTH])], |[x], graph| {
        let classes = Index::new(WIDTH, (0..NODES).map(|node| node % WIDTH), graph.device()).unwrap();
        ops::cross_entropy(ops::aggregate(x, graph, Reduce::Max), &classes).unsqueeze_dim(1)
    });
    let inputs = [random([NODES, WIDTH]), random([edges, 3])];
    assert_as_here("shared features", device, inputs, |[x, w], graph| {
        ops::aggregate(x.unsqueeze_dim::<3>(1), graph.weighted(w), Reduce::Sum).flatten(1, 2)
    });
}

#[test]
fn every_layer_gives_on_a_server_what_it_gives_here() {
    let (server, here) = (Server::start("cpu"), Device::flex().autodiff());
    let (device, edges) = (server.device(), graph(&here).num_edges());
    check_operations(&device);
    let layers = fused_layers(WIDTH, &here).into_iter();
    for (name, layer, reads) in layers.chain(composed_layers(WIDTH, &here)) {
        let inputs = [[NODES, WIDTH], [edges, 1], [edges, reads.width()]].map(random);
        let layer = layer.valid();
        assert_as_here(name, &device, inputs, |[x, w, e], graph| {
            let layer = layer.clone().train().fork(&x.device());
            layer.forward(x, reads.edges(graph, Some(w), e))
        });
    }
}

#[test]
fn a_server_can_lend_a_gpu() {
    if gpu().is_some() {
        let server = Server::start(&format!("{:?}", gpu_name()).to_lowercase());
        check_operations(&server.device());
    }
}

#[test]
fn dropout_is_replayed_on_a_server() {
    let server = Server::start("cpu");
    let x = Tensor::<2>::ones([50, 20], &server.device()).require_grad();
    let y = ops::epilogue(x.clone(), None, Activation::Identity, 0.5);
    let gradient = x.grad(&y.clone().sum().backward()).unwrap();
    let y = values(y);
    assert!(y.contains(&0.0) && y.contains(&2.0));
    assert_eq!(values(gradient), y);
}

#[test]
fn a_graph_is_sent_once() {
    const EDGES: usize = 100_000;
    let server = Server::start("cpu");
    let (device, sent) = metered(&server);
    let graph = Graph::from_edges(NODES, tangle(NODES, NODES, EDGES), &device).unwrap();
    let gcn = GcnConfig::new(WIDTH, WIDTH).init(&device);
    let gat = GatConfig::new(WIDTH, WIDTH).init(&device);
    let bytes = [0; 3].map(|_| {
        let before = sent.load(Ordering::Relaxed);
        let x = Tensor::ones([NODES, WIDTH], &device);
        let loss = gat.forward(gcn.forward(x, &graph), &graph).sum();
        let _grads = GradientsParams::from_grads(loss.backward(), &gcn);
        device.sync().unwrap();
        sent.load(Ordering::Relaxed) - before
    });
    // The edges by target and by source, at 4 bytes each.
    assert!((8 * EDGES..9 * EDGES).contains(&bytes[0]), "{bytes:?}");
    assert!(bytes[1..].iter().all(|&later| later < EDGES / 2), "{bytes:?}");
}

#[test]
fn the_example_matches_the_local_run_over_two_servers() {
    let servers = [Server::start("cpu"), Server::start("cpu")];
    let [first, second] = servers.each_ref().map(|server| server.url.as_str());
    let line = ["example", "train", first, second, "--nodes=600", "--epochs=8", "--compare"];
    let example::Args::Train(args) = example::Args::parse_from(line) else { unreachable!() };
    let report = example::train(&args).unwrap();
    assert!(report.get("difference_from_local").unwrap() < 1e-3, "{report:?}");
    assert!(report.get("test_accuracy").unwrap() > 0.5, "{report:?}");
}
