//! Burn's `Linear`, run by the fused product, and its place around an aggregation.

use burn::{
    module::Param,
    nn::{Initializer, Linear, LinearConfig},
    tensor::{Device, Tensor},
};

use crate::{
    graph::{Edges, Graph},
    nn::FeedForward,
    ops::{EpilogueOp, Reduce, aggregate, aggregate_with_epilogue, dense, take_rows},
    shape::expect_size,
};

impl FeedForward for Linear {
    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        apply("Linear", self, x, EpilogueOp::NONE)
    }
}

pub(crate) fn bias_of(linear: &Linear) -> Option<Tensor<1>> {
    linear.bias.as_ref().map(Param::val)
}

/// The weight, once `x` is known to fit it.
#[track_caller]
pub(crate) fn weight_for(layer: &str, argument: &str, linear: &Linear, x: &Tensor<2>) -> Tensor<2> {
    let weight = linear.weight.val();
    expect_input(layer, argument, weight.dims()[0], &weight.device(), x);
    weight
}

#[track_caller]
pub(crate) fn expect_input(layer: &str, argument: &str, width: usize, device: &Device, x: &Tensor<2>) {
    expect_size(
        layer,
        argument,
        &x.dims(),
        1,
        width,
        "the layer's input width; a config takes `d_input` before `d_output`",
    );
    let [own, given] = [device.clone(), x.device()].map(Device::without_autodiff);
    assert!(
        own == given,
        "{layer}: the layer is on {own:?}, but `{argument}` is on {given:?}; move one with `to_device`"
    );
}

pub(crate) fn d_output(linear: &Linear) -> usize {
    linear.weight.dims()[1]
}

/// A linear map without a bias of its own, added to what came before.
#[track_caller]
pub(crate) fn add_term(layer: &str, sum: Option<Tensor<2>>, linear: &Linear, x: Tensor<2>) -> Tensor<2> {
    let weight = weight_for(layer, "x", linear, &x);
    dense(x, weight, sum, EpilogueOp::NONE)
}

pub(crate) fn d_input(linear: &Linear) -> usize {
    linear.weight.dims()[0]
}

/// The weight and the bias of one map that has the outputs of both.
pub(crate) fn side_by_side(maps: [&Linear; 2]) -> (Tensor<2>, Option<Tensor<1>>) {
    let biases: Option<Vec<_>> = maps.into_iter().map(bias_of).collect();
    (Tensor::cat(maps.map(|map| map.weight.val()).into(), 1), biases.map(|biases| Tensor::cat(biases, 0)))
}

/// The weight of a map of a concatenation, as one weight for each of its parts.
pub(crate) fn split_rows<const N: usize>(weight: Tensor<2>, widths: [usize; N]) -> [Tensor<2>; N] {
    let mut end = 0;
    widths.map(|width| {
        end += width;
        take_rows(weight.clone(), end - width..end)
    })
}

#[track_caller]
pub(crate) fn apply_to_targets(layer: &str, linear: &Linear, targets: Tensor<2>) -> Tensor<2> {
    let weight = weight_for(layer, "x.1", linear, &targets);
    dense(targets, weight, None, EpilogueOp { bias: bias_of(linear), ..EpilogueOp::NONE })
}

/// `tail(incoming + root(targets))`, without the root's bias.
#[track_caller]
pub(crate) fn plus_root(
    layer: &str,
    incoming: Tensor<2>,
    root: Option<(&Linear, Tensor<2>)>,
    tail: EpilogueOp,
) -> Tensor<2> {
    let Some((root, targets)) = root else {
        return tail.apply(incoming);
    };
    let weight = weight_for(layer, "x.1", root, &targets);
    dense(targets, weight, Some(incoming), tail)
}

/// `tail(linear(x))`. The tail's bias is replaced by the linear map's.
#[track_caller]
pub(crate) fn apply(layer: &str, linear: &Linear, x: Tensor<2>, tail: EpilogueOp) -> Tensor<2> {
    let weight = weight_for(layer, "x", linear, &x);
    dense(x, weight, None, EpilogueOp { bias: bias_of(linear), ..tail })
}

