//! Batch normalisation inside a message function, with statistics over all chunks of edges.

use std::any::Any;

use burn::module::Param;
use burn::module::ParamId;
use burn::nn::BatchNorm;
use burn::nn::Linear;
use burn::nn::norm::Normalization;
use burn::prelude::*;
use burn_gnn_kernels::working_dtype;

use crate::graph::Edges;
use crate::message::EdgeChunk;
use crate::message::MessageInputs;
use crate::nn::FeedForward;
use crate::nn::Mlp;
use crate::nn::kit::LinearExt;
use crate::ops::Reduce;
use crate::ops::inverse_sqrt;

/// Returns the network to run on chunks of edges. `input_of` builds the network's input for a chunk.
///
/// For an [`Mlp`] with batch norms in training mode, two passes per norm compute the mean and the variance over all
/// edges. These statistics are folded into the preceding linear layer, so gradients flow through them.
#[track_caller]
pub(crate) fn for_chunks<N: FeedForward + 'static>(
    network: &N,
    edges: &Edges,
    inputs: &MessageInputs,
    input_of: impl Fn(&EdgeChunk) -> Tensor<2> + Copy + Send + 'static,
) -> N {
    let mut network = network.clone();
    let Some(mlp) = (&mut network as &mut dyn Any).downcast_mut::<Mlp>() else {
        return network;
    };
    let training = |norm: &Normalization| match norm {
        Normalization::Batch(norm) if norm.training.is_enabled() && norm.gamma.device().is_autodiff() => {
            Some(norm.clone())
        }
        _ => None,
    };
    let Some(norms) = mlp.norms.iter().map(training).collect::<Option<Vec<_>>>() else {
        return network;
    };
    mlp.norms.clear();
    let (edges, count) = (edges.without_weights(), edges.graph().num_edges());
    for (depth, norm) in norms.iter().enumerate().filter(|_| count > 0) {
        let wide = working_dtype(norm.gamma.dtype());
        // One edge has no variance.
        if count == 1 {
            let device = norm.gamma.device();
            let [mean, variance] = [&norm.running_mean, &norm.running_var]
                .map(|running| running.value_sync().to_device(&device).cast(wide).unsqueeze());
            mlp.linears[depth] = followed_by(&mlp.linears[depth], norm, mean, variance);
            continue;
        }
        let mut start = mlp.clone();
        start.linears.truncate(depth + 1);
        start.plain_last = true;
        let mean_of = |module: &(Mlp, Option<Param<Tensor<2>>>)| {
            let sums = edges.propagate(module, inputs.clone(), Reduce::Sum, move |(start, mean), e| {
                let hidden = start.forward(input_of(e)).cast(wide);
                mean.iter().fold(hidden, |hidden, mean| {
                    let offset = hidden - mean.val();
                    offset.clone() * offset
                })
            });
            sums.sum_dim(0) / count as f64
        };
        let mean = mean_of(&(start.clone(), None));
        // The gradient of the variance with respect to the mean is zero, so the mean goes in as a constant.
        let variance = mean_of(&(start, Some(unnamed(mean.clone().without_autodiff()))));
        record(norm, [&mean, &variance]);
        mlp.linears[depth] = followed_by(&mlp.linears[depth], norm, mean, variance);
    }
    network
}

/// Moves the norm's running statistics toward a mean and a variance of shape `[1, width]`.
fn record(norm: &BatchNorm, values: [&Tensor<2>; 2]) {
    for (running, value) in [&norm.running_mean, &norm.running_var].into_iter().zip(values) {
        let value = value.clone().detach().squeeze_dim::<1>(0);
        // The copies of a norm on all devices share the running statistics, so these may be on another device.
        let before = running.value_sync().to_device(&value.device());
        let value = value.cast(before.dtype());
        running.update((before * (1.0 - norm.momentum) + value * norm.momentum).detach());
    }
}

/// Folds a batch norm into the linear layer before it, given statistics of shape `[1, width]`.
fn followed_by(map: &Linear, norm: &BatchNorm, mean: Tensor<2>, variance: Tensor<2>) -> Linear {
    let (dtype, wide) = (map.weight.dtype(), mean.dtype());
    let row = |values: Tensor<1>| values.cast(wide).unsqueeze::<2>();
    let factor = row(norm.gamma.val()) * inverse_sqrt(variance + norm.epsilon);
    let offset = match map.bias_value() {
        Some(bias) => -mean + row(bias),
        None => -mean,
    };
    let bias = offset * factor.clone() + row(norm.beta.val());
    Linear {
        weight: unnamed((map.weight.val().cast(wide) * factor).cast(dtype)),
        bias: Some(unnamed(bias.squeeze_dim(0).cast(dtype))),
    }
}

fn unnamed<const D: usize>(values: Tensor<D>) -> Param<Tensor<D>> {
    Param::initialized(ParamId::new(), values)
}
