//! Batch norms: their rounding, and in code that runs twice, against the same network run once on whole tensors.

use burn::{nn::Linear, prelude::*};
use burn_gnn::{message::recompute, prelude::*};
use burn_gnn_tests::{assert_close, devices, tangle, values};

use super::{assert_alike, fixed, step};

/// Two networks with equal parameters and running statistics of their own.
fn twins(widths: &[usize], device: &Device) -> [Mlp; 2] {
    let network = MlpConfig::new(widths.into())
        .with_activation(Activation::Tanh)
        .with_norm(Some(Norm::Batch))
        .init(device);
    [(); 2].map(|()| network.valid().train())
}

fn statistics(network: &Mlp) -> Vec<f64> {
    let of_norm = |norm| match norm {
        AnyNorm::Batch(norm) => [norm.running_mean.value(), norm.running_var.value()],
        _ => unreachable!(),
    };
    network.valid().norms.into_iter().flat_map(of_norm).flat_map(values).collect()
}

#[test]
fn recomputation_updates_running_statistics_once() {
    for device in &devices() {
        let ([plain, again], x) = (twins(&[3, 5, 4, 2], device), [fixed([11, 3], device)]);
        let before = statistics(&plain);
        for _ in 0..2 {
            let expected = step(&x, |[x]| plain.forward(x));
            assert_alike(&step(&x, |x| recompute(&again, x, |network, [x]| network.forward(x))), &expected);
            assert_alike(&statistics(&again), &statistics(&plain));
        }
        assert_ne!(statistics(&plain), before);
        let constant = x[0].clone().without_autodiff();
        let evaluated = recompute(&again.valid(), [constant.clone()], |network, [x]| network.forward(x));
        assert_alike(&values(evaluated), &values(plain.valid().forward(constant)));
    }
}

#[test]
fn the_fused_norm_equals_burns_own() {
    for device in &devices() {
        let ([fused, stock], x) = (twins(&[3, 5, 2], device), [fixed([11, 3], device)]);
        for _ in 0..2 {
            let expected = step(&x, |[x]| {
                let AnyNorm::Batch(norm) = &stock.norms[0] else { unreachable!() };
                let hidden = norm.forward(Linear::forward(&stock.linears[0], x));
                Linear::forward(&stock.linears[1], hidden.tanh())
            });
            assert_alike(&step(&x, |[x]| fused.forward(x)), &expected);
            assert_alike(&statistics(&fused), &statistics(&stock));
        }
    }
}

/// The network is so wide that the edges take several chunks.
#[test]
fn a_message_is_normalised_over_all_edges() {
    let device = &Device::flex().autodiff();
    let graph = Graph::from_edges(40, tangle(40, 40, 3000), device).unwrap();
    let [plain, chunked] = twins(&[6, 256, 8, 2], device);
    let layer = EdgeConvConfig::new().with_reduce(Reduce::Mean).init(chunked);
    let inputs = [fixed([40, 3], device), fixed([3000, 1], device)];
    let expected = step(&inputs, |[x, w]| {
        let [sources, targets] = [graph.sources(), graph.targets()].map(|ends| ops::gather(x.clone(), ends));
        let messages = plain.forward(Tensor::cat(vec![targets.clone(), sources - targets], 1));
        ops::scatter(messages * w, graph.targets(), Reduce::Mean)
    });
    assert_alike(&step(&inputs, |[x, w]| layer.forward(x, graph.weighted(w))), &expected);
    assert_alike(&statistics(&layer.network), &statistics(&plain));
}

/// The normalised features of a column add up to zero, whatever their mean was.
#[test]
fn a_gradient_that_all_rows_share_does_not_reach_gamma() {
    for device in &devices() {
        let config = MlpConfig::new(vec![3, 3]).with_activation(Activation::Identity).with_plain_last(false);
        let network = config.with_norm(Some(Norm::Batch)).init(device);
        let y = network.forward(fixed([20_000, 3], device) + 10.0);
        let grads = ops::backward_from(y.clone(), y.ones_like() * 0.75);
        let AnyNorm::Batch(norm) = &network.norms[0] else { unreachable!() };
        assert_close(norm.gamma.val().grad(&grads).unwrap(), &[0.0; 3]);
    }
}
