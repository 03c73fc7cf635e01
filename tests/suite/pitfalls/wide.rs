//! Features so large that the CPU sums them in slabs of columns, which must not change a bit.

use burn::{module::Param, prelude::*, tensor::DType};
use burn_gnn::prelude::*;
use burn_gnn_kernels::{SimdLevel, with_simd_level};

const NODES: usize = 20_000;
const EDGES: usize = 13 * NODES;
/// No narrower features are summed in slabs.
const NARROW: usize = 128;

/// It has hubs at both ends, self-loops, and nodes without edges.
fn graph(device: &Device) -> Graph {
    let scattered = |edge: usize, step: usize| edge * step % (NODES - 101);
    let edges = (0..EDGES).map(|edge| match edge % 100 {
        0 => (scattered(edge, 7919), 3),
        1 => (5, scattered(edge, 7919)),
        2 => (scattered(edge, 31), scattered(edge, 31)),
        _ => (scattered(edge / 7, 7919), scattered(edge, 613)),
    });
    Graph::from_edges(NODES, edges, device).unwrap()
}

/// Values that are rounded when they are added, so that another order of additions would show.
fn numbers([rows, width]: [usize; 2], dtype: DType, device: &Device) -> Tensor<2> {
    let values = Vec::from_iter((0..rows * width).map(|at| (at % 1009 * 389 % 1009) as f64 / 331.0 - 1.5));
    Tensor::from_data(TensorData::new(values, [rows, width]), (device, dtype))
}

fn in_narrow_parts(x: &Tensor<2>, sum: impl Fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    Tensor::cat(x.clone().split(NARROW, 1).into_iter().map(sum).collect(), 1)
}

#[track_caller]
fn assert_same_bits(actual: Tensor<2>, expected: Tensor<2>) {
    assert!(actual.into_data().as_bytes() == expected.into_data().as_bytes());
}

#[test]
fn wide_sums_have_the_bits_of_narrow_ones() {
    let device = Device::flex();
    let graph = graph(&device);
    for (width, dtype) in [(640, DType::F32), (563, DType::F32), (269, DType::F64)] {
        let x = numbers([NODES, width], dtype, &device);
        let weighted = graph.weighted(numbers([EDGES, 1], dtype, &device).abs());
        let sums: [&dyn Fn(Tensor<2>) -> Tensor<2>; 3] =
            [&|x| ops::aggregate(x, &weighted, Reduce::Sum), &|x| ops::aggregate(x, &graph, Reduce::Mean), &|x| {
                ops::aggregate_normalized(x, &graph, Some(1.0))
            }];
        for level in SimdLevel::available() {
            for sum in sums {
                with_simd_level(level, || assert_same_bits(sum(x.clone()), in_narrow_parts(&x, sum)));
            }
        }
    }
}

#[test]
fn a_wide_layer_applies_its_bias_and_activation_once() {
    let device = Device::flex();
    let graph = graph(&device);
    for width in [640, 563] {
        let [x, bias] = [NODES, 1].map(|rows| numbers([rows, width], DType::F32, &device));
        let mut layer = GcnConfig::new(width, width).with_activation(Activation::Relu).init(&device);
        layer.linear.weight = Param::from_tensor(Tensor::eye(width, &device));
        layer.linear.bias = Some(Param::from_tensor(bias.clone().squeeze_dim(0)));
        let sums = in_narrow_parts(&x, |x| ops::aggregate_normalized(x, &graph, Some(1.0)));
        assert_same_bits(layer.forward(x, &graph), (sums + bias).clamp_min(0.0));
    }
}

#[test]
fn wide_gradients_have_the_bits_of_narrow_ones() {
    let device = Device::flex().autodiff();
    let graph = graph(&device);
    let gradient = |cotangent: Tensor<2>| {
        let x = cotangent.zeros_like().require_grad();
        let sums = ops::aggregate_normalized(x.clone(), &graph, Some(1.0));
        x.grad(&ops::backward_from(sums, cotangent)).unwrap()
    };
    let cotangent = numbers([NODES, 563], DType::F32, &device);
    assert_same_bits(gradient(cotangent.clone()), in_narrow_parts(&cotangent, gradient));
}
