//! The kinds of fault that reach attention and gates.

use burn::{nn::Initializer, prelude::*, tensor::DType};
use burn_gnn::{
    ops::{Attention, Gate, GatedMessage},
    prelude::*,
};
use burn_gnn_tests::{assert_close, column, devices, on_every_target, values};

use super::{assert_step, graph};
use crate::modules::half::halves;

/// Attention whose score is the key of the source, on each of its two paths.
fn by_key(x: &Tensor<2>, keys: &Tensor<2>, graph: &Graph, is_per_edge: bool) -> Tensor<2> {
    let queries = Tensor::zeros([graph.num_targets(), 1], (&x.device(), keys.dtype()));
    let attention = Attention::additive(keys.clone(), queries, 1.0);
    let values = x.clone().unsqueeze_dim(1);
    match is_per_edge {
        true => ops::attend_with_weights(values, graph, attention).0,
        false => ops::attend(values, graph, attention),
    }
    .squeeze_dim(1)
}

fn gat() -> GatConfig {
    GatConfig::new(1, 1).with_bias(false).with_initializer(Initializer::Ones)
}

#[test]
fn masks_and_attention_weights_keep_the_order_of_the_edges() {
    on_every_target(|device| {
        let (x, w) = (column(&[1., 2., 3.], device), column(&[10., 20., 30.], device));
        let edges = graph(3, &[(2, 1), (0, 2), (1, 0)], device).weighted(w.clone());
        let y = gat().with_self_loops(false).init(device).forward(x.clone(), &edges);
        assert_step(y, &[60., 30., 20.], &[(&w, &[3., 1., 2.])]);

        let (x, w) = (column(&[1., 2., 3.], device), column(&[10., 20., 30.], device));
        let y =
            ops::aggregate_gated(GatedMessage::new(Gate::LeakyRelu(0.0), x), edges.weighted(w.clone()), Reduce::Sum);
        assert_step(y, &[60., 30., 20.], &[(&w, &[3., 1., 2.])]);

        let unsorted = graph(3, &[(2, 1), (1, 0), (1, 1), (0, 1)], device);
        let weights = gat().init(device).forward_with_attention(column(&[1., 2., 3.], device), &unsorted).1;
        assert_close(weights.edges, &[0.6652, 0.7311, 0., 0.0900]);
        assert_close(weights.self_loops.unwrap(), &[0.2689, 0.2447, 1.]);
    });
}

#[test]
fn two_node_sets_get_no_loops_between_them() {
    on_every_target(|device| {
        let nodes = Nodes::Bipartite { sources: 2, targets: 3 };
        let graph = Graph::from_edges(nodes, [(0, 1), (1, 2)], device).unwrap();
        for self_loops in [false, true] {
            let x = (column(&[1., 2.], device), column(&[7., 8., 9.], device));
            assert_close(gat().with_self_loops(self_loops).init(device).forward(x.clone(), &graph), &[0., 1., 2.]);
            let config = GatV2Config::new(1, 1).with_self_loops(self_loops).with_initializer(Initializer::Ones);
            assert_close(config.init(device).forward(x, &graph), &[0., 1., 2.]);
        }
    });
}

/// The two values are adjacent in their dtype, so the output, which is their mean, is rounded to one of them.
#[test]
fn rounding_the_output_to_half_precision_does_not_reach_the_gradients_of_the_scores() {
    for device in &devices() {
        for dtype in halves(device) {
            let low = if dtype == DType::F16 { 2048. } else { 256. };
            for is_per_edge in [false, true] {
                let [x, keys] = [[low, low + 2.], [0., 0.]].map(|numbers| {
                    Tensor::<2>::from_data(TensorData::new(numbers.to_vec(), [2, 1]), (device, dtype)).require_grad()
                });
                let y = by_key(&x, &keys, &graph(2, &[(0, 0), (1, 0)], device), is_per_edge);
                assert_eq!(y.dtype(), dtype);
                let grads = ops::backward_from(y.clone(), y.ones_like());
                assert_eq!(values(keys.grad(&grads).unwrap()), [-0.5, 0.5], "{dtype:?} on {device:?}");
            }
        }
    }
}

/// The edge and the self-loop add `(low + 3) / 2` and `-(low + 1) / 2`, neither of which the dtype holds.
#[test]
fn half_precision_rounds_the_gradient_of_the_gatv2_vector_only_when_it_is_complete() {
    for device in &devices() {
        for dtype in halves(device) {
            let low = if dtype == DType::F16 { 2048. } else { 256. };
            for is_per_edge in [false, true] {
                let x = Tensor::<3>::from_data([[[low]], [[low + 2.]]], (device, dtype));
                let vector = Tensor::<2>::zeros([1, 1], (device, dtype)).require_grad();
                let attention = Attention::gatv2(x.ones_like(), vector.clone(), 0.2).with_self_loops(true);
                let graph = graph(2, &[(1, 0)], device);
                let y = match is_per_edge {
                    true => ops::attend_with_weights(x, &graph, attention).0,
                    false => ops::attend(x, &graph, attention),
                };
                let grads = ops::backward_from(y.clone(), y.ones_like());
                assert_eq!(values(vector.grad(&grads).unwrap()), [1.], "{dtype:?} on {device:?}");
            }
        }
    }
}

