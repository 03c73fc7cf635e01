//! The loss functions of the tasks.
//!
//! Each takes the batch, and one row of outputs per seed node or graph, or per seed link and negative sample.

use std::{borrow::Cow, sync::Arc};

use burn::{prelude::*, tensor::activation::log_sigmoid};

use super::{Batch, TargetScale, TaskError};
use crate::{
    data::{Field, LabelKind, Labels, Role, Seeds},
    graph::{Index, upload},
    ops::{Reduce, cross_entropy, gather, scatter, take_rows, transcendental},
    shape::reshaped,
};

pub(super) type Loss = Arc<dyn Fn(Tensor<2>, &Batch) -> Tensor<1> + Send + Sync>;

/// The default loss, which depends on the kind of labels.
///
/// The loss is a mean over the labels that are not missing, weighted by the seeds' [`Role::Weights`] if they have any.
///
/// | Labels | Loss |
/// |---|---|
/// | classes | cross-entropy |
/// | binary | binary cross-entropy |
/// | values | squared error |
/// | none, on links | binary cross-entropy, in which a link's negatives together weigh as much as it does |
///
/// # Panics
///
/// If the shape of the outputs does not match the labels.
#[track_caller]
pub fn standard(outputs: Tensor<2>, batch: &Batch) -> Tensor<1> {
    adjusted(outputs, batch, &[], &TargetScale::none())
}

/// [`standard`] with optional class weights, and with regression targets standardised by `scale`.
#[track_caller]
pub(super) fn adjusted(outputs: Tensor<2>, batch: &Batch, class_weights: &[f32], scale: &TargetScale) -> Tensor<1> {
    let labels = match labels_for(&outputs, batch) {
        Ok(labels) => labels,
        Err(error) => panic!("{error}"),
    };
    let (dims, device) = ([labels.rows(), labels.width()], batch.device().clone().without_autodiff());
    let constant = |values: Vec<f32>| upload::rows(values.into(), dims, &device, Some(outputs.dtype()));
    let mut truths = labels.as_floats().to_vec();
    scale.standardize(&mut truths);
    let truths = truths.into_iter().map(|truth| if truth.is_nan() { 0.0 } else { truth });
    let shares = normalized(weights(&labels, batch.seeds(), class_weights));
    let losses = match labels.kind() {
        LabelKind::Classes => {
            let classes = Index::new(labels.num_outputs(), truths.map(|class| class as u32), &device);
            reshaped(cross_entropy(outputs.clone(), &classes.expect("the labels were checked")), dims)
        }
        LabelKind::Binary => {
            -transcendental(outputs.clone() * constant(truths.map(|truth| 2.0 * truth - 1.0).collect()), log_sigmoid)
        }
        _ => (outputs.clone() - constant(truths.collect())).square(),
    };
    (losses * constant(shares)).sum()
}

/// A loss for link prediction: the softmax cross-entropy of picking each link from among itself and its negative
/// samples.
///
/// It suits ranking metrics better than [`standard`] does.
///
/// # Panics
///
/// If the batch's seeds are not links, or the outputs are not exactly one score per pair of nodes.
#[track_caller]
pub fn ranking(outputs: Tensor<2>, batch: &Batch) -> Tensor<1> {
    let (seeds, device) = (batch.seeds(), batch.device().clone().without_autodiff());
    let Some(pairs) = seeds.pairs().filter(|pairs| outputs.dims() == [pairs.len(), 1]) else {
        panic!("the ranking loss needs a batch of links and one output for each pair, not {:?}", outputs.dims())
    };
    let count = seeds.ids.len();
    let links = Index::new(count, pairs.iter().map(|pair| pair.link), &device).expect("each pair has a link");
    let shifted = outputs.clone() - gather(scatter(outputs.without_autodiff(), &links, Reduce::Max), &links);
    let totals = scatter(transcendental(shifted.clone(), Tensor::exp), &links, Reduce::Sum);
    let losses = transcendental(totals, Tensor::log) - take_rows(shifted, 0..count);
    let shares = normalized((0..count).map(|link| seed_weight(seeds, link)).collect());
    (upload::rows(shares.into(), [count, 1], &device, Some(losses.dtype())) * losses).sum()
}

