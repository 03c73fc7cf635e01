//! The figures of a tracked run.

use burn_gnn::memory::{self, Step, Warning};

use crate::Report;

const MIB: f64 = (1 << 20) as f64;

/// What a tracked run leaves.
#[derive(Debug)]
pub struct Outcome {
    /// By phase.
    pub report: memory::Report,
    /// The watch's.
    pub warnings: Vec<Warning>,
    /// Each optimiser step.
    pub steps: Vec<Step>,
    /// Each batch's loss.
    pub losses: Vec<f64>,
    /// The bytes that were in use before the run.
    pub(crate) before: u64,
}

/// Tenth `number` of a run, from 1, and at least one item.
fn tenth<T>(items: &[T], number: usize) -> &[T] {
    let len = (items.len() / 10).max(1);
    let first = if number == 10 { usize::MAX } else { (number - 1) * len }.min(items.len() - len);
    &items[first..first + len]
}

impl Outcome {
    /// The mean loss over the first tenth of the batches, and over the last.
    pub fn first_and_last_loss(&self) -> [f64; 2] {
        [1, 10]
            .map(|number| tenth(&self.losses, number))
            .map(|losses| losses.iter().sum::<f64>() / losses.len() as f64)
    }

    /// The most that the run had in use, with its data.
    pub fn peak_mib(&self) -> f64 {
        (self.report.total().peak_bytes - self.before) as f64 / MIB
    }

    /// The live bytes after the last step, less those after step 10.
    pub fn live_growth_mib(&self) -> f64 {
        let last = self.steps.len() - 1;
        (self.steps[last].live_bytes as f64 - self.steps[last.min(9)].live_bytes as f64) / MIB
    }

    fn median_step_ms(&self, number: usize) -> f64 {
        let mut times = Vec::from_iter(tenth(&self.steps, number).iter().map(|step| step.time.as_secs_f64() * 1e3));
        times.sort_by(f64::total_cmp);
        times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
    }

    /// The run's last line.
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
