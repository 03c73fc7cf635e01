//! Validation as burn-train sees it: one item an epoch, whose step evaluates the whole split.
//!
//! That gives metrics that are no mean over batches, and a moment at which to keep the best model,
//! where burn-train would return the last. A checkpointer could not keep it: on a GPU a record reads
//! its buffers only when it is used, after the optimiser has written over them. A clone holds on to them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    prelude::*,
    tensor::{ExecutionError, TensorReadError},
};
use burn_train::{
    InferenceStep, ItemLazy,
    metric::{
        self, Adaptor, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes,
        NumericEntry, SerializedEntry,
    },
};

use super::Settings;
use crate::{
    data::{Evaluation, Metric},
    memory::phase,
    train::{GraphModel, Supervised, TaskError, loader::progress},
};

pub(super) type Evaluate<M> = Box<dyn Fn(&M) -> Result<Evaluation, TaskError> + Send + Sync>;

pub struct Validation<M> {
    pub(super) settings: Settings,
    pub(super) metric: Metric,
    /// None without a validation split.
    pub(super) evaluate: Option<Evaluate<M>>,
    pub(super) standing: Mutex<Standing<M>>,
}

pub(super) struct Standing<M> {
    /// The number of epochs that are done.
    pub epoch: usize,
    pub best: Option<Best<M>>,
    pub error: Option<TaskError>,
}

pub(super) struct Best<M> {
    pub epoch: usize,
    pub score: f64,
    pub model: M,
}

impl<M: Clone> Validation<M> {
    pub(super) fn standing(&self) -> MutexGuard<'_, Standing<M>> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn should_stop(&self) -> bool {
        let standing = self.standing();
        let waited = standing
            .best
            .as_ref()
            .map(|best| standing.epoch - best.epoch);
        let is_stale = waited
            .zip(self.settings.patience)
            .is_some_and(|(waited, patience)| waited >= patience.max(1));
        standing.error.is_some() || (is_stale && self.is_due(standing.epoch))
    }

    fn is_due(&self, epoch: usize) -> bool {
        epoch.is_multiple_of(self.settings.validation_interval) || epoch == self.settings.epochs
    }

    fn end_epoch(&self, model: &M) -> Option<f64> {
        let mut standing = self.standing();
        standing.epoch += 1;
        let epoch = standing.epoch;
        if let Some(precision) = &self.settings.precision {
            let is_untrained = precision.has_only_skipped();
            if precision.is_stuck() || (is_untrained && epoch == self.settings.epochs) {
                standing.error = Some(TaskError::Overflow(precision.dtype()));
            }
            // While the scale comes down there is nothing new to score, or to lose patience with.
            if is_untrained || standing.error.is_some() {
                return None;
            }
        }
        let _phase = phase("evaluation");
        let scored =
            self.evaluate.as_ref().filter(|_| self.is_due(epoch))?(model).and_then(|evaluation| {
                self.settings
                    .observer
                    .iter()
                    .for_each(|observer| observer(epoch, &evaluation));
                Ok(evaluation.get(self.metric)?)
            });
        let score = scored
            .and_then(|score| {
                if score.is_nan() {
                    Err(TaskError::NotFinite)
                } else {
                    Ok(score)
                }
            })
            .map_err(|error| standing.error = Some(error))
            .ok()?;
        if standing.best.as_ref().is_none_or(|best| {
            if self.metric.higher_is_better() {
                score > best.score
            } else {
                score < best.score
            }
        }) {
            standing.best = Some(Best {
                epoch,
                score,
                model: model.clone(),
            });
        }
        Some(score)
    }
}

impl<M: GraphModel> InferenceStep for Supervised<M, Arc<Validation<M>>> {
    type Input = ();
    type Output = Score;

    fn step(&self, (): ()) -> Score {
        Score(self.validation.end_epoch(self.model()))
    }
}

#[derive(Clone, Copy)]
pub struct Score(Option<f64>);

impl ItemLazy for Score {
    fn sync(self) -> Result<Self, ExecutionError> {
        Ok(self)
    }
}

impl Adaptor<Score> for Score {
    fn adapt(&self) -> Score {
        *self
    }
}

/// Hands the latest score to burn-train's renderer.
#[derive(Clone)]
pub(super) struct ScoreMetric {
    pub metric: Metric,
    pub latest: Option<f64>,
}

impl metric::Metric for ScoreMetric {
    type Input = Score;

    fn name(&self) -> MetricName {
        self.metric.to_string().into()
    }

    fn attributes(&self) -> MetricAttributes {
        NumericAttributes {
            unit: None,
            higher_is_better: self.metric.higher_is_better(),
        }
        .into()
    }

    fn update(
        &mut self,
        score: &Score,
        _: &MetricMetadata,
    ) -> Result<SerializedEntry, TensorReadError> {
        self.latest = score.0.or(self.latest);
        self.compute()
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        Ok(self
            .latest
            .map_or(SerializedEntry::not_available(None), |score| {
                SerializedEntry::new(
                    format!("{score:.4}"),
                    NumericEntry::Final(score).serialize(),
                )
            }))
    }

    fn clear(&mut self) {}
}

impl Numeric for ScoreMetric {
    fn value(&self) -> Option<NumericEntry> {
        self.latest.map(NumericEntry::Final)
    }

    fn running_value(&self) -> Option<NumericEntry> {
        self.value()
    }

    fn final_value(&self) -> NumericEntry {
        NumericEntry::Final(self.latest.unwrap_or(f64::NAN))
    }
}

/// The loader of that one item, and its iterator.
#[derive(Clone, Copy, Default)]
pub(super) struct OncePerEpoch {
    is_done: bool,
}

impl DataLoader<()> for OncePerEpoch {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<()> + 'a> {
        Box::new(*self)
    }

    fn num_items(&self) -> usize {
        1
    }

    fn to_device(&self, _: &Device) -> Arc<dyn DataLoader<()>> {
        Arc::new(*self)
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<()>> {
        Arc::new(Self {
            is_done: start == end,
        })
    }
}

impl Iterator for OncePerEpoch {
    type Item = Result<(), DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!std::mem::replace(&mut self.is_done, true)).then_some(Ok(()))
    }
}

impl DataLoaderIterator<()> for OncePerEpoch {
    fn progress(&self) -> Progress {
        progress(usize::from(self.is_done), 1)
    }
}
