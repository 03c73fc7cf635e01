use burn_train::{
    logger::MetricLogger,
    metric::{
        MetricDefinition, NumericEntry,
        store::{self, EpochSummary, MetricsUpdate},
    },
};

/// A metric logger that keeps nothing.
///
/// burn-train's own write files, or keep every step's metrics in memory. With this one its summary
/// is empty, and it cannot stop early or pick checkpoints by a metric.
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
