//! Progress on standard error. Every use of burn-train's progress traits is in this file.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, IsTerminal, Write},
};

use burn_train::{
    logger::{EvaluationProgressLogger, TrainingProgressLogger},
    metric::{MetricDefinition, MetricId},
    renderer::{EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation, MetricsRendererTraining},
};
use indicatif::{ProgressBar, ProgressStyle};

/// The number of lines that a run writes when there is no terminal.
const LINES: usize = 10;

/// A burn-train renderer that shows training progress on standard error.
///
/// In a terminal it draws a progress bar. Otherwise it writes one line after each tenth of the run.
#[derive(Debug)]
pub struct ProgressRenderer {
    display: Display,
    names: HashMap<MetricId, String>,
    /// The latest value by split and metric.
    values: BTreeMap<(&'static str, String), f64>,
    epochs: usize,
    /// The number of epochs that were done before this run was resumed.
    done_before: usize,
}

#[derive(Debug)]
enum Display {
    Bar(ProgressBar),
    Lines,
    Hidden,
}

impl ProgressRenderer {
    /// Creates a renderer that writes to standard error.
    pub fn new() -> Self {
        if !io::stderr().is_terminal() {
            return Self::on(Display::Lines);
        }
        let style = ProgressStyle::with_template("epoch {pos}/{len} {bar:16} {wide_msg}");
        Self::on(Display::Bar(ProgressBar::no_length().with_style(style.expect("the template is valid"))))
    }

    /// Creates a renderer that writes nothing.
    pub fn hidden() -> Self {
        Self::on(Display::Hidden)
    }

    fn on(display: Display) -> Self {
        Self { display, names: HashMap::new(), values: BTreeMap::new(), epochs: 0, done_before: 0 }
    }

    pub(super) fn after(self, done_before: usize) -> Self {
        Self { done_before, ..self }
    }

    fn record(&mut self, split: &'static str, state: MetricState) {
        if let MetricState::Numeric(entry, Some(value)) = state
            && !value.current().is_nan()
            && let Some(name) = self.names.get(&entry.metric_id)
        {
            self.values.insert((split, name.clone()), value.current());
        }
    }

    fn summary(&self) -> String {
        let (mut parts, mut previous) = (Vec::new(), None);
        for ((split, name), value) in &self.values {
            let heading = if previous.replace(split) == Some(split) { String::new() } else { format!("{split}: ") };
            parts.push(format!("{heading}{name} {value:.*}", if value.abs() < 10.0 { 3 } else { 1 }));
        }
        parts.join("  ")
    }
}

impl Default for ProgressRenderer {
    fn default() -> Self {
        Self::new()
    }
}

impl MetricsRenderer for ProgressRenderer {
    fn manual_close(&mut self) {}

    fn register_metric(&mut self, definition: MetricDefinition) {
        self.names.insert(definition.metric_id, definition.name.to_lowercase());
    }
}

impl MetricsRendererTraining for ProgressRenderer {
    fn update_train(&mut self, state: MetricState) {
        self.record("train", state);
    }

    fn update_valid(&mut self, state: MetricState) {
        self.record("valid", state);
    }
}

impl TrainingProgressLogger for ProgressRenderer {
    fn start(&mut self, total_epochs: usize, _: usize, _: Option<usize>, _: Option<&str>) {
        self.epochs = self.done_before + total_epochs;
        if let Display::Bar(bar) = &self.display {
            bar.set_length(self.epochs as u64);
        }
    }

    fn update_epoch(&mut self, epoch: usize) {
        let epoch = self.done_before + epoch;
        match &self.display {
            Display::Bar(bar) => {
                bar.set_message(self.summary());
                bar.set_position(epoch as u64);
            }
            Display::Lines if epoch == self.epochs || epoch.is_multiple_of(self.epochs.div_ceil(LINES)) => {
                // A closed pipe is no reason to end a run.
                _ = writeln!(io::stderr(), "epoch {epoch}/{}  {}", self.epochs, self.summary());
            }
            _ => {}
        }
    }

    fn end(&mut self) {
        if let Display::Bar(bar) = &self.display {
            bar.abandon();
        }
    }

    fn start_split(&mut self, _: &str, _: usize) {}
    fn update_split(&mut self, _: usize) {}
    fn end_split(&mut self) {}
    fn log_event_training(&mut self, _: String) {}
}

impl MetricsRendererEvaluation for ProgressRenderer {
    fn update_test(&mut self, _: EvaluationName, state: MetricState) {
        self.record("test", state);
    }
}

impl EvaluationProgressLogger for ProgressRenderer {
    fn end_test(&mut self) {
        if !matches!(self.display, Display::Hidden) {
            _ = writeln!(io::stderr(), "{}", self.summary());
        }
    }

    fn start_global_progress(&mut self, _: usize) {}
    fn start_test(&mut self, _: &str, _: usize) {}
    fn update_test_progress(&mut self, _: usize) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _: String) {}
}
