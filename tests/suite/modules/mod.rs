//! Layers as Burn modules.

mod batch_norm;
mod composed;
mod edge_values;
mod formulas;
pub mod half;
mod mesh_block;
mod offload;
mod stacks;

use burn::{
    nn::{Initializer, LinearConfig},
    optim::{AdamConfig, GradientsParams},
    prelude::*,
    tensor::Distribution,
};
use burn_gnn::prelude::*;
use burn_gnn_check::GradientCheck;
use burn_gnn_tests::{assert_close, column, devices, scattered, values};

const EDGES: [(u32, u32); 9] = [(0, 1), (2, 1), (0, 1), (3, 3), (1, 0), (3, 2), (2, 0), (3, 3), (1, 3)];

fn random(dims: [usize; 2], device: &Device) -> Tensor<2> {
    Tensor::random(dims, Distribution::Uniform(0.2, 1.0), device)
}

/// Calls a generic function with a maker of each layer, from 3 features to 4.
macro_rules! for_each_layer {
    ($check:ident, $device:expr) => {{
        let device = $device;
        $check(|| GcnConfig::new(3, 4).with_activation(Activation::Tanh).init(device), device);
        $check(|| SgcConfig::new(3, 4).with_hops(2).init(device), device);
        $check(|| SageConfig::new(3, 4).with_project(true).with_normalize(true).init(device), device);
        $check(|| GraphConvConfig::new(3, 4).with_reduce(Reduce::Max).init(device), device);
        $check(|| GatConfig::new(3, 2).with_heads(2).with_residual(true).init(device), device);
        $check(|| GatV2Config::new(3, 2).with_heads(2).init(device), device);
        $check(|| GraphTransformerConfig::new(3, 2).with_heads(2).init(device), device);
        $check(|| CgConvConfig::new(3).with_d_output(Some(4)).init(device), device);
        $check(|| ResGatedConfig::new(3, 4).init(device), device);
        for norm in [None, Some(Norm::Batch), Some(Norm::Layer)] {
            let network = MlpConfig::new(vec![3, 6, 4]).with_activation(Activation::Elu(1.0)).with_norm(norm);
            $check(|| GinConfig::new().with_train_eps(true).init(network.init(device), device), device);
        }
    }};
}

#[test]
fn every_layer_passes_the_gradient_check() {
    fn check<L: GraphLayer>(make: impl Fn() -> L, device: &Device) {
        let graph = Graph::from_edges(5, EDGES, device).unwrap();
        let inputs = [random([5, 3], device), random([9, 1], device)];
        GradientCheck::new()
            .run(&make(), inputs, |layer, [x, w]| layer.forward(x, graph.weighted(w)))
            .unwrap();
    }
    for_each_layer!(check, &Device::flex());
}

#[test]
fn every_layer_learns_saves_and_loads() {
    fn check<L: GraphLayer>(make: impl Fn() -> L, device: &Device) {
        let (graph, x) = (Graph::from_edges(5, EDGES, device).unwrap(), random([5, 3], device));
        let loss = |layer: &L| (layer.forward(x.clone(), &graph) - 0.5).square().sum();
        let (mut layer, mut adam) = (make(), AdamConfig::new().init());
        let before = values(loss(&layer))[0];
        for _ in 0..8 {
            let grads = GradientsParams::from_grads(loss(&layer).backward(), &layer);
            layer = adam.step(0.01, layer, grads);
        }
        assert!(values(loss(&layer))[0] < before);

        let folder = tempfile::tempdir().unwrap();
        let (path, layer) = (folder.path().join("layer.bpk"), layer.valid());
        layer.clone().save_file(&path).unwrap();
        let predict = |layer: L| values(layer.valid().forward(x.clone().without_autodiff(), &graph));
        assert_eq!(predict(make().load_file(&path)), predict(layer));
    }
    for device in &devices() {
        for_each_layer!(check, device);
    }
}

