//! The scaling of regression targets.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    data::{LabelKind, Labels},
    graph::upload,
};

/// Targets with a standard deviation in this range, and a mean within `WORKABLE_MEAN` of zero, can be learnt unscaled.
const WORKABLE_DEVIATION: std::ops::RangeInclusive<f64> = 0.25..=4.0;
const WORKABLE_MEAN: f64 = 5.0;

/// Converts a regression model's outputs to the labels' units: `output * deviation + mean`, for each column.
///
/// A newly initialised network has outputs near zero, and cannot reach large targets such as amounts of money in a
/// usual number of steps. A task therefore trains it on standardised targets. The task's `evaluate` and `predict` work
/// in the labels' units, while the model's own `forward` returns standardised values. A column is left unscaled if its
/// standard deviation is between 0.25 and 4 and its mean is within 5 of zero.
///
/// A [`Predictor`](super::Predictor) holds the model's target scale, and saves it with the model.
// These fields are part of the formats of a checkpoint folder and of a saved model.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct TargetScale {
    /// `means` and `deviations` are both empty if no column is scaled.
    means: Vec<f32>,
    deviations: Vec<f32>,
}

impl TargetScale {
    /// Returns the identity scale, for a model whose outputs are already in the labels' units.
    pub fn none() -> Self {
        Self::default()
    }

    /// Fits the scale to the mean and standard deviation of each label column, ignoring missing values.
    ///
    /// Labels that are not regression targets get no scaling.
    pub fn of(labels: &Labels) -> Self {
        if labels.kind() != LabelKind::Values {
            return Self::none();
        }
        let of_column = |column: usize| {
            let all = labels.as_floats().iter().skip(column).step_by(labels.width());
            let known = all.filter(|value| !value.is_nan()).map(|&value| f64::from(value));
            let count = known.clone().count().max(1) as f64;
            let mean = known.clone().sum::<f64>() / count;
            let variance = known.map(|value| (value - mean).powi(2)).sum::<f64>() / count;
            let deviation = Some(variance.sqrt()).filter(|&own| (own as f32).is_normal()).unwrap_or(1.0);
            match WORKABLE_DEVIATION.contains(&deviation) && mean.abs() <= WORKABLE_MEAN {
                true => (0.0, 1.0),
                false => (mean as f32, deviation as f32),
            }
        };
        let columns = Vec::from_iter((0..labels.width()).map(of_column));
        if columns.iter().all(|&column| column == (0.0, 1.0)) {
            return Self::none();
        }
        let (means, deviations) = columns.into_iter().unzip();
        Self { means, deviations }
    }

    /// Converts a model's outputs, of shape `[rows, columns]`, to the labels' units.
    pub fn restore(&self, outputs: Tensor<2>) -> Tensor<2> {
        if self.is_none() {
            return outputs;
        }
        let (device, dtype) = (outputs.device().without_autodiff(), outputs.dtype());
        let [means, deviations] = [&self.means, &self.deviations]
            .map(|row| upload::rows(row.clone().into(), [1, row.len()], &device, Some(dtype)));
        outputs * deviations + means
    }

    pub(crate) fn is_none(&self) -> bool {
        self.means.is_empty()
    }

    #[cfg(feature = "train")]
    pub(crate) fn fits(&self, width: usize) -> bool {
        self.is_none() || [self.means.len(), self.deviations.len()] == [width; 2]
    }

    pub(crate) fn restore_values(&self, outputs: &mut [f32]) {
        for (output, (mean, deviation)) in outputs.iter_mut().zip(self.columns()) {
            *output = *output * deviation + mean;
        }
    }

    #[cfg(feature = "train")]
    pub(crate) fn standardize(&self, labels: &mut [f32]) {
        for (label, (mean, deviation)) in labels.iter_mut().zip(self.columns()) {
            *label = (*label - mean) / deviation;
        }
    }

    /// Whether the outputs are clearly in the labels' units already, like those of a model that was trained without
    /// scaling. Scaling such outputs would ruin the predictions.
    #[cfg(feature = "train")]
    pub(crate) fn is_built_into(&self, outputs: &[f32], labels: &[f32]) -> bool {
        let error = |outputs: &[f32]| -> f64 {
            let known = outputs.iter().zip(labels).filter(|(_, label)| !label.is_nan());
            known.map(|(output, label)| f64::from(output - label).powi(2)).sum()
        };
        let mut restored = outputs.to_vec();
        self.restore_values(&mut restored);
        error(outputs) < 0.9 * error(&vec![0.0; labels.len()]) && 4.0 * error(outputs) < error(&restored)
    }

    fn columns(&self) -> impl Iterator<Item = (&f32, &f32)> {
        self.means.iter().zip(&self.deviations).cycle()
    }
}
