//! The identity of a run: a description of its data and settings, which a checkpoint folder stores so that a different
//! run is detected.
//!
//! Burn's optimisers and schedulers, models and closures cannot be compared or stored, so each is identified by its
//! results on a fixed input. Only entries that both identities have are compared, so that a later release can add or
//! remove entries and still resume.

use burn::{
    module::Param,
    optim::{GradientsParams, ModuleOptimizer, lr_scheduler::module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn_data::internal::Fingerprint;
use serde_json::{Value, json};

use super::{Settings, objective::Objective, plan::Plan};
use crate::{
    batch::download,
    data::GraphData,
    reflect::{
        fixed_weights::{FixedWeights, pattern},
        hint::hints,
        names::EPILOGUE,
    },
    train::{Batch, TaskError},
};

/// Two lists of measured numbers count as equal if they differ by at most this fraction of the largest stored value.
const ROUNDING: f64 = 1e-4;
/// The number of points at which a learning rate schedule is recorded, spread over the run.
const SCHEDULE_POINTS: usize = 16;

/// The identity entries for a task's graphs.
pub(super) fn of_graphs<'a>(graphs: impl IntoIterator<Item = &'a GraphData> + Clone) -> Value {
    let sum = |add: fn(Fingerprint, &GraphData) -> Fingerprint| {
        graphs.clone().into_iter().fold(Fingerprint::default(), add).to_string()
    };
    json!({ "edges": sum(Fingerprint::edges), "features": sum(Fingerprint::graph_fields) })
}

pub(super) fn of_run<M: Module>(
    settings: &Settings,
    plan: &Plan<M>,
    (model, batch): (&M, &Batch),
    (optimizer, rates): (&ModuleOptimizer, &ModuleLrScheduler),
) -> Result<Value, TaskError> {
    let outputs = (plan.forward)(&model.valid().map(&mut FixedWeights::default()), batch)?;
    let fixed = Tensor::from_data(pattern(outputs.dims(), 1.0), (&outputs.device(), outputs.dtype()));
    let objective = Objective::new(settings, plan.labels.as_ref())?;
    let loss = objective.loss()(fixed, batch).mean().unsqueeze_dim(1);
    // The loss and the outputs are measured on a batch, so they are comparable only on the same batch and the same kind
    // of device. Their entries are therefore keyed by both.
    let ids = batch.sample().node_ids().iter().chain(batch.sample().edge_ids());
    let ids = ids.fold(Fingerprint::default(), |sum, ids| sum.numbers(ids.as_slice()));
    let ends = batch.seeds().pairs().into_iter().flatten().map(|pair| [pair.source, pair.target]);
    let ids = ids.numbers(&batch.seeds().ids).numbers(&Vec::from_iter(ends));
    let place = format!("@{ids} {}", if burn_gnn_kernels::is_gpu(batch.device()) { "gpu" } else { "cpu" });
    let steps_per_epoch = plan.train_items().div_ceil(plan.train.batch_size() * settings.accumulation);
    let mut identity = json!({
        "seed": settings.seed.to_string(),
        "batch size": plan.train.batch_size(),
        "accumulation": settings.accumulation,
        "mixed precision": settings.precision.as_ref().map(|precision| precision.dtype().name()),
        "plateau": settings.plateau.map(|(factor, patience)| format!("{factor} after {patience}")),
        "target scale": settings.target_scale,
        "learning rate": rates.clone().step().base(),
        // A schedule is often stretched over the run, and so changes with its length.
        "learning rate schedule": { format!("@{} epochs", settings.epochs): schedule(rates, steps_per_epoch * settings.epochs) },
        "optimiser": optimizer_steps(optimizer),
        "dropout": dropout_rates(model),
        "loss or class weights": { &place: digest(loss) },
        "model or transform": { &place: digest(outputs) },
    });
    for (name, value) in (plan.identity)().as_object().into_iter().flatten() {
        identity[name] = value.clone();
    }
    Ok(identity)
}

/// The names of the entries that both identities have and that differ. Plain numbers are listed with both values.
pub(super) fn differences(stored: &Value, now: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (name, stored) in stored.as_object().into_iter().flatten() {
        match now.get(name) {
            Some(now) if stored.is_object() && now.is_object() => {
                let inner = differences(stored, now).into_iter();
                found.extend(inner.map(|inner| match inner.starts_with('@') {
                    true => name.clone(),
                    false => format!("{name}: {inner}"),
                }));
            }
            Some(now) if !are_same(stored, now) => found.push(match stored.is_number() {
                true => format!("{name} ({stored}, now {now})"),
                false => name.clone(),
            }),
            _ => {}
        }
    }
    // Different data also changes the outputs and the loss, so do not report a model that may not have changed.
    if found.iter().any(|name| name.starts_with("graph") || name == "labels") {
        found.retain(|name| !name.starts_with("model") && !name.starts_with("loss"));
    }
    found
}

fn are_same(stored: &Value, now: &Value) -> bool {
    let measured = |value: &Value| -> Option<Vec<f64>> {
        let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        all.iter().map(|one| one.as_f64().filter(|_| one.is_f64())).collect()
    };
    let Some((stored, now)) = measured(stored).zip(measured(now)) else {
        return stored == now;
    };
    let size = stored.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
    stored.len() == now.len() && stored.iter().zip(now).all(|(a, b)| (a - b).abs() <= ROUNDING * size)
}

fn schedule(rates: &ModuleLrScheduler, steps: usize) -> Vec<f64> {
    // The cap is long enough to distinguish schedules, and keeps this fast when the number of epochs is huge.
    let (mut rates, steps) = (rates.clone(), steps.min(1 << 16));
    let all = (0..steps).map(|_| rates.step().base());
    all.step_by(steps.div_ceil(SCHEDULE_POINTS).max(1)).collect()
}

/// Identifies an optimiser by how far three steps move some fixed weights. The gradients range from tiny values, where
/// epsilon and a small weight decay matter, to large ones, where clipping does.
fn optimizer_steps(optimizer: &ModuleOptimizer) -> Vec<f64> {
    let (device, mut optimizer) = (Device::flex(), optimizer.clone());
    let start = [[1.0, 0.0, 1.0], [0.0, -1.0, 0.0]];
    let mut weights = Param::from_tensor(Tensor::<2>::from_floats(start, &device.clone().autodiff()));
    for (size, largest) in [(1.0, 1.0), (-0.3, 100.0), (0.1, 1e-2)] {
        let grad = Tensor::<2>::from_floats([[1e-6, 1e-8, 1e-3], [1e-5, 0.1, largest]], &device);
        let mut grads = GradientsParams::new();
        grads.register(weights.id, grad * size);
        weights = optimizer.step(0.5, weights, grads);
    }
    let moved = weights.val().without_autodiff() - Tensor::from_floats(start, &device);
    // Take logarithms, so that the smallest update counts as much as the largest.
    let logarithm = |step: f32| f64::from(step).signum() * (f64::from(step).abs() * 1e6).ln_1p();
    download(moved).unwrap_or_default().into_iter().map(logarithm).collect()
}

fn dropout_rates(model: &impl Module) -> String {
    let rates = hints(model).into_iter().filter(|hint| hint.owner == EPILOGUE && hint.value != "0");
    Vec::from_iter(rates.map(|hint| hint.value)).join(" ")
}

/// Summarises a tensor as a few sums, which together cover all its values. Empty if any value is not finite.
fn digest(values: Tensor<2>) -> Vec<f64> {
    const SUMS: usize = 7;
    let values = download(values).unwrap_or_default();
    let sum = |first: usize| values.iter().skip(first).step_by(SUMS).map(|&value| f64::from(value).abs()).sum();
    (0..SUMS.min(values.len())).map(sum).collect()
}
