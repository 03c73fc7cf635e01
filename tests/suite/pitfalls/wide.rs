//! The CPU chooses by timing whether to aggregate large features in slabs of columns, and how to prefetch them, so neither
//! may change a bit. Most of these tests force slabs on small features.

use burn::{module::Param, prelude::*, tensor::DType};
use burn_gnn::{ops::Attention, prelude::*};
use burn_gnn_kernels::{Forced, SimdLevel, with_simd_level};
use burn_gnn_tests::{assert_close, values};

const NODES: usize = 900;
const EDGES: usize = 60 * NODES + 7;

/// It has hubs at both ends, self-loops, repeated edges and nodes without edges.
fn edges() -> Vec<(usize, usize)> {
    let scattered = |edge: usize, step: usize| edge * step % (NODES - 101);
    let edge = |edge: usize| match edge % 50 {
        0 => (scattered(edge, 7919), 3),
        1 => (5, scattered(edge, 7919)),
        2 => (scattered(edge, 31), scattered(edge, 31)),
        _ => (scattered(edge / 7, 7919), scattered(edge, 613)),
    };
    (0..EDGES).map(edge).collect()
}

/// Values that are rounded when they are added, so that another order of additions would show.
fn numbers([rows, width]: [usize; 2], dtype: DType, device: &Device) -> Tensor<2> {
    let values = Vec::from_iter((0..rows * width).map(|at| (at % 1009 * 389 % 1009) as f64 / 331.0 - 1.5));
    Tensor::from_data(TensorData::new(values, [rows, width]), (device, dtype))
}

/// The bytes of the output and of the gradient of `x`.
fn bits_of(forced: Forced, x: &Tensor<2>, operation: impl Fn(Tensor<2>) -> Tensor<2>) -> [Vec<u8>; 2] {
    forced.during(|| {
        let x = x.clone().detach().require_grad();
        let y = operation(x.clone());
        let grads = ops::backward_from(y.clone(), numbers(y.dims(), y.dtype(), &y.device()));
        [y, x.grad(&grads).unwrap()].map(|result| result.into_data().as_bytes().to_vec())
    })
}

/// Compares slabs of one and of two cache lines with a walk without slabs.
#[track_caller]
fn assert_slabs_change_nothing(x: &Tensor<2>, operation: impl Fn(Tensor<2>) -> Tensor<2>) {
    let results = |slab_bytes| bits_of(Forced { slab_bytes, ..Forced::default() }, x, &operation);
    for level in SimdLevel::available() {
        let [plain, narrow, wide] = with_simd_level(level, || [None, Some(64), Some(128)].map(results));
        assert!(narrow == plain && wide == plain, "{:?} in {:?} at {level:?}", x.dims(), x.dtype());
    }
}

#[test]
fn every_aggregation_has_the_same_bits_in_slabs() {
    let device = Device::flex().autodiff();
    let graph = Graph::from_edges(NODES, edges(), &device).unwrap();
    for (width, dtype) in [(64, DType::F32), (71, DType::F32), (5, DType::F32), (27, DType::F64)] {
        let (x, weights) = (numbers([NODES, width], dtype, &device), numbers([EDGES, 1], dtype, &device).abs());
        // Constant weights are cached in the order of the CSR, and learned ones stay in the caller's.
        let learned = graph.weighted(weights.clone().detach().require_grad());
        for edges in [Edges::from(&graph), graph.weighted(weights), learned] {
            for reduce in [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min] {
                assert_slabs_change_nothing(&x, |x| ops::aggregate(x, &edges, reduce));
            }
            for loops in [None, Some(2.0)] {
                assert_slabs_change_nothing(&x, |x| ops::aggregate_normalized(x, &edges, loops));
            }
        }
    }
}

#[test]
fn a_block_has_the_same_bits_in_slabs() {
    let (device, targets) = (Device::flex().autodiff(), NODES / 3);
    let edges = edges().into_iter().filter(|&(_, target)| target < targets);
    let block = Graph::from_edges(Nodes::Block { sources: NODES, targets }, edges, &device).unwrap();
    let x = numbers([NODES, 37], DType::F32, &device);
    assert_slabs_change_nothing(&x, |x| ops::aggregate_normalized(x, &block, Some(1.0)));
    assert_slabs_change_nothing(&x, |x| ops::aggregate(x, &block, Reduce::Max));
}

