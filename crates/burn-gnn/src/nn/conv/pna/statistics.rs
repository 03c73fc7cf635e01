//! The aggregators and the degree scalers.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    graph::Graph,
    ops::{Reduce, root},
};

/// A statistic of the messages into a node. No messages give zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aggregator {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Their mean squared distance from the mean.
    Variance,
    /// The root of that, or zero where the variance is at most 1e-5.
    Deviation,
}

impl Aggregator {
    /// What the first pass over the edges computes for it.
    pub(super) fn reduce(self) -> Reduce {
        match self {
            Self::Sum => Reduce::Sum,
            Self::Mean | Self::Variance | Self::Deviation => Reduce::Mean,
            Self::Min => Reduce::Min,
            Self::Max => Reduce::Max,
        }
    }
}

pub(super) fn deviation(variance: Tensor<2>) -> Tensor<2> {
    root(variance.clone().mask_fill(variance.lower_equal_elem(1e-5), 0.0))
}

/// A factor that follows a node's in-degree `d`. Means are over the training set, and a divisor
/// takes `d` as at least 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scaler {
    /// One.
    Identity,
    /// `ln(d + 1)` over its mean.
    Amplification,
    /// The inverse of that.
    Attenuation,
    /// `d` over its mean.
    Linear,
    /// The inverse of that.
    InverseLinear,
}

impl Scaler {
    /// `[targets, 1]`, from the means of `d` and of `ln(d + 1)`.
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
