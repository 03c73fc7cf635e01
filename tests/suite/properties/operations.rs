use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{GraphCase, block_graphs, graphs, square_graphs, widths},
};
use burn_gnn_tests::{Layout, tensor_of};
use proptest::{option, prelude::*, sample::select};

use super::{
    gates::large_graph,
    harness::{Target, Trial, for_all, for_few, graph_of, properties, reductions, shaped},
};

properties!(
    aggregate,
    aggregate_weighted,
    aggregate_heads,
    aggregate_normalized,
    edge_dot,
    gather,
    scatter,
    softmax,
    cross_entropy,
    epilogue; in half: aggregate, aggregate_weighted, aggregate_heads, aggregate_normalized, edge_dot, gather, scatter, softmax, cross_entropy, epilogue;
    with planes: edge_dot, cross_entropy);

fn aggregate(target: Target) {
    for_all(target, (graphs(), widths(), reductions()), |trial, (case, width, (reduce, reduction))| {
        let graph = graph_of(&case, &trial.device);
        trial.check(
            [trial.random([case.sources, width])],
            |[x]| ops::aggregate(x, &graph, reduce),
            |v| reference::aggregate(&v[0], &case.edges, None, case.targets, reduction),
        );
    });
}

fn aggregate_weighted(target: Target) {
    for_all(target, (graphs(), widths(), reductions()), |trial, (case, width, (reduce, reduction))| {
        let (graph, edges) = (graph_of(&case, &trial.device), case.edges.len());
        trial.check(
            [trial.random([case.sources, width]), trial.random([edges, 1])],
            |[x, w]| ops::aggregate(x, graph.weighted(shaped(w, [edges])), reduce),
            |v| reference::aggregate(&v[0], &case.edges, Some(&v[1]), case.targets, reduction),
        );
    });
}

fn aggregate_heads(target: Target) {
    check_aggregate_heads(target, (2..5usize, widths()));
}

/// The CPU takes heads four at a time, with loops of their own for heads of one, two and four registers.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn more_heads_than_one_group() {
    let sizes = || (4..10usize, select(vec![1, 3, 8, 13, 16, 29, 32, 50]));
    for target in [false, true].map(|is_half| Target { is_gpu: false, is_half }) {
        check_aggregate_heads(target, sizes());
        check_edge_dot(target, sizes());
    }
}

/// With AVX-512, the widest tile has 256 features.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn sums_of_the_widest_tiles() {
    for target in [false, true].map(|is_half| Target { is_gpu: false, is_half }) {
        check_aggregate_heads(target, (1..3usize, select(vec![241, 256, 257, 300, 512])));
    }
}

fn check_aggregate_heads(target: Target, sizes: impl Strategy<Value = (usize, usize)>) {
    let cases = (graphs(), sizes, any::<bool>(), reductions());
    for_all(target, cases, |trial, (case, (heads, width), is_shared, (reduce, reduction))| {
        let (graph, own_heads) = (graph_of(&case, &trial.device), if is_shared { 1 } else { heads });
        trial.check(
            [trial.random([case.sources, own_heads * width]), trial.random([case.edges.len(), heads])],
            |[x, w]| ops::aggregate(shaped(x, [case.sources, own_heads, width]), graph.weighted(w), reduce),
            |v| {
                let x = Matrix::from_fn([case.sources, heads * width], |row, column| {
                    v[0][(row, column % (own_heads * width))]
                });
                reference::aggregate(&x, &case.edges, Some(&v[1]), case.targets, reduction)
            },
        );
    });
}

pub fn first_rows(x: &Matrix, rows: usize) -> Matrix {
    reference::gather(x, &(0..rows).collect::<Vec<_>>())
}

/// Positive, since a negative degree has no root.
pub fn positive_weights(trial: &Trial, case: &GraphCase) -> Matrix<f64> {
    trial.random([case.edges.len(), 1]).map(|weight| f64::from((weight.abs() + 0.25) as f32))
}

