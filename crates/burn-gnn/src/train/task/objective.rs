//! The training objective: the loss, the class weights and the scale of the regression targets.

use std::sync::Arc;

use burn::prelude::*;

use super::Settings;
use crate::{
    batch::{Forward, download},
    data::{DataError, LabelKind, Labels, Metric, Split},
    train::{Batch, Loader, TargetScale, TaskError, loss, loss::Loss},
};

#[derive(Clone)]
pub(super) enum ClassWeights {
    Given(Vec<f32>),
    Balanced,
}

#[derive(Clone)]
pub(super) struct Objective {
    pub own_loss: Option<Loss>,
    /// Empty if the classes are not weighted.
    pub class_weights: Vec<f32>,
    pub scale: TargetScale,
}

impl Objective {
    /// The objective without target scaling. `labels` are the training labels, or `None` for links without labels.
    pub fn new(settings: &Settings, labels: Option<&Labels>) -> Result<Self, TaskError> {
        let class_weights = match &settings.class_weights {
            None => Vec::new(),
            Some(_) if settings.loss.is_some() => {
                return Err(invalid(
                    "class weights apply only to the standard loss; with `with_loss`, weight the classes in your loss",
                ));
            }
            Some(weights) => weights.for_labels(labels)?,
        };
        Ok(Self { own_loss: settings.loss.clone(), class_weights, scale: TargetScale::none() })
    }

    /// The objective with the target scale that suits `model`. A model whose outputs are already in the labels' units
    /// gets no scaling. `batches` is called only if that has to be checked.
    pub fn for_model<M: Module>(
        settings: &Settings,
        (split, labels): (Split, Option<&Labels>),
        (model, forward): (&M, Forward<M>),
        batches: impl FnOnce() -> Result<Loader, TaskError>,
    ) -> Result<Self, TaskError> {
        let unscaled = Self::new(settings, labels)?;
        let Some(labels) = labels.filter(|labels| labels.kind() == LabelKind::Values) else {
            return Ok(unscaled);
        };
        if let Some(scale) = settings.target_scale.clone() {
            return match scale.fits(labels.width()) {
                true => Ok(Self { scale, ..unscaled }),
                false => Err(invalid("the target scale and the labels have different numbers of columns")),
            };
        }
        let scale = TargetScale::of(labels);
        // If a custom loss is also the validation metric, the outputs need not be predictions of the labels.
        if scale.is_none() || (settings.loss.is_some() && settings.metric == Some(Metric::Loss)) {
            return Ok(unscaled);
        }
        let loader = batches()?;
        loader.fit_inference(model, forward)?;
        let Some(batch) = loader.with_shuffle(true).first_batch().transpose()? else {
            return Ok(unscaled);
        };
        let outputs = forward(model, &batch)?;
        let Ok(truths) = loss::labels_for(&outputs, &batch) else {
            return Ok(unscaled);
        };
        Ok(match scale.is_built_into(&download(outputs)?, truths.as_floats()) {
            true => unscaled,
            false if split == Split::Train => Self { scale, ..unscaled },
            false => {
                return Err(invalid(
                    "the data set has no training labels, so the scale of the model's regression targets is unknown; \
                     pass the `target_scale` of the task that trained the model to `with_target_scale`",
                ));
            }
        })
    }

    /// The split to fit the target scale on: the training split, or if that is empty the first one that is not.
    pub fn split_to_fit(size: impl Fn(Split) -> usize) -> Split {
        Split::ALL.into_iter().find(|&split| size(split) > 0).unwrap_or(Split::Train)
    }

    /// The loss as a function of the model's raw outputs. A custom loss receives them converted to the labels' units.
    pub fn loss(&self) -> Loss {
        let Self { own_loss, class_weights, scale } = self.clone();
        Arc::new(move |outputs: Tensor<2>, batch: &Batch| match &own_loss {
            Some(loss) => loss(scale.restore(outputs), batch),
            None => loss::adjusted(outputs, batch, &class_weights, &scale),
        })
    }
}

impl ClassWeights {
    fn for_labels(&self, labels: Option<&Labels>) -> Result<Vec<f32>, TaskError> {
        let classes = match labels.map(|labels| (labels.kind(), labels.num_outputs())) {
            Some((LabelKind::Classes, classes)) => classes,
            Some((LabelKind::Binary, _)) => 2,
            _ => {
                return Err(invalid("class weights need class labels or binary labels"));
            }
        };
        let Self::Given(weights) = self else {
            let mut counts = vec![0usize; classes];
            let all = labels.into_iter().flat_map(Labels::as_floats);
            all.filter(|label| !label.is_nan()).for_each(|&label| counts[label as usize] += 1);
            let even = counts.iter().sum::<usize>().max(1) as f64 / classes as f64;
            return Ok(counts.iter().map(|&count| (even / count.max(1) as f64) as f32).collect());
        };
        let are_valid = weights.iter().all(|weight| (0.0..=f32::MAX).contains(weight));
        if weights.len() != classes || !are_valid || weights.iter().all(|&weight| weight == 0.0) {
            return Err(invalid(&format!(
                "the class weights are {weights:?}, but there must be {classes} of them, and they must be finite, \
                 non-negative and not all zero"
            )));
        }
        Ok(weights.clone())
    }
}

fn invalid(cause: &str) -> TaskError {
    DataError::Invalid(cause.into()).into()
}
