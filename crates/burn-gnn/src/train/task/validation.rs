//! Validation, presented to burn-train as a single item per epoch, whose step evaluates the whole split.
//!
//! This allows metrics that are not a mean over batches. It also provides a place to keep the best model, whereas
//! burn-train returns the last. A checkpointer could not keep the best model: on a GPU, a record reads its buffers only
//! when it is used, by which time the optimiser has overwritten them. A clone of the model keeps them intact.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::prelude::*;
use burn_train::{EarlyStoppingStrategy, InferenceStep, metric::store::EventStoreClient};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{
    Settings,
    checkpoints::Checkpoints,
    objective::Objective,
    plan::Evaluate,
    score::Score,
    standing::{Best, Standing},
};
use crate::{
    data::{DataError, Metric},
    memory::phase,
    reflect::parameters::is_finite,
    train::{Epoch, GraphModel, Supervised, TaskError, tally::Steps},
};

pub struct Validation<M> {
    pub(super) settings: Settings,
    pub(super) objective: Objective,
    /// `None` if there is no validation split.
    pub(super) evaluate: Option<Evaluate<M>>,
    pub(super) standing: Mutex<Standing<M>>,
    pub(super) steps: Arc<Steps>,
    pub(super) checkpoints: Option<Arc<Checkpoints>>,
    /// Whether an epoch has been validated but not yet closed. Under distributed data parallel every device tries to
    /// close the epoch, and only the first may do so.
    pub(super) is_open: Mutex<bool>,
}

impl<M: Module> Validation<M> {
    pub(super) fn standing(&self) -> MutexGuard<'_, Standing<M>> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_lost_patience(&self) -> bool {
        let standing = self.standing();
        let waited = standing.waited().zip(self.settings.patience);
        waited.is_some_and(|(waited, patience)| waited >= patience.max(1)) && self.is_due(standing.epoch)
    }

    /// Sets the next epoch's learning rate factor, and seeds its dropout.
    pub(super) fn start_epoch(&self) {
        let standing = self.standing();
        let factor = self.settings.plateau.map_or(1.0, |(factor, _)| factor);
        self.steps.start_epoch(factor.powi(standing.course.plateaus.len() as i32));
        let mut seeds = Xoshiro256PlusPlus::seed_from_u64(standing.course.dropout_seed ^ standing.epoch as u64);
        for device in self.settings.devices() {
            device.seed(seeds.random());
        }
    }

    fn is_due(&self, epoch: usize) -> bool {
        epoch.is_multiple_of(self.settings.validation_interval) || epoch == self.settings.epochs
    }

    fn validate(&self, model: &M) -> Option<f64> {
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = true;
        let standing = &mut *self.standing();
        standing.epoch += 1;
        let (epoch, metric) = (standing.epoch, standing.metric);
        let metrics = self.metrics(model, epoch, metric).unwrap_or_else(|error| {
            standing.error = Some(error);
            Vec::new()
        });
        // The training loss may not have arrived from burn-train yet. `close_epoch` fills it in, with the learning
        // rate.
        standing
            .history
            .push(Epoch { number: epoch, loss: f64::NAN, learning_rate: f64::NAN, metrics });
        let score = standing.history.last()?.valid(metric)?;
        if standing.has_improved() {
            standing.best = Some(Best { epoch, score, model: model.clone() });
        }
        let since = standing.waited()?.min(epoch - standing.course.plateaus.last().unwrap_or(&0));
        if self.settings.plateau.is_some_and(|(_, patience)| since > patience) {
            standing.course.plateaus.push(epoch);
        }
        Some(score)
    }

    /// The validation metrics by name. Empty if this epoch is not validated.
    fn metrics(&self, model: &M, epoch: usize, chosen: Metric) -> Result<Vec<(String, f64)>, TaskError> {
        if let Some(precision) = &self.settings.precision {
            let is_untrained = precision.has_only_skipped();
            if precision.is_stuck() || (is_untrained && epoch == self.settings.epochs) {
                return Err(TaskError::Overflow(precision.dtype()));
            }
            // Every step so far was skipped to lower the loss scale. The model is unchanged, so this epoch is neither
            // scored nor counted for early stopping.
            if is_untrained {
                return Ok(Vec::new());
            }
        }
        let _phase = phase("evaluation");
        // The epoch's last step may have made the weights non-finite, which none of its losses would show.
        if self.checkpoints.is_some() && !is_finite(model) {
            return Err(TaskError::NotFinite);
        }
        let Some(evaluate) = self.evaluate.as_ref().filter(|_| self.is_due(epoch)) else {
            return Ok(Vec::new());
        };
        let evaluation = evaluate(model, &self.objective)?;
        if let Some(observer) = &self.settings.observer {
            observer(epoch, &evaluation);
        }
        let score = evaluation.get(chosen)?;
        if score.is_nan() {
            return Err(match chosen {
                Metric::Loss => TaskError::NotFinite,
                _ => DataError::Invalid(format!("the metric {chosen} is NaN in epoch {epoch}")).into(),
            });
        }
        let others = evaluation.all().into_iter().filter(|&(metric, _)| metric != chosen);
        let all = [(chosen, score)].into_iter().chain(others);
        Ok(all.map(|(metric, value)| (metric.to_string(), value)).collect())
    }

    fn close_epoch(&self) {
        let mut is_open = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::take(&mut *is_open) {
            return;
        }
        let (tally, mut standing) = (*self.steps.tally(), self.standing());
        // Mixed precision skips a step whose loss overflows, and training continues.
        let has_diverged = tally.has_diverged && self.settings.precision.is_none();
        if let Some(last) = standing.history.last_mut() {
            last.loss = if has_diverged { f64::NAN } else { tally.mean_loss() };
            last.learning_rate = tally.learning_rate;
        }
        if has_diverged {
            standing.error.get_or_insert(TaskError::NotFinite);
        }
        let loss_scale = self.settings.precision.as_ref().map(|precision| precision.saved());
        if let Some(Err(error)) = self.checkpoints.as_ref().map(|folder| folder.commit(&standing, loss_scale)) {
            standing.error.get_or_insert(error);
        }
        drop(standing);
        self.start_epoch();
    }
}

impl<M: GraphModel> InferenceStep for Supervised<M, Arc<Validation<M>>> {
    type Input = ();
    type Output = Score;

    fn step(&self, (): ()) -> Score {
        Score(self.validation.validate(self.model()))
    }
}

/// Closes each epoch. burn-train calls its early stopping strategy after it has validated, reported every step and
/// started to save.
#[derive(Clone)]
pub(super) struct EndOfEpoch<M>(pub Arc<Validation<M>>);

impl<M: Module> EarlyStoppingStrategy for EndOfEpoch<M> {
    fn should_stop(&mut self, _: usize, _: &EventStoreClient) -> bool {
        self.0.close_epoch();
        let has_failed = self.0.standing().error.is_some();
        has_failed || self.0.has_lost_patience()
    }
}
