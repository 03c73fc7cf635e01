//! The degree scalers.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::graph::Graph;

/// A degree scaler of a [`Pna`](crate::nn::Pna) layer: a factor that depends on a node's in-degree `d`.
///
/// The means are over the training set. In a denominator, `d` is taken as at least 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scaler {
    /// No scaling.
    Identity,
    /// Scales by `ln(d + 1) / mean(ln(d + 1))`.
    Amplification,
    /// Scales by `mean(ln(d + 1)) / ln(d + 1)`.
    Attenuation,
    /// Scales by `d / mean(d)`.
    Linear,
    /// Scales by `mean(d) / d`.
    InverseLinear,
}

impl Scaler {
    /// The factor of each target, `[targets, 1]`, given the means of `d` and of `ln(d + 1)`.
    pub(super) fn factors(self, graph: &Graph, [mean, log_mean]: [Tensor<1>; 2]) -> Option<Tensor<2>> {
        let (of_degree, of_means): (fn(f64) -> f64, _) = match self {
            Self::Identity => return None,
            Self::Amplification => (f64::ln_1p, log_mean.recip()),
            Self::Attenuation => (|degree| degree.max(1.0).ln_1p().recip(), log_mean),
            Self::Linear => (|degree| degree, mean.recip()),
            Self::InverseLinear => (|degree| degree.max(1.0).recip(), mean),
        };
        let factors = graph.of_degrees(("scaler", self as u64), of_means.dtype(), of_degree);
        Some(factors * of_means.unsqueeze())
    }
}
