//! Evaluation and prediction over a loader's batches.

use burn::module::Module;

use super::{Settings, objective::Objective};
use crate::{
    batch::{Forward, PredictError, download, guarded},
    data::{DataError, Evaluation, Field, GraphData, Labels, Neighbors},
    train::{Batch, Loader, TargetScale, TaskError, loss},
};

/// Outputs that differ by more than this fraction of the largest output differ by more than rounding error.
const ROUNDING: f32 = 1e-4;

/// A model's outputs and the labels for a whole split, as passed to a [custom metric](super::Task::with_metric_fn).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Predictions {
    /// For each row, the index of its node or graph in the data set, or of its link in the split. A negative sample has
    /// the index of the link that it was made from.
    pub ids: Vec<u32>,
    /// The model's outputs: logits for classification, or values in the labels' units for regression.
    pub outputs: Field,
    /// The labels of the rows. If links have no labels, each link is labelled 1 and each negative sample 0.
    pub labels: Labels,
}

/// Returns an error if the model's outputs change when one more hop is sampled. This detects too deep a model whatever
/// its layers are and however it calls them.
pub(super) fn check_depth<M: Module>(
    model: &M,
    forward: Forward<M>,
    loader: &Loader,
    neighbors: Option<&Neighbors>,
) -> Result<(), TaskError> {
    loader.fit_inference(model, forward)?;
    let Some([sampled, deeper]) = loader.depth_probe()?.filter(|[batch, _]| !batch.seeds().ids.is_empty()) else {
        return Ok(());
    };
    // Blocks check the depth themselves, and a model that is written for blocks may not run without them.
    if neighbors.is_some_and(Neighbors::has_blocks)
        && let Some(batch) = loader.first_batch().transpose()?
    {
        forward(model, &batch)?;
        if batch.has_used_only_blocks() {
            return Ok(());
        }
    }
    match reads_further(model, forward, [&sampled, &deeper])? {
        true => Err(TaskError::TooFewHops),
        false => Ok(()),
    }
}

/// Whether a model's outputs differ between the two batches of a depth probe, the second of which has one more hop.
pub(super) fn reads_further<M>(
    model: &M,
    forward: Forward<M>,
    [sampled, deeper]: [&Batch; 2],
) -> Result<bool, PredictError> {
    let outputs = |batch: &Batch| download(forward(model, batch)?);
    let first = outputs(sampled)?;
    // If a model is random even in evaluation, its outputs differ on the same batch too, so the probe proves nothing.
    Ok(differ(&first, &outputs(deeper)?) && !differ(&first, &outputs(sampled)?))
}

/// Whether two lists of outputs differ by more than rounding.
pub(super) fn differ(first: &[f32], second: &[f32]) -> bool {
    let size = first.iter().fold(0.0, |size: f32, value| size.max(value.abs()));
    first.len() != second.len() || first.iter().zip(second).any(|(a, b)| (a - b).abs() > ROUNDING * size)
}

/// Returns an error if an input column has not been fitted on a training split. Its scaling would then come from this
/// data, and not from the data that the model was trained on.
pub(super) fn check_fitted(graph: &GraphData) -> Result<(), TaskError> {
    match graph.unfitted_input() {
        Some(column) => Err(DataError::Invalid(format!(
            "the data set has no training split, so `with_inputs` would fit `{column}` on data that the model was not \
             trained on. To score new data, use the `predictor` of the task that trained the model, or the data set's \
             `with_preprocessing`; for weights from version 0.1.0, call `with_inputs_fitted_on_all_rows`"
        ))
        .into()),
        None => Ok(()),
    }
}

/// Runs `body` and turns a panic into an error, since `body` runs a model on data that it may not fit.
pub(super) fn without_panics<R>(body: impl FnOnce() -> Result<R, TaskError>) -> Result<R, TaskError> {
    guarded(|| Ok(body()))?
}

pub(super) fn predict<M: Module>(
    model: &M,
    forward: Forward<M>,
    loader: &Loader,
    scale: &TargetScale,
) -> Result<Field, TaskError> {
    let (mut values, mut width) = (Vec::new(), 1);
    loader.fit_inference(model, forward)?;
    for batch in loader.clone().all_parts() {
        let outputs = forward(model, &batch?)?;
        width = outputs.dims()[1];
        values.extend(download(outputs)?);
    }
    scale.restore_values(&mut values);
    Ok(Field::floats(width, values)?)
}

/// Computes the loss and the metrics over a loader. If `ranks` is set, each link is also ranked against its own
/// negative samples.
pub(super) fn evaluate<M: Module>(
    (settings, objective): (&Settings, &Objective),
    model: &M,
    forward: Forward<M>,
    loader: &Loader,
    ranks: bool,
) -> Result<Evaluation, TaskError> {
    let (mut evaluation, loss) = (Evaluation::default(), objective.loss());
    let mut collected = Collected::default();
    loader.fit_inference(model, forward)?;
    for batch in loader.clone().all_parts() {
        let batch = batch?;
        let outputs = forward(model, &batch)?;
        let mut values = download(outputs.clone())?;
        objective.scale.restore_values(&mut values);
        let weight = match loss::labels_for(&outputs, &batch) {
            Ok(labels) => {
                evaluation.add(&values, &labels)?;
                if !settings.own_metrics.is_empty() {
                    collected.add(&batch, &values, &labels);
                }
                loss::weights(&labels, batch.seeds(), &objective.class_weights)
                    .into_iter()
                    .map(f64::from)
                    .sum()
            }
            // With a custom loss the outputs need not match the labels. The loss is then the only metric.
            Err(_) if settings.loss.is_some() => batch.seeds().ids.len() as f64,
            Err(error) => return Err(error),
        };
        let is_score = outputs.dims()[1] == 1;
        let mean = loss(outputs, &batch).mean().try_into_scalar();
        let failed = |cause| TaskError::device(batch.device(), cause);
        evaluation.add_loss(mean.map_err(failed)?, weight);
        if let Some(pairs) = batch.seeds().pairs().filter(|_| ranks && is_score) {
            let mut first = batch.seeds().ids.len();
            for (link, &score) in (0..).zip(&values[..first]) {
                let negatives = pairs[first..].iter().take_while(|pair| pair.link == link).count();
                evaluation.add_ranked(score, &values[first..first + negatives]);
                first += negatives;
            }
        }
    }
    if let Some(predictions) = collected.finish()? {
        for (metric, compute) in &settings.own_metrics {
            evaluation.set(*metric, compute(&predictions));
        }
    }
    Ok(evaluation)
}

/// Accumulates [`Predictions`] batch by batch.
#[derive(Default)]
struct Collected {
    ids: Vec<u32>,
    outputs: Vec<f32>,
    truths: Vec<f32>,
    /// The labels of any one batch, kept only for their kind and their names.
    labels: Option<Labels>,
}

impl Collected {
    fn add(&mut self, batch: &Batch, outputs: &[f32], labels: &Labels) {
        let seeds = batch.seeds();
        match seeds.pairs() {
            Some(pairs) => self.ids.extend(pairs.iter().map(|pair| seeds.ids[pair.link as usize])),
            None => self.ids.extend(&seeds.ids),
        }
        self.outputs.extend(outputs);
        self.truths.extend(labels.as_floats());
        self.labels = Some(labels.clone());
    }

    fn finish(self) -> Result<Option<Predictions>, TaskError> {
        let Some(labels) = self.labels else {
            return Ok(None);
        };
        Ok(Some(Predictions {
            ids: self.ids,
            outputs: Field::floats(labels.num_outputs(), self.outputs)?,
            labels: labels.with_rows(self.truths),
        }))
    }
}
