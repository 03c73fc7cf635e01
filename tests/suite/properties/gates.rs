//! Gated sums, and sums over time.

use burn_gnn::{
    ops::{Gate, GatedMessage},
    prelude::*,
};
use burn_gnn_check::{
    reference::{self, Matrix, Number, Reduction},
    strategies::{GraphCase, graphs, widths},
};
use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};

use super::{
    formulas::{ends, leaky_relu, on_grid, times},
    harness::{Target, for_all, for_one, graph_of, properties, shaped},
};

properties!(
    between_nodes,
    with_added_features,
    with_projected_features,
    many_chunks_of_features,
    over_time,
    trilinear; in half: between_nodes, with_added_features, with_projected_features, over_time, trilinear);

fn gates() -> impl Strategy<Value = Gate> {
    select(vec![Gate::SigmoidSoftplus, Gate::SigmoidLinear, Gate::LeakyRelu(0.0), Gate::LeakyRelu(0.25)])
}

fn linear_reductions() -> impl Strategy<Value = (Reduce, Reduction)> {
    select(vec![(Reduce::Sum, Reduction::Sum), (Reduce::Mean, Reduction::Mean)])
}

fn apply(gate: Gate, z: &Matrix) -> Matrix {
    let [rows, width] = [z.dims()[0], z.dims()[1] / gate.parts()];
    let sigmoid = |z: Number| Number::from(1.0) / ((-z).exp() + 1.0);
    let softplus = |z: Number| z.then(z.value().exp().ln_1p(), sigmoid(z).value());
    Matrix::from_fn([rows, width], |row, column| match gate {
        Gate::LeakyRelu(slope) => leaky_relu(z[(row, column)], slope),
        Gate::SigmoidLinear => sigmoid(z[(row, column)]) * z[(row, width + column)],
        _ => sigmoid(z[(row, column)]) * softplus(z[(row, width + column)]),
    })
}

fn between_nodes(target: Target) {
    for_all(
        target,
        (graphs(), gates(), widths(), linear_reductions()),
        |trial, (case, gate, width, (reduce, reduction))| {
            let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case.edges));
            trial.check(
                [case.sources, case.targets]
                    .map(|rows| trial.random([rows, gate.parts() * width]).map(|value| 4.0 * value)),
                |[a, b]| ops::aggregate_gated(GatedMessage::new(gate, a).with_targets(b), &graph, reduce),
                |v| {
                    let z = reference::gather(&v[0], &sources).plus(&reference::gather(&v[1], &targets));
                    reference::scatter(&apply(gate, &z), &targets, case.targets, reduction)
                },
            );
        },
    );
}

fn with_added_features(target: Target) {
    for_all(target, (graphs(), gates(), 1..4usize, select(vec![1, 3, 8, 33])), |trial, (case, gate, heads, width)| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case.edges));
        let (inner, edges) = (gate.parts() * heads * width, case.edges.len());
        trial.check(
            [[case.sources, inner], [edges, inner], [edges, heads]].map(|dims| trial.random(dims)),
            |[x, e, w]| {
                ops::aggregate_gated(GatedMessage::new(gate, x), graph.weighted(w).with_features(e), Reduce::Sum)
            },
            |v| {
                let messages = apply(gate, &reference::gather(&v[0], &sources).plus(&v[1]));
                reference::scatter(&times(&messages, &v[2]), &targets, case.targets, Reduction::Sum)
            },
        );
    });
}

