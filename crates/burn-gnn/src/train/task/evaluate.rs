//! A model's outputs over a loader's batches.

use burn::prelude::*;

use super::Settings;
use crate::{
    data::{Evaluation, Field},
    train::{Batch, GraphModel, Loader, Outputs, TaskError, loss},
};

/// A row of outputs for each of a batch's seeds or pairs.
pub(super) type Forward<M> = fn(&M, &Batch) -> Result<Tensor<2>, TaskError>;

pub(in crate::train) fn of_seeds<M: GraphModel>(
    model: &M,
    batch: &Batch,
) -> Result<Tensor<2>, TaskError> {
    Into::<Outputs>::into(model.forward_batch(batch)).of_seeds(batch)
}

/// The values on the host, all of them finite.
pub(in crate::train) fn download(outputs: Tensor<2>) -> Result<Vec<f32>, TaskError> {
    let device = outputs.device();
    let values: Vec<f32> = outputs
        .try_into_data()
        .map_err(|cause| TaskError::device(&device, cause))?
        .convert::<f32>()
        .try_into_vec()
        .expect("it was converted");
    // Without an early exit, this runs in vectors.
    if values
        .iter()
        .fold(true, |are_finite, value| are_finite & value.is_finite())
    {
        Ok(values)
    } else {
        Err(TaskError::NotFinite)
    }
}

pub(super) fn predict<M>(
    model: &M,
    forward: Forward<M>,
    loader: &Loader,
) -> Result<Field, TaskError> {
    let (mut values, mut width) = (Vec::new(), 1);
    for batch in loader.clone().batches() {
        let outputs = forward(model, &batch?)?;
        width = outputs.dims()[1];
        values.extend(download(outputs)?);
    }
    Ok(Field::floats(width, values)?)
}

/// `ranks` says whether each link is ranked among its own negatives.
pub(super) fn evaluate<M>(
    settings: &Settings,
    model: &M,
    forward: Forward<M>,
    loader: &Loader,
    ranks: bool,
) -> Result<Evaluation, TaskError> {
    let (mut evaluation, loss) = (Evaluation::default(), settings.loss());
    for batch in loader.clone().batches() {
        let batch = batch?;
        let outputs = forward(model, &batch)?;
        let values = download(outputs.clone())?;
        let weight = match loss::labels_for(&outputs, &batch) {
            Ok(labels) => {
                evaluation.add(&values, &labels)?;
                loss::weights(&labels, &batch)
                    .into_iter()
                    .map(f64::from)
                    .sum()
            }
            // A loss of the user's own may give the outputs another meaning, which leaves it the only metric.
            Err(_) if settings.loss.is_some() => batch.seeds().ids.len() as f64,
            Err(error) => return Err(error),
        };
        let is_score = outputs.dims()[1] == 1;
        let mean = loss(outputs, &batch).mean().try_into_scalar();
        let failed = |cause| TaskError::device(batch.device(), cause);
        evaluation.add_loss(mean.map_err(failed)?, weight);
        if let Some(pairs) = batch.seeds().pairs.as_ref().filter(|_| ranks && is_score) {
            let mut first = batch.seeds().ids.len();
            for (link, &score) in (0..).zip(&values[..first]) {
                let negatives = pairs.links[first..]
                    .iter()
                    .take_while(|&&own| own == link)
                    .count();
                evaluation.add_ranked(score, &values[first..first + negatives]);
                first += negatives;
            }
        }
    }
    Ok(evaluation)
}
