//! A tracker's measurements, as a table and as JSON.

use std::fmt;

use serde::Serialize;

use super::{Moment, Source, mib};

/// The memory and time that a [`Tracker`](super::Tracker) has recorded. Its `Display` output is a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The source of the memory measurements.
    pub source: Source,
    /// The number of completed steps.
    pub steps: u64,
    /// The phases in depth-first order: first the whole run, then each phase followed by the phases nested in it.
    pub phases: Vec<PhaseReport>,
    /// Memory use over time, in at most 2,048 intervals.
    pub timeline: Vec<Moment>,
}

/// The measurements of one phase over all its calls, including the phases nested in it.
///
/// The live, peak and reserved bytes include memory that was already in use when the phase began.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PhaseReport {
    /// The name of the phase.
    pub name: String,
    /// The names from the outermost phase to this one, such as `forward/Gcn`. The path of the whole run is empty.
    pub path: String,
    /// The number of names in the path.
    pub depth: usize,
    /// The number of times that the phase was opened.
    pub calls: u64,
    /// The total time of all calls, in seconds.
    pub seconds: f64,
    /// The bytes in use when the phase last ended.
    pub live_bytes: u64,
    /// The peak number of bytes in use during the phase.
    pub peak_bytes: u64,
    /// The peak number of bytes that were either in use or cached for reuse.
    pub reserved_bytes: u64,
    /// The size of the phase's largest single allocation, if the [`Source`] can measure it.
    pub largest_bytes: Option<u64>,
    /// The bytes that the phase allocated and that are still in use. It is known only with [`Source::Counted`].
    pub held_bytes: Option<u64>,
}

impl Report {
    /// Returns the measurements of the whole run.
    pub fn total(&self) -> &PhaseReport {
        &self.phases[0]
    }

    /// Returns the phase with this path, such as `forward/Gcn`.
    pub fn phase(&self, path: &str) -> Option<&PhaseReport> {
        self.phases.iter().find(|phase| phase.path == path)
    }

    /// Returns the innermost phase that made the largest single allocation. If several phases tie, it returns the
    /// first.
    pub fn largest(&self) -> Option<&PhaseReport> {
        let most = self.phases[1..].iter().filter_map(|phase| phase.largest_bytes).max()?;
        let mut holders = self.phases[1..].iter().filter(|phase| phase.largest_bytes == Some(most)).peekable();
        std::iter::from_fn(|| Some((holders.next()?, holders.peek().map(|next| next.depth))))
            .find(|(phase, next)| next.is_none_or(|next| next <= phase.depth))
            .map(|(phase, _)| phase)
    }

    /// Serialises the report as JSON, with the field names as keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the fields are plain")
    }
}

/// Replaces control characters and other characters that XML forbids with spaces, so that a name stays on one line.
pub(crate) fn printable(name: &str) -> String {
    name.replace(|letter: char| letter.is_control() || matches!(letter, '\u{FFFE}' | '\u{FFFF}'), " ")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = |phase: &PhaseReport| "  ".repeat(phase.depth) + &printable(&phase.name);
        let width = self.phases.iter().map(|phase| label(phase).chars().count()).max().unwrap_or(0);
        let mut row = |name: &str, cells: [String; 7]| {
            write!(f, "{name:width$}")?;
            cells.iter().try_for_each(|cell| write!(f, " {cell:>9}"))?;
            writeln!(f)
        };
        row("phase", ["calls", "ms", "live", "peak", "reserved", "largest", "held"].map(String::from))?;
        for phase in &self.phases {
            let cell = |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| format!("{:.1}", mib(bytes)));
            let [live, peak, reserved] = [phase.live_bytes, phase.peak_bytes, phase.reserved_bytes].map(Some).map(cell);
            row(
                &label(phase),
                [
                    phase.calls.to_string(),
                    format!("{:.1}", phase.seconds * 1e3),
                    live,
                    peak,
                    reserved,
                    cell(phase.largest_bytes),
                    cell(phase.held_bytes),
                ],
            )?;
        }
        write!(f, "Memory is in MiB, from {}.", self.source)?;
        match self.largest() {
            Some(phase) => write!(
                f,
                "\nThe largest allocation in a phase, {:.1} MiB, was in `{}`.",
                mib(phase.largest_bytes.unwrap_or(0)),
                printable(&phase.path)
            ),
            None if self.source == Source::Resident => {
                f.write_str("\nFor exact figures, make CountingAllocator the global allocator.")
            }
            _ => Ok(()),
        }
    }
}
