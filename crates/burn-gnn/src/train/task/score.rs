//! Adapters that present an epoch's validation to burn-train as a single item with a single score.

use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    prelude::*,
    tensor::{ExecutionError, TensorReadError},
};
use burn_train::{
    ItemLazy, metric,
    metric::{
        Adaptor, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes, NumericEntry,
        SerializedEntry,
    },
};

use crate::{batch::loader::training::progress, data::Metric};

#[derive(Clone, Copy)]
pub struct Score(pub(super) Option<f64>);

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
        NumericAttributes { unit: None, higher_is_better: self.metric.higher_is_better() }.into()
    }

    fn update(&mut self, score: &Score, _: &MetricMetadata) -> Result<SerializedEntry, TensorReadError> {
        self.latest = score.0.or(self.latest);
        self.compute()
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        Ok(self.latest.map_or(SerializedEntry::not_available(None), |score| {
            SerializedEntry::new(format!("{score:.4}"), NumericEntry::Final(score).serialize())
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

/// A loader that yields the single validation item of each epoch. It is also its own iterator.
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
        Arc::new(Self { is_done: start == end })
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
