//! Warnings of memory or time that keeps growing.

use std::fmt;

use super::{
    Source, Tracker,
    ledger::Ledger,
    mib,
    passes::WAITING_AFTER_STEP,
    trend::{Figures, Growth, Trend},
};

/// The kind of problem that a [`Warning`] reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symptom {
    /// The memory that is still in use after each step keeps growing.
    LiveMemory,
    /// The extra memory that a step needs at its peak keeps growing.
    PeakMemory,
    /// Steps keep getting slower.
    StepTime,
    /// Forward passes require gradients but get no backward pass, so Burn keeps their tensors.
    NoBackward,
}

/// A problem that a [`Watch`] detected. Its `Display` output describes the problem and suggests a remedy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The kind of problem.
    pub symptom: Symptom,
    /// The path of the phase that causes the problem, if one was identified.
    pub phase: Option<String>,
    /// The number of steps that had been completed when the problem was detected.
    pub step: u64,
    message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Detects memory or step time that keeps growing, and warns on standard error, once for each symptom and phase.
///
/// A warning needs steady growth over ten consecutive windows of steps. Live memory must grow by 1 MiB (16 MiB with
/// [`Source::Resident`]), or a step's peak memory or time must grow by half. A leak is therefore detected after 40
/// steps at the earliest, and a slowdown after 160.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::memory::{CountingAllocator, Tracker, Watch, end_step, phase};
///
/// #[global_allocator]
/// static ALLOCATOR: CountingAllocator = CountingAllocator::new();
///
/// let watch = Watch::new(&Tracker::start(&Device::flex()));
/// let mut history = Vec::new();
/// for _ in 0..50 {
///     let logging = phase("logging");
///     history.push(vec![1.0f32; 100_000]);
///     drop(logging);
///     end_step();
/// }
/// assert_eq!(watch.warnings()[0].phase.as_deref(), Some("logging"));
/// ```
#[derive(Debug, Clone)]
#[must_use = "a tracker stops with its last handle, which may be this one"]
pub struct Watch(Tracker);

impl Watch {
    /// Starts watching the steps that `tracker` records from now on.
    pub fn new(tracker: &Tracker) -> Self {
        let mut state = tracker.state();
        let source = state.ledger.source();
        state.watcher.get_or_insert_with(|| Watcher::new(source));
        Self(tracker.clone())
    }

    /// Returns the warnings so far. Call this between steps, when no forward pass is waiting for its backward pass.
    pub fn warnings(&self) -> Vec<Warning> {
        let state = &mut *self.0.state();
        let watcher = state.watcher.as_mut().expect("`new` made one");
        watcher.check_passes(&state.ledger, WAITING_AFTER_STEP);
        watcher.warnings.clone()
    }
}

pub(super) struct Watcher {
    trend: Trend,
    warnings: Vec<Warning>,
}

impl Watcher {
    fn new(source: Source) -> Self {
        // The resident size also moves with the system allocator's own reserves.
        let least_bytes = if source == Source::Resident { 16 << 20 } else { 1 << 20 };
        Self { trend: Trend::new(least_bytes, source == Source::Counted), warnings: Vec::new() }
    }

    pub fn check_passes(&mut self, ledger: &Ledger, most_waiting: u64) {
        for (phase, passes) in ledger.unanswered(most_waiting) {
            self.warn(ledger, Symptom::NoBackward, phase, |place| {
                format!(
                    "{passes} forward passes {place} required gradients but got no backward pass. Burn keeps their \
                     tensors until the next backward pass. Evaluate with `model.valid()`, on inputs without autodiff"
                )
            });
        }
    }

    pub fn add(&mut self, ledger: &Ledger, step: Figures) {
        self.check_passes(ledger, WAITING_AFTER_STEP);
        for Growth { symptom, phase, from, to, steps } in self.trend.add(step) {
            self.warn(ledger, symptom, phase, |place| {
                let [first, last] = [from, to].map(|bytes| mib(bytes as u64));
                match symptom {
                    Symptom::StepTime => format!(
                        "steps keep getting slower {place}: from {:.1} to {:.1} ms over {steps} \
                         steps. Look for work on something that grows with the run",
                        from as f64 / 1e6,
                        to as f64 / 1e6
                    ),
                    Symptom::PeakMemory => format!(
                        "the peak of a step keeps growing {place}: from {first:.1} to {last:.1} MiB over {steps} \
                         steps. Look for an input or a state that grows with the run"
                    ),
                    _ => format!(
                        "live memory keeps growing {place}: from {first:.1} to {last:.1} MiB over {steps} \
                         steps. Look for tensors or batches that are kept from step to step, and keep plain numbers \
                         instead"
                    ),
                }
            });
        }
    }

    fn warn(&mut self, ledger: &Ledger, symptom: Symptom, phase: usize, message: impl FnOnce(String) -> String) {
        let phase = ledger.path(phase);
        if self.warnings.iter().any(|known| known.symptom == symptom && known.phase == phase) {
            return;
        }
        let message = message(
            phase
                .as_ref()
                .map_or("outside the phases of this thread".into(), |phase| format!("in `{phase}`")),
        );
        super::warn(&message);
        self.warnings.push(Warning { symptom, phase, step: ledger.steps, message });
    }
}
