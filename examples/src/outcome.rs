//! The measurements of a run under a memory tracker.

use burn_gnn::memory::{self, Step, Warning};

use crate::Report;

const MIB: f64 = (1 << 20) as f64;

/// The memory use, step times and losses of a finished run.
#[derive(Debug)]
pub struct Outcome {
    /// The memory tracker's report, broken down by phase.
    pub report: memory::Report,
    /// The warnings from the memory watch.
    pub warnings: Vec<Warning>,
    /// The measurements of each optimiser step.
    pub steps: Vec<Step>,
    /// The loss of each mini-batch.
    pub losses: Vec<f64>,
    /// The bytes that were in use before the run.
    pub(crate) before: u64,
}

/// The given tenth of `items`, numbered from 1 to 10. It has at least one item.
fn tenth<T>(items: &[T], number: usize) -> &[T] {
    let len = (items.len() / 10).max(1);
    let first = if number == 10 { usize::MAX } else { (number - 1) * len }.min(items.len() - len);
    &items[first..first + len]
}

impl Outcome {
    /// The mean loss over the first tenth of the mini-batches, and over the last tenth.
    pub fn first_and_last_loss(&self) -> [f64; 2] {
        [1, 10]
            .map(|number| tenth(&self.losses, number))
            .map(|losses| losses.iter().sum::<f64>() / losses.len() as f64)
    }

    /// The peak memory of the run in MiB, including its data.
    pub fn peak_mib(&self) -> f64 {
        (self.report.total().peak_bytes - self.before) as f64 / MIB
    }

    /// The growth of live memory from step 10 to the last step, in MiB.
    pub fn live_growth_mib(&self) -> f64 {
        let last = self.steps.len() - 1;
        (self.steps[last].live_bytes as f64 - self.steps[last.min(9)].live_bytes as f64) / MIB
    }

    fn median_step_ms(&self, number: usize) -> f64 {
        let mut times = Vec::from_iter(tenth(&self.steps, number).iter().map(|step| step.time.as_secs_f64() * 1e3));
        times.sort_by(f64::total_cmp);
        times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
    }

    /// The summary that an example prints as its last line.
    pub fn figures(&self) -> Report {
        let [first, last] = self.first_and_last_loss();
        Report::default()
            .with("first_loss", first)
            .with("last_loss", last)
            .with("peak_mib", self.peak_mib())
            .with("reserved_mib", (self.report.total().reserved_bytes - self.before) as f64 / MIB)
            .with("live_growth_mib", self.live_growth_mib())
            .with("step_ms", self.median_step_ms(10))
            .with("step_time_ratio", self.median_step_ms(10) / self.median_step_ms(2))
    }
}