/// The labels for each row of outputs. Links without labels are labelled 1, and negative samples 0.
pub(super) fn labels_for<'a>(outputs: &Tensor<2>, batch: &'a Batch) -> Result<Cow<'a, Labels>, TaskError> {
    let (seeds, [rows, width]) = (batch.seeds(), outputs.dims());
    let labels = labels_with_negatives(seeds)?;
    let (needed, unit) =
        (labels.num_outputs(), if labels.kind() == LabelKind::Classes { "classes" } else { "columns" });
    if [rows, width] != [labels.rows(), needed] {
        return Err(TaskError::Output(format!(
            "it is [{rows}, {width}], but the labels have {} rows and {needed} {unit}",
            labels.rows()
        )));
    }
    Ok(labels)
}

/// The weight of each label in the loss. Missing labels get 0.
pub(super) fn weights(labels: &Labels, seeds: &Seeds, class_weights: &[f32]) -> Vec<f32> {
    let width = labels.width();
    let mut of_rows: Vec<f32> = (0..seeds.ids.len()).map(|seed| seed_weight(seeds, seed)).collect();
    // A link's negative samples are contiguous, and share the link's weight equally.
    for negatives in seeds
        .pairs()
        .into_iter()
        .flat_map(|pairs| pairs[seeds.ids.len()..].chunk_by(|a, b| a.link == b.link))
    {
        let share = of_rows[negatives[0].link as usize] / negatives.len() as f32;
        of_rows.extend(std::iter::repeat_n(share, negatives.len()));
    }
    labels
        .as_floats()
        .iter()
        .enumerate()
        .map(|(at, truth)| {
            if truth.is_nan() { 0.0 } else { of_rows[at / width] * class_weights.get(*truth as usize).unwrap_or(&1.0) }
        })
        .collect()
}

fn seed_weight(seeds: &Seeds, seed: usize) -> f32 {
    seeds
        .fields
        .get(Role::Weights)
        .and_then(Field::as_floats)
        .map_or(1.0, |weights| weights[seed])
}

/// The seeds' labels, followed by a zero for each negative sample.
fn labels_with_negatives(seeds: &Seeds) -> Result<Cow<'_, Labels>, TaskError> {
    let negatives = seeds.pairs().map(|pairs| pairs.len() - seeds.ids.len());
    Ok(match (&seeds.labels, negatives) {
        (Some(labels), None | Some(0)) => Cow::Borrowed(labels),
        (Some(labels), Some(negatives)) if labels.kind() == LabelKind::Binary => Cow::Owned(Labels::binary(
            labels.width(),
            [labels.as_floats(), &vec![0.0; negatives * labels.width()]].concat(),
        )?),
        (None, Some(negatives)) => {
            Cow::Owned(Labels::binary(1, [vec![1.0; seeds.ids.len()], vec![0.0; negatives]].concat())?)
        }
        (Some(_), Some(_)) => {
            return Err(TaskError::Output(
                "negatives have no class or value, so negative sampling needs binary labels or no labels; turn it off \
                 with `with_negatives(None)`"
                    .into(),
            ));
        }
        (None, None) => return Err(TaskError::Output("the batch has no labels".into())),
    })
}

/// The share of a mini-batch's loss that falls to some of its seeds. A loss is a weighted mean, so sharing by the number
/// of seeds would cancel the class weights in a part with one class.
pub(super) fn share_of(part: &Seeds, all: &Seeds, class_weights: &[f32]) -> f32 {
    let total = |seeds: &Seeds| match labels_with_negatives(seeds) {
        Ok(labels) => weights(&labels, seeds, class_weights).into_iter().map(f64::from).sum(),
        // A custom loss may need no labels.
        Err(_) => seeds.ids.len() as f64,
    };
    match total(all) {
        0.0 => part.ids.len() as f32 / all.ids.len() as f32,
        of_all => (total(part) / of_all) as f32,
    }
}

fn normalized(mut weights: Vec<f32>) -> Vec<f32> {
    let total: f64 = weights.iter().copied().map(f64::from).sum();
    if total != 0.0 {
        weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) / total) as f32);
    }
    weights
}