fn aggregate_normalized(target: Target) {
    let cases = (prop_oneof![square_graphs(), block_graphs()], widths(), option::of(select(vec![1.0, 2.0])));
    for_all(target, cases, |trial, (case, width, loops)| {
        let (graph, x) = (graph_of(&case, &trial.device), trial.random([case.sources, width]));
        let formula = |v: &[Matrix]| {
            first_rows(&reference::aggregate_normalized(&v[0], &case.edges, v.get(1), loops), case.targets)
        };
        trial.check([x.clone()], |[x]| ops::aggregate_normalized(x, &graph, loops), formula);
        let weights = positive_weights(trial, &case);
        trial.check([x, weights], |[x, w]| ops::aggregate_normalized(x, graph.weighted(w), loops), formula);
    });
}

fn edge_dot(target: Target) {
    check_edge_dot(target, (1..4usize, widths()));
}

fn check_edge_dot(target: Target, sizes: impl Strategy<Value = (usize, usize)>) {
    for_all(target, (graphs(), sizes), |trial, (case, (heads, width))| {
        let graph = graph_of(&case, &trial.device);
        let inputs = [case.sources, case.targets].map(|rows| trial.random([rows, heads * width]));
        let formula = |v: &[Matrix]| reference::edge_dot(&v[0], &v[1], &case.edges, heads);
        let split = |x, rows| shaped(x, [rows, heads, width]);
        match heads {
            1 => trial.check(inputs, |[x, y]| ops::edge_dot(x, y, &graph), formula),
            _ => trial.check(
                inputs,
                |[x, y]| ops::edge_dot(split(x, case.sources), split(y, case.targets), &graph),
                formula,
            ),
        }
    });
}

/// The targets of the edges, as ids that repeat, skip some and may have a hub.
fn ids(trial: &Trial, case: &GraphCase) -> (Vec<usize>, Index) {
    let ids: Vec<usize> = case.edges.iter().map(|edge| edge.1).collect();
    let index = Index::new(case.targets, &ids, &trial.device).unwrap();
    (ids, index)
}

fn gather(target: Target) {
    for_all(target, (graphs(), widths()), |trial, (case, width)| {
        let (ids, index) = ids(trial, &case);
        let x = trial.random([case.targets, width]);
        trial.check([x], |[x]| ops::gather(x, &index), |v| reference::gather(&v[0], &ids));
    });
}

fn scatter(target: Target) {
    for_all(target, (graphs(), widths(), reductions()), |trial, (case, width, (reduce, reduction))| {
        let (ids, index) = ids(trial, &case);
        trial.check(
            [trial.random([ids.len(), width])],
            |[x]| ops::scatter(x, &index, reduce),
            |v| reference::scatter(&v[0], &ids, case.targets, reduction),
        );
    });
}

fn softmax(target: Target) {
    for_all(
        target,
        (graphs(), widths(), select(vec![1.0, 4.0, 64.0]), any::<bool>()),
        |trial, (case, width, spread, masks)| {
            let (ids, index) = ids(trial, &case);
            let score = |value: f64| {
                if masks && value < -1.0 { f64::NEG_INFINITY } else { value * spread }
            };
            let x = trial.random([ids.len(), width]).map(score);
            trial.check([x], |[x]| ops::softmax(x, &index), |v| reference::softmax(&v[0], &ids, case.targets));
        },
    );
}

fn cross_entropy(target: Target) {
    let labels = prop::collection::vec(any::<usize>(), 0..300);
    let cases = (labels, select(vec![1, 2, 7, 8, 17, 40, 130]), select(vec![1.0, 4.0, 64.0]));
    for_all(target, cases, |trial, (labels, classes, spread)| {
        let labels = Vec::from_iter(labels.iter().map(|label| label % classes));
        let index = Index::new(classes, &labels, &trial.device).unwrap();
        let loss = |logits: &Matrix, row: usize| {
            let excess = |class: usize| logits[(row, class)] - logits[(row, labels[row])];
            let total: Number = (0..classes).map(|class| excess(class).exp()).sum();
            total.then(total.value().ln(), total.value().recip())
        };
        trial.check(
            [trial.random([labels.len(), classes]).map(|value| value * spread)],
            |[logits]| ops::cross_entropy(logits, &index),
            |v| Matrix::from_fn([labels.len(), 1], |row, _| loss(&v[0], row)),
        );
    });
}