fn with_projected_features(target: Target) {
    let cases = (graphs(), gates(), select(vec![1, 5, 8, 36]), select(vec![1, 3, 10]), linear_reductions());
    for_all(target, cases, |trial, (case, gate, width, depth, (reduce, reduction))| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case.edges));
        let (inner, edges) = (gate.parts() * width, case.edges.len());
        let shapes = [[case.sources, inner], [case.targets, inner], [edges, depth], [depth, inner], [edges, 1]];
        trial.check(
            shapes.map(|dims| on_grid(trial.random(dims), 6)),
            |[a, b, e, map, w]| {
                let message = GatedMessage::new(gate, a).with_targets(b).with_edge_projection(map);
                ops::aggregate_gated(message, graph.weighted(w).with_features(e), reduce)
            },
            |v| {
                let z = reference::gather(&v[0], &sources).plus(&reference::gather(&v[1], &targets));
                let messages = apply(gate, &z.plus(&v[2].matmul(&v[3])));
                reference::scatter(&times(&messages, &v[4]), &targets, case.targets, reduction)
            },
        );
    });
}

/// A square graph on which chunks of a fixed size come out uneven.
pub fn large_graph(nodes: usize, edges: usize) -> GraphCase {
    let mut case = graphs().new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let node = |seed: usize| (seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) % nodes;
    (case.sources, case.targets, case.is_bipartite) = (nodes, nodes, false);
    case.edges = (0..edges).map(|edge| (node(edge * edge), node(edge + 7))).collect();
    case
}

fn many_chunks_of_features(target: Target) {
    for_one(target, |trial| {
        let (case, width) = (large_graph(50, 4500), 256);
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case.edges));
        trial.check_one_draw(
            [[case.sources, width], [case.edges.len(), 1], [1, width]].map(|dims| on_grid(trial.smooth(dims), 6)),
            |[x, e, map]| {
                let message = GatedMessage::new(Gate::LeakyRelu(0.25), x).with_edge_projection(map);
                ops::aggregate_gated(message, graph.with_features(e), Reduce::Sum)
            },
            |_, v| {
                let z = reference::gather(&v[0], &sources).plus(&v[1].matmul(&v[2]));
                reference::scatter(&apply(Gate::LeakyRelu(0.25), &z), &targets, case.targets, Reduction::Sum)
            },
        );
    });
}

/// The harness lays the weights out both as `[edges, time]` and as `[time, edges]`.
fn over_time(target: Target) {
    let cases = (graphs(), select(vec![4, 5, 19]), select(vec![1, 3, 8]), linear_reductions());
    for_all(target, cases, |trial, (case, steps, width, (reduce, reduction))| {
        let graph = graph_of(&case, &trial.device);
        trial.check(
            [[case.sources, width], [case.edges.len(), steps]].map(|dims| trial.random(dims)),
            |[x, w]| ops::aggregate(shaped(x, [case.sources, 1, width]), graph.weighted(w), reduce),
            |v| {
                let x = Matrix::from_fn([case.sources, steps * width], |row, column| v[0][(row, column % width)]);
                reference::aggregate(&x, &case.edges, Some(&v[1]), case.targets, reduction)
            },
        );
    });
}

fn trilinear(target: Target) {
    for_all(target, ([0..4usize, 0..6, 0..6], select(vec![1, 3, 17])), |trial, ([batch, n, m], width)| {
        trial.check(
            [[batch * n, width], [batch * m, width], [3, width], [1, 1]].map(|dims| trial.random(dims)),
            |[h, u, weight, bias]| {
                let mut module = TrilinearConfig::new(width).init(&trial.device);
                module.weight = super::layers::parameter(shaped(weight, [3 * width]));
                module.bias = Some(super::layers::parameter(shaped(bias, [1])));
                module.forward(shaped(h, [batch, n, width]), shaped(u, [batch, m, width]))
            },
            |v| {
                Matrix::from_fn([batch, n * m], |b, pair| {
                    let term = |k| {
                        let (h, u) = (v[0][(b * n + pair / m, k)], v[1][(b * m + pair % m, k)]);
                        v[2][(0, k)] * h + v[2][(1, k)] * u + v[2][(2, k)] * h * u
                    };
                    (0..width).map(term).sum::<Number>() + v[3][(0, 0)]
                })
            },
        );
    });
}
