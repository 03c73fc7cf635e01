//! Widths are drawn on both sides, so that a linear map runs both before and after a sum.

use burn::{
    module::{Param, ParamId},
    nn::Linear,
    prelude::*,
};
use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{self, Matrix, Number},
    strategies::{block_graphs, graphs, square_graphs},
};
use proptest::{prelude::*, sample::select};

use super::{
    harness::{Target, for_all, for_one, graph_of, properties, reductions, shaped},
    operations::{activate, first_rows, positive_weights},
};

properties!(linear, linear_of_every_tile, batch_norm, gcn, sgc, sage_and_graph_conv, gin; in half: linear, batch_norm);

pub fn parameter<const D: usize>(tensor: Tensor<D>) -> Param<Tensor<D>> {
    Param::initialized(ParamId::new(), tensor)
}

pub fn linear_of(weight: Tensor<2>, bias: Option<Tensor<2>>) -> Linear {
    let width = weight.dims()[1];
    Linear { weight: parameter(weight), bias: bias.map(|bias| parameter(shaped(bias, [width]))) }
}

fn width_pairs() -> impl Strategy<Value = [usize; 2]> {
    prop::array::uniform2(select(vec![1, 3, 8, 17]))
}

/// After a sum, rounding decides on which side of a kink a value falls, so these have none.
fn smooth_activations() -> impl Strategy<Value = Activation> {
    select(vec![Activation::Identity, Activation::Elu(1.0)])
}

/// Small weights keep an activation's input near one, where its rounding is not amplified.
fn small(matrix: Matrix<f64>) -> Matrix<f64> {
    matrix.map(|value| value / 16.0)
}

fn linear(target: Target) {
    let rows = prop_oneof![4 => 0..20usize, 1 => 380..400usize, 1 => 4090..4110usize];
    for_all(target, (rows, width_pairs()), |trial, (rows, [d_input, d_output])| {
        trial.check(
            [[rows, d_input], [d_input, d_output], [1, d_output]].map(|dims| trial.random(dims)),
            |[x, weight, bias]| FeedForward::forward(&linear_of(weight, Some(bias)), x),
            |v| v[0].matmul(&v[1]).plus(&v[2]),
        );
    });
}

/// Shapes on both sides of a GPU's tiles, and one so deep that it is split.
fn linear_of_every_tile(target: Target) {
    for_one(target, |trial| {
        let odd = [[257, 9, 16], [130, 33, 65], [3, 130, 129], [5, 1030, 7]];
        // A GPU reads these in vectors of four.
        let even = [[131, 12, 16], [133, 132, 68], [5, 1028, 8]];
        for [rows, d_input, d_output] in odd.into_iter().chain(even) {
            trial.check(
                [[rows, d_input], [d_input, d_output], [1, d_output]].map(|dims| trial.random(dims)),
                |[x, weight, bias]| FeedForward::forward(&linear_of(weight, Some(bias)), x),
                |v| v[0].matmul(&v[1]).plus(&v[2]),
            );
        }
    });
}

fn batch_norm(target: Target) {
    // A GPU sums more than 8,192 rows in two launches.
    let rows = prop_oneof![6 => 8..40usize, 2 => 380..900usize, 1 => 8190..8200usize];
    let cases = (rows, select(vec![1, 3, 8]), smooth_activations());
    for_all(target, cases, |trial, (rows, width, activation)| {
        let config = MlpConfig::new(vec![width; 2])
            .with_norm(Some(Norm::Batch))
            .with_activation(activation)
            .with_plain_last(false);
        let [x, gamma, beta] = [[rows, width], [1, width], [1, width]].map(|dims| trial.smooth(dims));
        trial.cancelling_terms.set(rows);
        trial.check(
            [x, gamma, beta],
            |[x, gamma, beta]| {
                let mut network = config.init(&trial.device.clone().autodiff());
                let identity = Tensor::<2>::eye(width, &trial.device).cast(x.dtype());
                network.linears[0] = linear_of(identity, None);
                let AnyNorm::Batch(norm) = &mut network.norms[0] else { unreachable!() };
                // It trains only on an autodiff device.
                let x = match gamma.gradient_checkpointing_strategy().or(beta.gradient_checkpointing_strategy()) {
                    _ if x.device().is_autodiff() => x,
                    Some(strategy) => x.autodiff().with_gradient_checkpointing_strategy(strategy),
                    None => x.autodiff(),
                };
                [norm.gamma, norm.beta] = [gamma, beta].map(|row| parameter(shaped(row, [width])));
                network.forward(x)
            },
            |v| {
                let mean_of = |x: &Matrix| {
                    let column = |at| (0..rows).map(|row| x[(row, at)]).sum::<Number>();
                    Matrix::from_fn([1, width], |_, at| column(at) / rows as f64)
                };
                let centred = v[0].plus(&mean_of(&v[0]).map(|mean| -mean));
                let variance = mean_of(&centred.map(|offset| offset * offset));
                let normal = Matrix::from_fn([rows, width], |row, at| {
                    centred[(row, at)] / (variance[(0, at)] + 1e-5).sqrt() * v[1][(0, at)]
                });
                activate(&normal.plus(&v[2]), activation)
            },
        );
    });
}

