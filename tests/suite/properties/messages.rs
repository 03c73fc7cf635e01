//! Users' own messages, in chunks small enough that hubs are split.

use burn::{
    module::{Param, ParamId},
    nn::Embedding,
    prelude::*,
};
use burn_gnn::{
    message::{self, EdgeChunk, Message, MessageInputs, MessageReduce},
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

properties!(propagate, softmax_beside_mean, many_outputs, relations, map_edges, recompute);

/// Room for about a fifth of the edges, where a row of all inputs has this width.
fn budget(case: &GraphCase, width: usize) -> usize {
    (case.edges.len() / 5 + 1) * width * 32
}

fn ends(case: &GraphCase) -> (Vec<usize>, Vec<usize>) {
    case.edges.iter().copied().unzip()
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
                reference::scatter(&messages.times(&v[2]), &targets, case.targets, reduction)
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
                let messages = reference::gather(&v[0], &sources).times(&reference::gather(&v[1], &targets));
                let weighted = messages.times(&reference::softmax(&messages, &targets, case.targets));
                let blocks = [(weighted, Reduction::Sum), (messages, Reduction::Mean)]
                    .map(|(values, reduction)| reference::scatter(&values, &targets, case.targets, reduction));
                Matrix::from_fn([case.targets, 2 * width], |row, column| blocks[column / width][(row, column % width)])
            },
        );
    });
}

/// Attention with two heads on vector features, and new edge features that are averaged at their targets afterwards.
fn many_outputs(target: Target) {
    for_all(target, graphs(), |trial, case| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case));
        trial.check(
            [[case.sources, 6], [case.targets, 2], [sources.len(), 1]].map(|dims| trial.random(dims)),
            |[x, y, w]| {
                let vectors = x.reshape([case.sources, 2, 3]);
                let inputs = MessageInputs::new().with_source_vectors(vectors).with_targets(y);
                let inputs = inputs.with_budget(budget(&case, 9));
                let (nodes, edges) = graph.weighted(w).propagate_many(&None::<Mlp>, inputs, |_, e| {
                    let scores = e.source_vectors(0).sum_dim(2).squeeze_dim(2) * e.target();
                    let new_features = e.source_vectors(0) * scores.clone().unsqueeze_dim(2);
                    (Message::attended(scores, e.source_vectors(0), 0.0), Message::per_edge(new_features))
                });
                let both = nodes + ops::scatter(edges, graph.targets(), Reduce::Mean);
                both.flatten::<2>(1, 2)
            },
            |v| {
                let (values, at_targets) = (reference::gather(&v[0], &sources), reference::gather(&v[1], &targets));
                let scores = Matrix::from_fn([sources.len(), 2], |edge, head| {
                    (0..3).map(|channel| values[(edge, 3 * head + channel)] * at_targets[(edge, head)]).sum()
                });
                let scaled = |factors: &Matrix| {
                    Matrix::from_fn(values.dims(), |edge, column| values[(edge, column)] * factors[(edge, column / 3)])
                        .times(&v[2])
                };
                let attended = scaled(&reference::softmax(&scores, &targets, case.targets));
                reference::scatter(&attended, &targets, case.targets, Reduction::Sum).plus(&reference::scatter(
                    &scaled(&scores),
                    &targets,
                    case.targets,
                    Reduction::Mean,
                ))
            },
        );
    });
}

fn relations(target: Target) {
    for_all(target, graphs(), |trial, case| {
        let (graph, (sources, targets)) = (graph_of(&case, &trial.device), ends(&case));
        let kinds: Vec<usize> = (0..sources.len()).map(|edge| edge * edge % 5).collect();
        let typed = graph.with_relations(&Index::new(5, kinds.iter().copied(), &trial.device).unwrap());
        trial.check(
            [[case.sources, 3], [5, 3]].map(|dims| trial.random(dims)),
            |[x, table]| {
                let inputs = MessageInputs::new().with_sources(x).with_budget(budget(&case, 6));
                typed.propagate(&Param::initialized(ParamId::new(), table), inputs, Reduce::Sum, |table, e| {
                    e.source() * ops::gather(table.val(), e.relations())
                })
            },
            |v| {
                let messages = reference::gather(&v[0], &sources).times(&reference::gather(&v[1], &kinds));
                reference::scatter(&messages, &targets, case.targets, Reduction::Sum)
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
            |v| v[0].times(&reference::gather(&v[1], &targets)).matmul(&v[2]),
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
