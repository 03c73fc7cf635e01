//! Users' own messages, in chunks small enough that hubs are split.

use burn::{
    module::{Param, ParamId},
    nn::Embedding,
    prelude::*,
};
use burn_gnn::{
    message::{self, EdgeChunk, MessageInputs, MessageReduce},
    prelude::*,
};
use burn_gnn_check::{
    reference::{self, Matrix, Reduction},
    strategies::{GraphCase, graphs, square_graphs},
};
use proptest::sample::select;

use super::{
    harness::{Target, for_all, graph_of, properties, reductions},
    layers::linear_of,
};

properties!(propagate, softmax_beside_mean, map_edges, recompute);

/// Room for about a fifth of the edges, where a row of all inputs has this width.
fn budget(case: &GraphCase, width: usize) -> usize {
    (case.edges.len() / 5 + 1) * width * 32
}

fn ends(case: &GraphCase) -> (Vec<usize>, Vec<usize>) {
    case.edges.iter().copied().unzip()
}

fn times(a: &Matrix, b: &Matrix) -> Matrix {
    Matrix::from_fn(a.dims(), |row, column| a[(row, column)] * b[(row, column % b.dims()[1])])
}

fn propagate(target: Target) {
    for_all(target, (graphs(), select(vec![1, 3, 8]), reductions()), |trial, (case, width, (reduce, reduction))| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case));
        let kinds: Vec<usize> = (0..sources.len()).map(|edge| edge % 3).collect();
        let codes = Tensor::from_data(
            TensorData::new(kinds.iter().map(|&kind| kind as i32).collect(), [kinds.len(), 1]),
            &trial.device,
        );
        // Coarse values are exact in any precision, so their many ties are the reference's too.
        trial.check(
            [[case.sources, width], [3, width], [sources.len(), 1]].map(|dims| trial.random(dims).map(f64::round)),
            |[x, table, w]| {
                let inputs = MessageInputs::new()
                    .with_sources(x)
                    .with_edge_codes(codes.clone())
                    .with_budget(budget(&case, 2 * width + 1));
                let bonds = Embedding { weight: Param::initialized(ParamId::new(), table) };
                graph.weighted(w).propagate(&bonds, inputs, reduce, |bonds, e| {
                    e.source() + bonds.forward(e.edge_codes(0)).squeeze_dim(1)
                })
            },
            |v| {
                let messages = reference::gather(&v[0], &sources).plus(&reference::gather(&v[1], &kinds));
                reference::scatter(&times(&messages, &v[2]), &targets, case.targets, reduction)
            },
        );
    });
}

fn softmax_beside_mean(target: Target) {
    for_all(target, (graphs(), select(vec![1, 4])), |trial, (case, width)| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case));
        trial.check(
            [case.sources, case.targets].map(|rows| trial.random([rows, width])),
            |[x, y]| {
                let inputs = MessageInputs::from((x, y)).with_budget(budget(&case, 2 * width + 2));
                graph.propagate(&None::<Mlp>, inputs, [MessageReduce::Softmax, Reduce::Mean.into()], |_, e| {
                    e.source() * e.target()
                })
            },
            |v| {
                let messages = times(&reference::gather(&v[0], &sources), &reference::gather(&v[1], &targets));
                let weighted = times(&messages, &reference::softmax(&messages, &targets, case.targets));
                let blocks = [(weighted, Reduction::Sum), (messages, Reduction::Mean)]
                    .map(|(values, reduction)| reference::scatter(&values, &targets, case.targets, reduction));
                Matrix::from_fn([case.targets, 2 * width], |row, column| blocks[column / width][(row, column % width)])
            },
        );
    });
}

fn map_edges(target: Target) {
    for_all(target, (graphs(), select(vec![1, 4])), |trial, (case, width)| {
        let (graph, (_, targets)) = (graph_of(&case, &trial.device), ends(&case));
        let message =
            |linear: &burn::nn::Linear, e: &EdgeChunk| FeedForward::forward(linear, e.features() * e.target());
        trial.check(
            [[targets.len(), width], [case.targets, width], [width, 3]].map(|dims| trial.random(dims)),
            |[e, y, weight]| {
                let inputs = MessageInputs::new().with_targets(y).with_budget(budget(&case, 2 * width + 3));
                graph.with_features(e).map_edges(&linear_of(weight, None), inputs, message)
            },
            |v| times(&v[0], &reference::gather(&v[1], &targets)).matmul(&v[2]),
        );
    });
}

/// With a `propagate` inside, so that recomputation nests.
fn recompute(target: Target) {
    for_all(target, square_graphs(), |trial, case| {
        trial.check(
            [[case.sources, 4], [4, 3]].map(|dims| trial.random(dims)),
            |[x, weight]| {
                let graph = graph_of(&case, &trial.device);
                message::recompute(&linear_of(weight, None), [x], move |linear, [x]| {
                    graph.propagate(linear, x, Reduce::Sum, |linear, e| FeedForward::forward(linear, e.source()))
                })
            },
            |v| reference::aggregate(&v[0].matmul(&v[1]), &case.edges, None, case.targets, Reduction::Sum),
        );
    });
}