/// The last slab is so narrow that AVX-512 leaves it to AVX2.
#[test]
fn activations_have_the_same_bits_in_slabs() {
    use Activation::*;
    let device = Device::flex().autodiff();
    let graph = Graph::from_edges(NODES, edges(), &device).unwrap();
    let x = numbers([NODES, 80], DType::F32, &device);
    for activation in [Relu, LeakyRelu(0.2), Elu(1.0), Sigmoid, Tanh, ShiftedSoftplus, Softplus, Silu, Gelu] {
        let layer = GcnConfig::new(80, 71).with_activation(activation).init(&device);
        assert_slabs_change_nothing(&x, |x| layer.forward(x, &graph));
    }
}

/// These sizes are the least at which both ways are tried, where the last-level cache has 12 MiB or more.
#[test]
fn the_calls_that_time_both_ways_have_the_same_bits() {
    let (device, nodes) = (Device::flex(), 83_000);
    let edges = (0..12 * nodes).map(|edge| (edge * 7919 % nodes, edge / 12));
    let graph = Graph::from_edges(nodes, edges, &device).unwrap();
    let x = numbers([nodes, 128], DType::F32, &device);
    let sum = || ops::aggregate_normalized(x.clone(), &graph, Some(1.0)).into_data();
    let first = sum();
    for call in 1..10 {
        assert!(sum().as_bytes() == first.as_bytes(), "call {call}");
    }
}

#[test]
fn each_slab_gets_its_own_columns_of_the_bias_and_the_dropout_mask() {
    let device = Device::flex().autodiff();
    let graph = Graph::from_edges(NODES, edges(), &device).unwrap();
    let [x, cotangent] = [80, 71].map(|width| numbers([NODES, width], DType::F32, &device));
    let mut layer = GcnConfig::new(80, 71).with_dropout(0.5).init(&device);
    let bias = (numbers([1, 71], DType::F32, &device) + 10.0).squeeze_dim(0).detach().require_grad();
    layer.linear.bias = Some(Param::from_tensor(bias.clone()));
    let whole = values(layer.valid().forward(x.clone().without_autodiff(), &graph));
    let y = Forced { slab_bytes: Some(64), ..Forced::default() }.during(|| layer.forward(x, &graph));
    let kept = values(y.clone());
    assert!(kept.iter().zip(whole).all(|(&kept, whole)| kept == 0.0 || kept == 2.0 * whole));
    // The backward pass draws the mask again, for whole rows.
    let of_bias = (y.clone().not_equal_scalar(0.0).float() * cotangent.clone() * 2.0).sum_dim(0);
    assert_close(bias.grad(&ops::backward_from(y, cotangent)).unwrap(), &values(of_bias));
}

#[test]
fn both_ways_to_prefetch_give_the_same_bits() {
    let device = Device::flex().autodiff();
    let graph = Graph::from_edges(NODES, edges(), &device).unwrap();
    let (x, vector) = (numbers([NODES, 184], DType::F32, &device), numbers([2, 92], DType::F32, &device));
    let heads = |x: &Tensor<2>| x.clone().reshape([NODES, 2, 92]);
    let attend = |x: &Tensor<2>, attention| ops::attend(heads(x), &graph, attention).reshape([NODES, 184]);
    let assert_same_bits = |name: &str, operation: &dyn Fn(Tensor<2>) -> Tensor<2>| {
        let forced = |first_lines| Forced { prefetches_first_lines: Some(first_lines), ..Forced::default() };
        assert!(bits_of(forced(true), &x, operation) == bits_of(forced(false), &x, operation), "{name}");
    };
    assert_same_bits("sum", &|x| ops::aggregate(x, &graph, Reduce::Sum));
    assert_same_bits("SDDMM", &|x| ops::edge_dot(heads(&x), heads(&x), &graph));
    assert_same_bits("GATv2", &|x| attend(&x, Attention::gatv2(heads(&x), vector.clone(), 0.2)));
}