/// Whether a linear map is cheaper before a sum over edges than after it.
pub(crate) fn transforms_first(graph: &Graph, weight: &Tensor<2>) -> bool {
    // Multiply-adds of a dense product in the time that one feature crosses an edge.
    const DENSE_SPEED: f64 = 16.0;
    let [d_input, d_output] = weight.dims().map(|width| width as f64);
    let cost = |nodes: usize, width| nodes as f64 * d_input * d_output / DENSE_SPEED + graph.num_edges() as f64 * width;
    cost(graph.num_sources(), d_output) <= cost(graph.num_targets(), d_input)
}

/// `tail(linear(propagate(x)))` for a linear `propagate` that takes a tail, in the cheaper order.
#[track_caller]
pub(crate) fn around(
    layer: &str,
    linear: &Linear,
    x: Tensor<2>,
    graph: &Graph,
    tail: EpilogueOp,
    propagate: impl FnOnce(Tensor<2>, EpilogueOp) -> Tensor<2>,
) -> Tensor<2> {
    let weight = weight_for(layer, "x", linear, &x);
    let tail = EpilogueOp { bias: bias_of(linear), ..tail };
    if transforms_first(graph, &weight) {
        propagate(dense(x, weight, None, EpilogueOp::NONE), tail)
    } else {
        dense(propagate(x, EpilogueOp::NONE), weight, None, tail)
    }
}

/// `tail(neighbors(reduce(sources)) + root(targets))`.
#[track_caller]
pub(crate) fn neighbors_and_root(
    layer: &str,
    (neighbors, sources): (&Linear, Tensor<2>),
    root: Option<(&Linear, Tensor<2>)>,
    edges: &Edges,
    reduce: Reduce,
    tail: EpilogueOp,
) -> Tensor<2> {
    edges.expect_plain_weights(layer);
    let weight = weight_for(layer, "x", neighbors, &sources);
    let tail = EpilogueOp { bias: bias_of(neighbors), ..tail };
    let incoming = |tail| match reduce.is_linear() && transforms_first(edges.graph(), &weight) {
        true => aggregate_with_epilogue(dense(sources, weight, None, EpilogueOp::NONE), edges, reduce, tail),
        false => dense(aggregate(sources, edges, reduce), weight, None, tail),
    };
    match root {
        None => incoming(tail),
        root => plus_root(layer, incoming(EpilogueOp::NONE), root, tail),
    }
}

pub(crate) const GLOROT: Initializer = Initializer::XavierUniform { gain: 1.0 };

/// The default of both Burn's and PyTorch's linear layers.
pub(crate) const DEFAULT_INITIALIZER: Initializer =
    Initializer::KaimingUniform { gain: 0.577_350_269_189_625_8, fan_out_only: false };

pub(crate) fn new([d_input, d_output]: [usize; 2], bias: bool, initializer: &Initializer, device: &Device) -> Linear {
    LinearConfig::new(d_input, d_output)
        .with_bias(bias)
        .with_initializer(initializer.clone())
        .init(device)
}

/// A matrix or a stack of them that is not a layer's weight, initialised like one.
pub(crate) fn parameter<const D: usize>(
    dims: [usize; D],
    initializer: &Initializer,
    device: &Device,
) -> Param<Tensor<D>> {
    initializer.init_with(dims, Some(dims[D - 2]), Some(dims[D - 1]), device)
}

/// A `[1]` that is saved whether or not it is learned.
pub(crate) fn scalar(value: f64, is_learned: bool, device: &Device) -> Param<Tensor<1>> {
    Param::from_tensor(Tensor::full([1], value, device)).set_require_grad(is_learned)
}

pub(crate) fn zero_bias(is_wanted: bool, width: usize, device: &Device) -> Option<Param<Tensor<1>>> {
    is_wanted.then(|| Initializer::Zeros.init([width], device))
}
