//! The results that an example prints as its last line.

use burn_gnn::{
    data::{Evaluation, Metric, Split},
    train::TaskError,
};

/// Named results, which are printed as text or as one JSON object.
#[derive(Debug, Default)]
pub struct Report(Vec<(String, f64)>);

impl Report {
    /// Evaluates the validation and test splits, and reports these metrics. Empty splits, and metrics that do not apply
    /// to the labels, are skipped.
    pub fn of(
        metrics: &[Metric],
        evaluate: impl Fn(Split) -> Result<Evaluation, TaskError>,
    ) -> Result<Self, TaskError> {
        let mut report = Self::default();
        for (split, name) in [(Split::Valid, "valid"), (Split::Test, "test")] {
            let evaluation = match evaluate(split) {
                Err(TaskError::EmptySplit(_)) => continue,
                evaluated => evaluated?,
            };
            report.0.extend(
                metrics
                    .iter()
                    .filter_map(|metric| Some((format!("{name}_{metric}"), evaluation.get(*metric).ok()?))),
            );
        }
        Ok(report)
    }

    /// Adds a named result.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: f64) -> Self {
        self.0.push((name.into(), value));
        self
    }

    /// Looks up a result by its name.
    pub fn get(&self, name: &str) -> Option<f64> {
        let found = self.0.iter().find(|(own, _)| own == name);
        found.map(|&(_, value)| value)
    }

    /// Prints the results on standard output.
    pub fn print(self, as_json: bool) {
        if as_json {
            println!("{}", serde_json::Value::from_iter(self.0));
        } else {
            println!(
                "{}",
                Vec::from_iter(self.0.iter().map(|(name, value)| format!("{} {value:.4}", name.replace('_', " "))))
                    .join(", ")
            );
        }
    }
}