fn gcn(target: Target) {
    let cases = (prop_oneof![square_graphs(), block_graphs()], width_pairs(), smooth_activations(), any::<bool>());
    for_all(target, cases, |trial, (case, [d_input, d_output], activation, self_loops)| {
        let graph = graph_of(&case, &trial.device);
        let config = GcnConfig::new(d_input, d_output).with_activation(activation).with_self_loops(self_loops);
        let [x, weight, bias] =
            [[case.sources, d_input], [d_input, d_output], [1, d_output]].map(|dims| trial.smooth(dims));
        trial.check(
            [x, small(weight), bias, positive_weights(trial, &case)],
            |[x, weight, bias, w]| {
                let mut layer = config.init(&trial.device);
                layer.linear = linear_of(weight, Some(bias));
                layer.forward(x, graph.weighted(w))
            },
            |v| {
                let sums = reference::aggregate_normalized(&v[0], &case.edges, Some(&v[3]), self_loops.then_some(1.0));
                activate(&first_rows(&sums, case.targets).matmul(&v[1]).plus(&v[2]), activation)
            },
        );
    });
}

fn sgc(target: Target) {
    for_all(target, (square_graphs(), width_pairs(), 0..4usize), |trial, (case, [d_input, d_output], hops)| {
        let graph = graph_of(&case, &trial.device);
        trial.check(
            [[case.sources, d_input], [d_input, d_output], [1, d_output]].map(|dims| trial.random(dims)),
            |[x, weight, bias]| {
                let mut layer = SgcConfig::new(d_input, d_output).with_hops(hops).init(&trial.device);
                layer.linear = linear_of(weight, Some(bias));
                layer.forward(x, &graph)
            },
            |v| {
                let hop = |x, _| reference::aggregate_normalized(&x, &case.edges, None, Some(1.0));
                (0..hops).fold(v[0].clone(), hop).matmul(&v[1]).plus(&v[2])
            },
        );
    });
}

fn sage_and_graph_conv(target: Target) {
    let cases = (graphs(), width_pairs(), reductions(), any::<bool>());
    for_all(target, cases, |trial, (case, [d_input, d_output], (reduce, reduction), is_sage)| {
        let (graph, weights) = (graph_of(&case, &trial.device), [d_input, d_output]);
        // A bipartite graph takes its targets' features from the later rows of one input.
        let targets: Vec<usize> = (0..case.targets)
            .map(|row| row + if case.is_bipartite { case.sources } else { 0 })
            .collect();
        let rows = case.sources + if case.is_bipartite { case.targets } else { 0 };
        let pick = |x, ids: &[usize]| ops::gather(x, &Index::new(rows, ids, &trial.device).unwrap());
        trial.check(
            [[rows, d_input], weights, [1, d_output], weights].map(|dims| trial.random(dims)),
            |[x, neighbors, bias, root]| {
                let (neighbors, root) = (linear_of(neighbors, Some(bias)), linear_of(root, None));
                let mut sage = SageConfig::new(d_input, d_output).with_reduce(reduce).init(&trial.device);
                let mut conv = GraphConvConfig::new(d_input, d_output).with_reduce(reduce).init(&trial.device);
                (sage.neighbors, sage.root) = (neighbors.clone(), Some(root.clone()));
                (conv.neighbors, conv.root) = (neighbors, root);
                let pair = || (pick(x.clone(), &(0..case.sources).collect::<Vec<_>>()), pick(x.clone(), &targets));
                match (is_sage, case.is_bipartite) {
                    (true, true) => sage.forward(pair(), &graph),
                    (true, false) => sage.forward(x, &graph),
                    (false, true) => conv.forward(pair(), &graph),
                    (false, false) => conv.forward(x, &graph),
                }
            },
            |v| {
                let incoming = reference::aggregate(&v[0], &case.edges, None, case.targets, reduction);
                incoming.matmul(&v[1]).plus(&v[2]).plus(&reference::gather(&v[0], &targets).matmul(&v[3]))
            },
        );
    });
}

fn gin(target: Target) {
    for_all(
        target,
        (prop_oneof![square_graphs(), block_graphs()], width_pairs()),
        |trial, (case, [d_input, d_output])| {
            let graph = graph_of(&case, &trial.device);
            trial.check(
                [[case.sources, d_input], [d_input, d_output], [1, 1], [case.edges.len(), 1]]
                    .map(|dims| trial.random(dims)),
                |[x, weight, eps, w]| {
                    let mut layer = GinConfig::new().init(linear_of(weight, None), &trial.device);
                    layer.eps = parameter(shaped(eps, [1]));
                    layer.forward(x, graph.weighted(w))
                },
                |v| {
                    let sums =
                        reference::aggregate(&v[0], &case.edges, Some(&v[3]), case.targets, reference::Reduction::Sum);
                    sums.plus(&first_rows(&v[0], case.targets).map(|own| own * (v[2][(0, 0)] + 1.0)))
                        .matmul(&v[1])
                },
            );
        },
    );
}
