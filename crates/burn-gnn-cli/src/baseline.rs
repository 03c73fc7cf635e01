//! Trivial predictions of labels, which a model has to beat.

use std::collections::HashMap;

use burn_gnn::data::{Evaluation, LabelKind, LabelRows, Labels, NodeDataset, Split};

use crate::{Failure, Report, report::OF_LABELS};

const REMEMBERED: usize = 5;

/// Adds the baseline that predicts the mean of the training labels for every row of `test`.
pub fn with_constant(report: Report, labels: &Labels, [train, test]: [&[u32]; 2]) -> Result<Report, Failure> {
    let outputs = mean_outputs(labels, train).repeat(test.len());
    let what =
        if labels.kind() == LabelKind::Values { "the mean of the training labels" } else { "the most common class" };
    with_outputs(report, what, &outputs, &labels.select(test))
}

/// Adds the baseline that predicts the mean of an entity's last few labels from before a test row's time.
pub fn with_last_labels(report: Report, rows: &LabelRows, dataset: &NodeDataset) -> Result<Report, Failure> {
    let (labels, entities, times) = (dataset.labels(), rows.entities(), rows.times());
    let mut by_entity = HashMap::<u32, Vec<u32>>::new();
    for row in (0..entities.len()).filter(|&row| labels.is_known(row)) {
        by_entity.entry(entities[row]).or_default().push(row as u32);
    }
    let [train, test] = [Split::Train, Split::Test].map(|split| dataset.split(split));
    if by_entity.values().all(|own| own.len() == 1) {
        return with_constant(report, labels, [train, test]);
    }
    by_entity
        .values_mut()
        .for_each(|own| own.sort_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize])));
    let without_history = mean_outputs(labels, train);
    let outputs = test.iter().flat_map(|&row| {
        let own = &by_entity[&entities[row as usize]];
        match own.partition_point(|&other| times[other as usize] < times[row as usize]) {
            0 => without_history.clone(),
            earlier => mean_outputs(labels, &own[earlier.saturating_sub(REMEMBERED)..earlier]),
        }
    });
    with_outputs(report, "the mean of the entity's last five labels", &Vec::from_iter(outputs), &labels.select(test))
}

fn with_outputs(report: Report, description: &'static str, outputs: &[f32], test: &Labels) -> Result<Report, Failure> {
    let mut evaluation = Evaluation::default();
    evaluation.add(outputs, test)?;
    Ok(report.with_baseline(description, &OF_LABELS, &evaluation))
}

/// The outputs of a model that predicts the mean of these rows' labels. For classes, they are logits.
fn mean_outputs(labels: &Labels, rows: &[u32]) -> Vec<f32> {
    let (chosen, width) = (labels.select(rows), labels.width());
    let mean = |column: usize, value: &dyn Fn(f32) -> f32| {
        let known = chosen.as_floats().iter().skip(column).step_by(width).filter(|label| !label.is_nan());
        (known.clone().map(|&label| f64::from(value(label))).sum::<f64>() / known.count().max(1) as f64) as f32
    };
    let log = |share: f32| share.max(1e-6).ln();
    let output = |at: usize| match labels.kind() {
        LabelKind::Classes => log(mean(0, &|class| f32::from(class == at as f32))),
        LabelKind::Binary => log(mean(at, &|label| label)) - log(mean(at, &|label| 1.0 - label)),
        _ => mean(at, &|value| value),
    };
    (0..labels.num_outputs()).map(output).collect()
}
