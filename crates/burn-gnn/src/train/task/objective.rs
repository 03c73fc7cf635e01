//! What a model is trained towards: the loss, the weights of the classes and the scale of the targets.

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
    /// Empty if all classes count the same.
    pub class_weights: Vec<f32>,
    pub scale: TargetScale,
}

impl Objective {
    /// For training labels, or with `None` for links that have none. The targets are not scaled yet.
    pub fn new(settings: &Settings, labels: Option<&Labels>) -> Result<Self, TaskError> {
        let class_weights = match &settings.class_weights {
            None => Vec::new(),
            Some(_) if settings.loss.is_some() => {
                return Err(invalid("class weights belong to the standard loss; weight the classes in your own"));
            }
            Some(weights) => weights.for_labels(labels)?,
        };
        Ok(Self { own_loss: settings.loss.clone(), class_weights, scale: TargetScale::none() })
    }

    /// The same with the scale that suits a model. The split is asked for its batches only if the targets need one.
    pub fn for_model<M>(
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
                false => Err(invalid("the target scale was made for another number of columns")),
            };
        }
        let scale = TargetScale::of(labels);
        // A loss of the user's own that is also the judge may give the outputs another meaning.
        if scale.is_none() || (settings.loss.is_some() && settings.metric == Some(Metric::Loss)) {
            return Ok(unscaled);
        }
        let Some(batch) = batches()?.with_shuffle(true).first_batch().transpose()? else {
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
                    "the data set has no training labels to tell how the model's targets were scaled; pass the `target_scale` of the task that trained it to `with_target_scale`",
                ));
            }
        })
    }

    /// The split whose labels tell the targets' scale, given the splits' sizes: training, unless that is empty.
    pub fn split_to_fit(size: impl Fn(Split) -> usize) -> Split {
        Split::ALL.into_iter().find(|&split| size(split) > 0).unwrap_or(Split::Train)
    }

    /// Of the model's own outputs. A loss of the user's own gets them in the labels' units.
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
                return Err(invalid("class weights need labels that are classes, or binary"));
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
                "the class weights are {weights:?}, but {classes} are needed, finite, not negative and not all zero"
            )));
        }
        Ok(weights.clone())
    }
}

fn invalid(cause: &str) -> TaskError {
    DataError::Invalid(cause.into()).into()
}
