//! The mask is read from the output, and then checked against backward.

use burn::{nn::Initializer, prelude::*};
use burn_gnn::prelude::*;
use burn_gnn_tests::{assert_close, devices, on_every_target, values};

#[test]
fn backward_reuses_the_mask_and_the_scale() {
    on_every_target(|device| {
        for (activation, output, slope) in [(Activation::Identity, 0.5, 1.0), (Activation::Tanh, 0.462_117, 0.786_448)]
        {
            for width in [1, 7, 12, 34] {
                let x = Tensor::<2>::full([200, width], 0.25, device).require_grad();
                let bias = Tensor::<1>::full([width], 0.25, device).require_grad();
                let y = ops::epilogue(x.clone(), Some(bias.clone()), activation, 0.75);
                let mask: Vec<f64> =
                    values(y.clone()).iter().map(|&value| if value == 0.0 { 0.0 } else { 4.0 }).collect();
                assert!(mask.contains(&0.0) && mask.contains(&4.0));
                let scaled = |factor: f64| mask.iter().map(|kept| kept * factor).collect::<Vec<_>>();
                assert_close(y.clone(), &scaled(output));
                let grads = y.sum().backward();
                let dx = x.grad(&grads).unwrap();
                assert_close(dx.clone(), &scaled(slope));
                assert_close(bias.grad(&grads).unwrap() / 200.0, &values(dx.mean_dim(0)));
            }
        }
    });
}

/// A wider output is multiplied last, and a narrower one is summed last.
#[test]
fn fused_dropout_agrees_with_backward_in_both_kernels() {
    on_every_target(|device| {
        let graph = Graph::from_edges(300, (0..300).map(|node| (node, node)), device).unwrap();
        for [d_input, d_output] in [[2, 5], [5, 2]] {
            let config = GcnConfig::new(d_input, d_output).with_initializer(Initializer::Ones);
            let x = Tensor::<2>::ones([300, d_input], device).require_grad();
            let y = config
                .with_activation(Activation::Relu)
                .with_dropout(0.5)
                .init(device)
                .forward(x.clone(), &graph);
            let distinct: std::collections::BTreeSet<_> =
                values(y.clone()).iter().map(|&value| value as usize).collect();
            assert!(distinct.into_iter().eq([0, 2 * d_input]));
            let expected = (y.clone().without_autodiff().sum_dim(1) / d_input as f64).repeat_dim(1, d_input);
            assert_close(x.grad(&y.sum().backward()).unwrap(), &values(expected));
        }
    });
}

#[test]
fn masks_have_the_right_rate_and_no_pattern() {
    const SIDE: usize = 256;
    for device in &devices() {
        let draw = || values(ops::epilogue(Tensor::<2>::ones([SIDE, SIDE], device), None, Activation::Identity, 0.3));
        let (first, second) = (draw(), draw());
        // Each bound is more than six standard deviations.
        let both_dropped = |other: &[f64]| {
            first.iter().zip(other).filter(|&(a, b)| *a == 0.0 && *b == 0.0).count() as f64 / other.len() as f64
        };
        assert!((both_dropped(&first) - 0.3).abs() < 0.012);
        for other in [&second[..], &first[1..], &first[SIDE..], &first[SIDE + 1..]] {
            assert!((both_dropped(other) - 0.09).abs() < 0.009);
        }
    }
}

#[test]
fn dropout_is_off_in_evaluation_and_when_frozen() {
    for device in &devices() {
        let (dropout, x) = (EpilogueConfig::new().with_dropout(0.9).init(), Tensor::<3>::ones([4, 4, 4], device));
        assert!(values(dropout.forward(x.clone())).contains(&0.0));
        assert_close(dropout.forward(x.clone().without_autodiff()), &[1.; 64]);
        assert_close(dropout.valid().forward(x.clone()), &[1.; 64]);
        assert_close(dropout.freeze().forward(x), &[1.; 64]);
    }
}

/// Each node has one edge, from itself, so its gradient equals its output.
#[test]
fn recomputed_code_replays_its_masks() {
    use burn_gnn::message::{MessageInputs, recompute};
    for device in &devices() {
        let graph = Graph::from_edges(60, (0..60).map(|node| (node, node)), device).unwrap();
        let dropout = EpilogueConfig::new().with_dropout(0.5).init();
        for (dropout, distinct) in [(dropout.clone(), vec![0, 4]), (dropout.valid(), vec![1])] {
            let (x, graph) = (Tensor::<2>::ones([60, 4], device).require_grad(), graph.clone());
            let y = recompute(&dropout, [x.clone()], move |dropout, [x]| {
                let inputs = MessageInputs::from(dropout.forward(x)).with_budget(2000);
                graph.propagate(dropout, inputs, Reduce::Sum, |dropout, e| dropout.forward(e.source()))
            });
            let output = values(y.clone());
            assert!(
                output
                    .iter()
                    .map(|&value| value as usize)
                    .collect::<std::collections::BTreeSet<_>>()
                    .into_iter()
                    .eq(distinct)
            );
            assert_close(x.grad(&y.sum().backward()).unwrap(), &output);
        }
    }
}

#[test]
fn recomputed_attention_replays_its_mask() {
    for device in &devices() {
        let graph = Graph::from_edges::<u32>(60, [], device).unwrap();
        let layer = GatConfig::new(1, 1)
            .with_attention_dropout(0.5)
            .with_initializer(burn::nn::Initializer::Ones)
            .init(device);
        let x = Tensor::<2>::ones([60, 1], device).require_grad();
        let y = burn_gnn::message::recompute(&layer, [x.clone()], move |layer, [x]| layer.forward(x, &graph));
        let output = values(y.clone());
        assert!(output.contains(&0.0) && output.contains(&2.0));
        assert_close(x.grad(&y.sum().backward()).unwrap(), &output);
    }
}
