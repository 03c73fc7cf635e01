//! The formula that the instance norm and the layer norm over graphs share.

use burn::{module::Param, prelude::*};

use crate::{
    graph::Index,
    ops::{Reduce, gather, inverse_sqrt, scatter, widened},
};

/// Which features share a mean and a variance.
#[derive(Clone, Copy)]
pub(super) enum Pooling {
    PerFeature,
    AllFeatures,
}

type PerFeature<'a> = &'a Param<Tensor<1>>;

/// Gives each graph a mean of zero and a variance of one, and then applies an optional scale and shift.
pub(super) fn standardize(
    x: Tensor<2>,
    members: &Index,
    pooling: Pooling,
    epsilon: f64,
    affine: Option<(PerFeature, PerFeature)>,
) -> Tensor<2> {
    let mean = |values: Tensor<2>| match pooling {
        Pooling::PerFeature => scatter(values, members, Reduce::Mean),
        Pooling::AllFeatures => scatter(values, members, Reduce::Mean).mean_dim(1),
    };
    widened(x, |x| {
        let centered = x.clone() - gather(mean(x), members);
        let variance = mean(centered.clone() * centered.clone());
        let y = centered * gather(inverse_sqrt(variance + epsilon), members);
        let Some((weight, bias)) = affine else { return y };
        let [weight, bias] = [weight, bias].map(|values| values.val().cast(y.dtype()).unsqueeze::<2>());
        y * weight + bias
    })
}
