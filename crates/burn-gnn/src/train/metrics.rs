//! burn-train metrics that report a tracker's measurements of each step.

use burn::tensor::TensorReadError;
use burn_train::metric::{
    Metric, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes, NumericEntry, SerializedEntry,
};

use crate::memory::{Step, Tracker, mib};

/// One measurement per step, and its aggregates over the epoch.
#[derive(Debug, Clone)]
struct Series {
    tracker: Tracker,
    /// The number of the last step that was read, and its value.
    latest: (u64, Option<f64>),
    count: u64,
    sum: f64,
    most: f64,
}

impl Series {
    fn new(tracker: &Tracker) -> Self {
        let done = tracker.steps_after(0).last().map_or(0, |step| step.number);
        Self { tracker: tracker.clone(), latest: (done, None), count: 0, sum: 0.0, most: 0.0 }
    }

    fn read(&mut self, figure: fn(Step) -> f64) {
        for step in self.tracker.steps_after(self.latest.0) {
            let value = figure(step);
            self.latest = (step.number, Some(value));
            (self.count, self.sum, self.most) = (self.count + 1, self.sum + value, self.most.max(value));
        }
    }

    /// Metrics lag behind training, so all of an epoch's steps may have been read during the previous epoch. The latest
    /// value is used then.
    fn over_epoch(&self, total: fn(&Self) -> f64) -> Option<f64> {
        if self.count > 0 { Some(total(self)) } else { self.latest.1 }
    }
}

fn entry(value: Option<f64>, unit: &str, kind: fn(f64) -> NumericEntry) -> SerializedEntry {
    value.map_or(SerializedEntry::not_available(None), |value| {
        SerializedEntry::new(format!("{value:.1} {unit}"), kind(value).serialize())
    })
}

macro_rules! step_metric {
    ($(#[$doc:meta])* $type:ident, $name:literal, $unit:literal, $figure:expr, $total:expr) => {
        $(#[$doc])*
        ///
        /// Register this metric with `metric_train_numeric`. It works with any type of step output, because it reads
        /// the tracker, which records a step at each call of [`end_step`](crate::memory::end_step). A task shows this
        /// metric automatically while a tracker is running.
        #[derive(Debug, Clone)]
        pub struct $type(Series);

        impl $type {
            /// Creates the metric for the steps that `tracker` records from now on.
            pub fn new(tracker: &Tracker) -> Self {
                Self(Series::new(tracker))
            }
        }

        impl Metric for $type {
            type Input = ();

            fn name(&self) -> MetricName {
                $name.to_string().into()
            }

            fn attributes(&self) -> MetricAttributes {
                NumericAttributes { unit: Some($unit.into()), higher_is_better: false }.into()
            }

            fn update(&mut self, (): &(), _: &MetricMetadata) -> Result<SerializedEntry, TensorReadError> {
                self.0.read($figure);
                Ok(entry(self.0.latest.1, $unit, NumericEntry::Value))
            }

            fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
                Ok(entry(self.0.over_epoch($total), $unit, NumericEntry::Final))
            }

            fn clear(&mut self) {
                (self.0.count, self.0.sum, self.0.most) = (0, 0.0, 0.0);
            }
        }

        impl Numeric for $type {
            fn value(&self) -> Option<NumericEntry> {
                self.0.latest.1.map(NumericEntry::Value)
            }

            fn running_value(&self) -> Option<NumericEntry> {
                self.0.over_epoch($total).map(NumericEntry::Value)
            }

            fn final_value(&self) -> NumericEntry {
                NumericEntry::Final(self.0.over_epoch($total).unwrap_or(f64::NAN))
            }
        }
    };
}

step_metric!(
    /// A burn-train metric for the peak memory of each step, in MiB. An epoch's value is the maximum over its steps.
    PeakMemoryMetric, "Peak MiB", "MiB", |step| mib(step.peak_bytes), |series| series.most
);
step_metric!(
    /// A burn-train metric for the duration of each step, in milliseconds. An epoch's value is the mean over its steps.
    StepTimeMetric, "Step ms", "ms", |step| step.time.as_secs_f64() * 1e3, |series| series.sum / series.count as f64
);
