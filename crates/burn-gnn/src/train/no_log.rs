use burn_train::{
    logger::MetricLogger,
    metric::{
        MetricDefinition, NumericEntry,
        store::{self, EpochSummary, MetricsUpdate},
    },
};

/// A burn-train metric logger that discards all metrics.
///
/// burn-train's own loggers either write files or keep every step's metrics in memory. With this logger, the learner's
/// summary is empty, and the learner cannot use a metric for early stopping or to choose checkpoints.
#[derive(Debug, Clone, Copy, Default)]
pub struct NoLog;

impl MetricLogger for NoLog {
    fn log(&mut self, _: MetricsUpdate, _: usize, _: &store::Split) {}
    fn log_metric_definition(&mut self, _: MetricDefinition) {}
    fn log_epoch_summary(&mut self, _: EpochSummary) {}

    fn read_numeric(&mut self, _: &str, _: usize, _: &store::Split) -> Result<Vec<NumericEntry>, String> {
        Ok(Vec::new())
    }
}