#[test]
fn extreme_scores_neither_overflow_nor_poison() {
    const MASKED: f64 = f64::NEG_INFINITY;
    on_every_target(|device| {
        for is_per_edge in [false, true] {
            let (x, keys) = (column(&[0., 1., 0., 1.], device), column(&[1000., 1001., -1001., -1000.], device));
            let y = by_key(&x, &keys, &graph(4, &[(0, 0), (1, 0), (2, 1), (3, 1)], device), is_per_edge);
            let shares = [0.2689, 0.7311, 0.2689, 0.7311];
            assert_step(y, &[0.7311, 0.7311, 0., 0.], &[(&x, &shares), (&keys, &[-0.1966, 0.1966, -0.1966, 0.1966])]);

            // Masked scores that fill a batch or a piece of a hub, before or after the others.
            for (before, after) in [(1, 0), (40, 0), (1100, 0), (0, 1100)] {
                let (x, keys) = (column(&[5., 2., 4.], device), column(&[MASKED, -200., -200.], device));
                let edges =
                    [vec![(0, 0); before], vec![(1, 0), (2, 0)], vec![(0, 0); after], vec![(0, 1); before + after]];
                let y = by_key(&x, &keys, &graph(3, &edges.concat(), device), is_per_edge);
                assert_step(y, &[3., 0., 0.], &[(&x, &[0., 0.5, 0.5]), (&keys, &[0., -0.5, 0.5])]);
            }
        }
    });
}

#[test]
fn backward_reuses_the_mask_and_the_scale_of_attention_dropout() {
    for device in &devices() {
        let (graph, layer) =
            (graph(2, &[(0, 1)], device), gat().with_self_loops(false).with_attention_dropout(0.5).init(device));
        for edges in [(&graph).into(), graph.weighted(column(&[1.], device))] {
            let draw = |_| {
                let x = column(&[1., 2.], device);
                let y = layer.forward(x.clone(), &edges);
                let output = values(y.clone())[1];
                assert_step(y, &[0., output], &[(&x, &[output, 0.])]);
                output as u8
            };
            assert_eq!((0..40).map(draw).collect::<std::collections::BTreeSet<_>>(), [0, 2].into());
        }
        assert_close(layer.valid().forward(column(&[1., 2.], device).without_autodiff(), &graph), &[0., 1.]);
    }
}

#[test]
fn a_mask_that_alone_is_tracked_gets_its_gradient() {
    on_every_target(|device| {
        let (x, w) = (column(&[1., 2.], device).detach().set_require_grad(false), column(&[3.], device));
        let y = gat().init(device).no_grad().forward(x, graph(2, &[(0, 1)], device).weighted(w.clone()));
        assert_step(y, &[1., 2.2689], &[(&w, &[0.2689])]);
    });
}

#[test]
fn a_node_without_edges_does_not_reach_the_gradient_of_gatv2s_vector() {
    on_every_target(|device| {
        let [values, queries] = [[1., 2., f64::NAN], [0., f64::NAN, f64::NAN]].map(|nodes| column(&nodes, device));
        let vector = column(&[0.], device);
        let scores = Attention::gatv2(queries.unsqueeze_dim(1), vector.clone(), 0.2).with_self_loops(false);
        let y: Tensor<2> =
            ops::attend(values.unsqueeze_dim(1), graph(3, &[(0, 0), (1, 0)], device), scores).squeeze_dim(1);
        assert_step(y, &[1.5, 0., 0.], &[(&vector, &[0.25])]);
    });
}

#[test]
fn gates_do_not_overflow() {
    on_every_target(|device| {
        let z = Tensor::<2>::from_floats([[90., 100.], [-90., 100.], [200., -200.]], device).require_grad();
        let message = GatedMessage::new(Gate::SigmoidSoftplus, z.clone());
        let y = ops::aggregate_gated(message, graph(3, &[(0, 0), (1, 1), (2, 2)], device), Reduce::Sum);
        assert_step(y, &[100., 0., 0.], &[(&z, &[0., 1., 0., 0., 0., 0.])]);
    });
}

/// The CPU multiplies the exponentials of the two terms, which must not overflow where their sum is moderate.
#[test]
fn large_terms_of_a_gate_may_cancel() {
    on_every_target(|device| {
        let terms = |rows: [[f32; 2]; 4]| Tensor::<2>::from_floats(rows, device).require_grad();
        let sources = terms([[100., -200.], [0., 0.], [39., 39.], [-39., -39.]]);
        let targets = terms([[-100., 200.], [0., 0.], [39., 39.], [-39., -39.]]);
        let message = GatedMessage::new(Gate::SigmoidSoftplus, sources.clone()).with_targets(targets.clone());
        let edges = [(0, 0), (1, 1), (0, 1), (2, 2), (3, 3)];
        let y = ops::aggregate_gated(message, graph(4, &edges, device), Reduce::Sum);
        let slopes = [0.1733, 0.25, 0.1733, 0.25, 0., 1., 0., 0.];
        assert_step(y, &[0.3466, 0.3466, 78., 0.], &[(&sources, &slopes), (&targets, &slopes)]);
    });
}

#[test]
fn a_hub_of_70_000_edges_is_attended_to_in_full() {
    for device in &devices() {
        let graph = graph(2, &[vec![(0, 0); 66_500], vec![(1, 0); 3500]].concat(), device);
        let (x, keys) = (column(&[0., 1.], device), column(&[0., 0.], device));
        assert_step(by_key(&x, &keys, &graph, false), &[0.05, 0.], &[(&x, &[0.95, 0.05])]);
    }
}