/// With wide features, many edges and few ties, the CPU sends the gradient straight to the winning sources.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn max_and_min_of_wide_features_with_few_ties() {
    let cases = (select(vec![64, 71, 100]), select(vec![560, 590]), any::<[bool; 2]>());
    for_few(Target { is_gpu: false, is_half: false }, 12, cases, |trial, (width, targets, [is_weighted, is_max])| {
        let mut case = large_graph(590, 0);
        case.targets = targets;
        // A hub of two pieces, targets without edges, self-loops, and ties between repeated edges.
        let neighbors = |target: usize| (0..target % 27).map(move |at| ((target + 37 * at) % 590, target));
        case.edges = (1..targets).flat_map(neighbors).chain((0..590).map(|source| (source, 0))).collect();
        case.edges.extend([(5, 5), (5, 5), (42, 5), (589, 0), (3, 0)]);
        case.edges.reverse();
        let weights = Matrix::from_fn([case.edges.len(), 1], |edge, _| match is_weighted {
            true => [1.0, -2.0, 0.5][case.edges[edge].0 % 3],
            false => 1.0,
        });
        let (reduce, reduction) = if is_max { (Reduce::Max, Reduction::Max) } else { (Reduce::Min, Reduction::Min) };
        // Two different sources tie at target 6, unless they are weighted.
        let drawn = trial.smooth([590, width]);
        let x = Matrix::from_fn(drawn.dims(), |row, column| drawn[(if row == 43 { 6 } else { row }, column)]);
        let graph = graph_of(&case, &trial.device);
        trial.check(
            [x],
            |[x]| {
                let constant = tensor_of(&weights, Layout::Contiguous, &trial.device, x.dtype());
                ops::aggregate(x, if is_weighted { graph.weighted(constant) } else { Edges::from(&graph) }, reduce)
            },
            |v| reference::aggregate(&v[0], &case.edges, Some(&weights.map(Number::from)), targets, reduction),
        );
    });
}

pub fn activations() -> impl Strategy<Value = Activation> {
    use Activation::*;
    select(vec![Identity, Relu, LeakyRelu(0.2), Elu(1.5), Sigmoid, Tanh, ShiftedSoftplus, Softplus, Silu, Gelu])
}

pub fn activate(x: &Matrix, activation: Activation) -> Matrix {
    x.map(|x: Number| match activation {
        Activation::Identity => x,
        Activation::Sigmoid => Number::from(1.0) / ((-x).exp() + 1.0),
        Activation::Tanh => x.then(x.value().tanh(), x.value().cosh().powi(-2)),
        Activation::ShiftedSoftplus => x.then(((x.value().exp() + 1.0) / 2.0).ln(), 1.0 / (1.0 + (-x.value()).exp())),
        Activation::Softplus => x.then(x.value().exp().ln_1p(), 1.0 / (1.0 + (-x.value()).exp())),
        Activation::Silu => x / ((-x).exp() + 1.0),
        Activation::Gelu => gelu(x),
        _ if x.value() > 0.0 => x,
        Activation::Relu => 0.0.into(),
        Activation::LeakyRelu(slope) => x * slope,
        Activation::Elu(alpha) => (x.exp() - 1.0) * alpha,
        other => panic!("no reference for {other:?}"),
    })
}

pub fn gelu(x: Number) -> Number {
    let (value, density) = (x.value(), (-x.value().powi(2) / 2.0).exp() / std::f64::consts::TAU.sqrt());
    let below = libm::erfc(-value / std::f64::consts::SQRT_2) / 2.0;
    x.then(value * below, below + value * density)
}

fn epilogue(target: Target) {
    let rows = prop_oneof![4 => 0..20usize, 1 => 380..900usize];
    for_all(
        target,
        (rows, widths(), activations(), select(vec![1.0, 16.0])),
        |trial, (rows, width, activation, spread)| {
            trial.check(
                [trial.random([rows, width]).map(|value| value * spread), trial.random([1, width])],
                |[x, bias]| ops::epilogue(x, Some(shaped(bias, [width])), activation, 0.0),
                |v| activate(&v[0].plus(&v[1]), activation),
            );
        },
    );
}