#[test]
fn a_fixed_eps_is_saved_but_not_trained() {
    let device = &Device::flex().autodiff();
    let identity = LinearConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones);
    let saved = GinConfig::new().with_eps(0.5).init(identity.init(device), device).into_record();
    let layer = GinConfig::new().init(identity.init(device), device).load_record(saved).valid().train();
    let y = layer.forward(column(&[1., 2.], device), Graph::from_edges(2, [(0, 1)], device).unwrap());
    assert_close(y.clone(), &[1.5, 4.]);
    assert!(layer.eps.grad(&y.sum().backward()).is_none());
}

#[test]
fn a_config_survives_json() {
    let config = SageConfig::new(3, 4).with_reduce(Reduce::Max).with_activation(Activation::LeakyRelu(0.1));
    let loaded = SageConfig::load_binary(config.to_string().as_bytes()).unwrap();
    assert_eq!((loaded.reduce, loaded.activation), (config.reduce, config.activation));
}

#[test]
fn graphs_and_layers_cross_threads() {
    fn check<T: Send + Sync + std::fmt::Debug>() -> usize {
        size_of::<T>()
    }
    assert_eq!(check::<Graph>(), size_of::<usize>(), "a graph is one pointer");
    check::<(
        Edges,
        Index,
        Gcn,
        Sgc,
        Sage,
        Gin,
        GraphConv,
        GlobalPool,
        (HeteroGraph, ByType, Hetero<AnyLayer>, Hgt, MeshBlock, Trilinear),
        (
            NodeDataset,
            LinkDataset,
            GraphDataset,
            NodeTask,
            LinkTask,
            GraphTask,
            Batch,
            burn_gnn::train::Loader,
            EmbeddingTable,
        ),
    )>();
}

#[test]
fn heterogeneous_layers_pass_the_gradient_check() {
    let (device, buys, links) = (&Device::flex(), ("user", "buys", "item"), ("item", "links", "item"));
    let graph = HeteroGraph::new([("user", 2), ("item", 5)], device).unwrap();
    let graph = graph.with_edges(buys, [(0, 1), (1, 4)]).unwrap().with_edges(links, EDGES).unwrap();
    let layers: [(_, AnyLayer); 2] = [
        (buys, SageConfig::new(2, 4).with_d_target(Some(3)).init(device).into()),
        (links, GatConfig::new(3, 2).with_heads(2).init(device).into()),
    ];
    let hgt = HgtConfig::for_graph(&graph, |name| if name == "user" { 2 } else { 4 }, 4).with_heads(2);
    let model = (HeteroConfig::new().init(layers), hgt.init(device));
    let inputs = [[2, 2], [5, 3], [9, 1]].map(|dims| random(dims, device));
    let check = GradientCheck::new().run(&model, inputs, |(first, second), [users, items, w]| {
        let graph = graph.weighted(links, w.squeeze_dim(1));
        second.forward(first.forward([("user", users), ("item", items)], &graph), &graph)["item"].clone()
    });
    assert_eq!(check, Ok(()));
}

/// Values from -1 to 1 that depend on nothing else, tracked on an autodiff device.
fn fixed([rows, width]: [usize; 2], device: &Device) -> Tensor<2> {
    let data = TensorData::new(scattered(rows, width).to_floats().to_vec(), [rows, width]);
    Tensor::from_data(data, device).set_require_grad(device.is_autodiff())
}

/// The same from 0.2 to 1.
fn positive(dims: [usize; 2], device: &Device) -> Tensor<2> {
    fixed(dims, device).detach() * 0.4 + 0.6
}

/// The output, and then the gradient of each input under uneven cotangents.
fn step<const N: usize>(inputs: &[Tensor<2>; N], forward: impl FnOnce([Tensor<2>; N]) -> Tensor<2>) -> Vec<f64> {
    let leaves = inputs.clone().map(|input| input.detach().require_grad());
    let y = forward(leaves.clone());
    let grads = ops::backward_from(y.clone(), fixed(y.dims(), &y.device()).detach());
    let gradients = leaves.iter().flat_map(|leaf| values(leaf.grad(&grads).unwrap()));
    values(y).into_iter().chain(gradients).collect()
}

/// To the oracle's tolerance.
#[track_caller]
fn assert_alike(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= 1e-5 + 1e-4 * expected.abs(), "value {at} is {actual}, not {expected}");
    }
}
