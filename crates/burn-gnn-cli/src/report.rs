//! The results that a run prints last.

use burn_gnn::{
    data::{Evaluation, Metric, Split},
    train::TaskError,
};
use serde::{Serialize, Serializer};

/// The metrics of labels, of which those that apply are reported. The most telling comes last.
pub const OF_LABELS: [Metric; 5] =
    [Metric::Rmse, Metric::Mae, Metric::Accuracy, Metric::AveragePrecision, Metric::RocAuc];

/// The prefixes of the names of results, in the order of a table's columns.
const COLUMNS: [&str; 3] = ["valid", "test", "baseline_test"];

/// Named results, which are printed as text or as one JSON object.
#[derive(Debug, Default)]
pub struct Report {
    results: Vec<(String, f64)>,
    /// What the baseline predicts, if there is one.
    baseline: Option<&'static str>,
}

impl Report {
    /// Evaluates the validation and test splits, and reports these metrics. Empty splits, and metrics that do not apply
    /// to the labels, are skipped.
    pub fn of(
        metrics: &[Metric],
        evaluate: impl Fn(Split) -> Result<Evaluation, TaskError>,
    ) -> Result<Self, TaskError> {
        let mut report = Self::default();
        for (split, column) in [Split::Valid, Split::Test].into_iter().zip(COLUMNS) {
            match evaluate(split) {
                Err(TaskError::EmptySplit(_)) => {}
                evaluated => report.results.extend(named(column, metrics, &evaluated?)),
            }
        }
        Ok(report)
    }

    /// Adds a named result.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: f64) -> Self {
        self.results.push((name.into(), value));
        self
    }

    /// Adds a trivial baseline's results on the test split. They go first, so that the JSON object ends on the model's.
    #[must_use]
    pub(crate) fn with_baseline(mut self, description: &'static str, metrics: &[Metric], test: &Evaluation) -> Self {
        let results = named(COLUMNS[2], metrics, test);
        self.baseline = (!results.is_empty()).then_some(description);
        self.results.splice(..0, results);
        self
    }

    /// Adds the results of another report.
    #[must_use]
    pub(crate) fn followed_by(mut self, other: Self) -> Self {
        self.results.extend(other.results);
        self
    }

    /// Looks up a result by its name.
    pub fn get(&self, name: &str) -> Option<f64> {
        let found = self.results.iter().find(|(own, _)| own == name);
        found.map(|&(_, value)| value)
    }

    /// Prints the results on standard output.
    pub fn print(self, as_json: bool) {
        match self.baseline {
            _ if as_json => println!("{}", serde_json::to_string(&self).expect("names and numbers are valid JSON")),
            Some(baseline) => self.print_table(baseline),
            None => print_line(self.results.iter()),
        }
    }

    /// The other results are counts of faults, such as leaked links, and are shown only if there are any.
    fn print_table(&self, baseline: &str) {
        let is_in_table = |name: &str| COLUMNS.iter().any(|column| name.starts_with(column));
        print_line(self.results.iter().filter(|(name, value)| !is_in_table(name) && *value != 0.0));
        println!(
            "The baseline predicts {baseline}.\n{:18}{:>12}{:>12}{:>16}",
            "", "validation", "test", "test baseline"
        );
        for metric in self.results.iter().filter_map(|(name, _)| name.strip_prefix("test_")) {
            let cell = |column| {
                self.get(&format!("{column}_{metric}"))
                    .map_or(String::new(), |value| format!("{value:.4}"))
            };
            let [valid, test, baseline] = COLUMNS.map(cell);
            println!("{}", format!("{:18}{valid:>12}{test:>12}{baseline:>16}", metric.replace('_', " ")).trim_end());
        }
    }
}

/// An object with the results in their order.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.results.iter().map(|(name, value)| (name, value)))
    }
}

fn named(column: &str, metrics: &[Metric], evaluation: &Evaluation) -> Vec<(String, f64)> {
    metrics
        .iter()
        .filter_map(|metric| Some((format!("{column}_{metric}"), evaluation.get(*metric).ok()?)))
        .collect()
}

fn print_line<'a>(results: impl Iterator<Item = &'a (String, f64)>) {
    let texts = Vec::from_iter(results.map(|(name, value)| format!("{} {value:.4}", name.replace('_', " "))));
    if !texts.is_empty() {
        println!("{}", texts.join(", "));
    }
}
