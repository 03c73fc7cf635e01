//! State that a task shares with its training steps: the steps report their losses and learning rate, and the task sets
//! the factor by which plateaus have lowered that rate.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use burn::{
    module::{ParamGroup, ParamId},
    optim::lr_scheduler::module_lr_scheduler::{ModuleLearningRate, ModuleLrScheduler},
    prelude::*,
    tensor::TensorReadError,
};
use burn_train::metric::{Metric, MetricMetadata, MetricName, SerializedEntry};

use super::StepOutput;
use crate::reflect::parameters::paths;

#[derive(Default)]
pub(super) struct Steps(Mutex<Tally>);

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The sum of the losses, over the batches whose loss is finite.
    loss: f64,
    batches: usize,
    pub has_diverged: bool,
    /// The learning rate of the latest step.
    pub learning_rate: f64,
    /// The factor by which plateaus have lowered the learning rate, if they have.
    rate_factor: Option<f64>,
}

impl Tally {
    pub fn mean_loss(&self) -> f64 {
        self.loss / self.batches as f64
    }
}

impl Steps {
    /// Applies the plateau factor to the scheduler's learning rates for one step, and records the result.
    pub fn adjust(&self, rates: &mut ModuleLearningRate, model: &impl Module) {
        let mut tally = self.tally();
        if let Some(factor) = tally.rate_factor {
            *rates = scaled(rates, factor, model);
        }
        tally.learning_rate = rates.base();
    }

    /// Resets the tally for a new epoch, whose learning rates are multiplied by `rate_factor`.
    pub(super) fn start_epoch(&self, rate_factor: f64) {
        *self.tally() = Tally { rate_factor: Some(rate_factor).filter(|&factor| factor != 1.0), ..Tally::default() };
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Burn's `ModuleLearningRate` cannot be modified and does not expose its groups, so this rebuilds it from the rate of
/// each parameter.
fn scaled(rates: &ModuleLearningRate, factor: f64, model: &impl Module) -> ModuleLearningRate {
    let mut groups = BTreeMap::<u64, Vec<ParamId>>::new();
    for (id, path) in paths(model) {
        groups.entry(rates.lr_from_param(id, Some(&path)).to_bits()).or_default().push(id);
    }
    groups.remove(&rates.base().to_bits());
    let base = ModuleLrScheduler::new(rates.base() * factor);
    let with_group =
        |all: ModuleLrScheduler, (rate, ids)| all.with_group(ParamGroup::from_ids(ids), f64::from_bits(rate) * factor);
    groups.into_iter().fold(base, with_group).step()
}

/// Adds each batch's loss to the tally. It is a metric so that it reads the losses on burn-train's metrics thread, and
/// no training step has to wait for the GPU.
#[derive(Clone)]
pub(super) struct LossTally(pub Arc<Steps>);

impl Metric for LossTally {
    type Input = StepOutput;

    fn name(&self) -> MetricName {
        "Loss tally".to_string().into()
    }

    fn update(&mut self, step: &StepOutput, _: &MetricMetadata) -> Result<SerializedEntry, TensorReadError> {
        let loss: f64 = step.loss.clone().mean().try_into_scalar()?;
        let mut tally = self.0.tally();
        match loss.is_finite() {
            true => (tally.loss, tally.batches) = (tally.loss + loss, tally.batches + 1),
            false => tally.has_diverged = true,
        }
        Ok(SerializedEntry::not_available(None))
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        Ok(SerializedEntry::not_available(None))
    }

    fn clear(&mut self) {}
}
