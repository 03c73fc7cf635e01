//! Statistics of a set of messages, of which a layer may compute several at once.

use burn::prelude::*;
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use crate::ops::{Reduce, concat_columns, map_rows, nodewise, root};

/// A statistic of a node's incoming messages, or of a graph's nodes. It is zero if there are none.
///
/// [`Pna`](crate::nn::Pna), [`Sage`](crate::nn::Sage) and [`GlobalPool`](crate::nn::GlobalPool) take a list of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aggregator {
    /// The sum of the messages.
    Sum,
    /// The mean of the messages.
    Mean,
    /// The element-wise minimum of the messages.
    Min,
    /// The element-wise maximum of the messages.
    Max,
    /// The variance of the messages: their mean squared distance from their mean.
    Variance,
    /// The standard deviation of the messages, or zero where the variance is at most 1e-5.
    Deviation,
}

impl Aggregator {
    /// The reduction of the messages that this aggregator starts from.
    pub(crate) fn reduce(self) -> Reduce {
        match self {
            Self::Sum => Reduce::Sum,
            Self::Mean | Self::Variance | Self::Deviation => Reduce::Mean,
            Self::Min => Reduce::Min,
            Self::Max => Reduce::Max,
        }
    }
}

pub(crate) fn deviation(variance: Tensor<2>) -> Tensor<2> {
    root(variance.clone().mask_fill(variance.lower_equal_elem(1e-5), 0.0))
}

/// Concatenates several statistics. `reduce` aggregates the messages of the rows that it is given, and `mean_of_squares`
/// is given the rows' squares.
pub(crate) fn statistics(
    aggregators: &[Aggregator],
    x: Tensor<2>,
    reduce: impl Fn(Tensor<2>, Reduce) -> Tensor<2>,
    mean_of_squares: impl Fn(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let (width, dtype) = (x.dims()[1], x.dtype());
    let variance = || {
        // Squares overflow half precision.
        let wide = map_rows(x.clone(), width, |x| x.cast(working_dtype(dtype)));
        let squares = mean_of_squares(map_rows(wide.clone(), width, |x| x.clone() * x));
        nodewise([squares, reduce(wide, Reduce::Mean)], width, |[squares, mean]| squares - mean.clone() * mean)
    };
    let statistic = |aggregator: &Aggregator| match aggregator {
        Aggregator::Variance => map_rows(variance(), width, |variance| variance.cast(dtype)),
        Aggregator::Deviation => map_rows(variance(), width, |variance| deviation(variance).cast(dtype)),
        plain => reduce(x.clone(), plain.reduce()),
    };
    concat_columns(aggregators.iter().map(statistic).collect())
}

/// Checks a config's optional list, and returns it, or an empty one if it is unset.
#[track_caller]
pub(crate) fn checked_list(layer: &str, aggregators: &Option<Vec<Aggregator>>) -> Vec<Aggregator> {
    assert!(aggregators.as_ref().is_none_or(|list| !list.is_empty()), "{layer}: `aggregators` is an empty list");
    aggregators.clone().unwrap_or_default()
}
