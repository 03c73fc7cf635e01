//! A tracker's figures, as a table and as JSON.

use std::fmt;

use serde::Serialize;

use super::{Moment, Source, mib};

/// What a [`Tracker`](super::Tracker) has seen. It displays as a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Where the bytes come from.
    pub source: Source,
    /// The number of steps that were ended.
    pub steps: u64,
    /// The whole run, and then each phase, followed by those inside it.
    pub phases: Vec<PhaseReport>,
    /// Memory over time, in at most 2,048 stretches.
    pub timeline: Vec<Moment>,
}

/// All calls of one phase, with the phases inside it. Bytes include those that were in use before.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PhaseReport {
    /// Its own name.
    pub name: String,
    /// The names from the outermost phase on, such as `forward/Gcn`. The whole run's is empty.
    pub path: String,
    /// The number of names in the path.
    pub depth: usize,
    /// How often it was opened.
    pub calls: u64,
    /// The time of all calls together.
    pub seconds: f64,
    /// The bytes in use when it last ended.
    pub live_bytes: u64,
    /// The most bytes in use within it.
    pub peak_bytes: u64,
    /// The most bytes that were in use or kept for reuse.
    pub reserved_bytes: u64,
    /// Its largest allocation, where the [`Source`] can tell.
    pub largest_bytes: Option<u64>,
    /// The bytes that it allocated and that are still in use, if they are [counted](Source::Counted).
    pub held_bytes: Option<u64>,
}

impl Report {
    /// The whole run.
    pub fn total(&self) -> &PhaseReport {
        &self.phases[0]
    }

    /// The phase with this path.
    pub fn phase(&self, path: &str) -> Option<&PhaseReport> {
        self.phases.iter().find(|phase| phase.path == path)
    }

    /// The innermost phase that made the largest allocation of any phase, or the first of several.
    pub fn largest(&self) -> Option<&PhaseReport> {
        let most = self.phases[1..].iter().filter_map(|phase| phase.largest_bytes).max()?;
        let mut holders = self.phases[1..].iter().filter(|phase| phase.largest_bytes == Some(most)).peekable();
        std::iter::from_fn(|| Some((holders.next()?, holders.peek().map(|next| next.depth))))
            .find(|(phase, next)| next.is_none_or(|next| next <= phase.depth))
            .map(|(phase, _)| phase)
    }

    /// All fields as JSON, under their own names.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the fields are plain")
    }
}

/// A name on one line, and with nothing that XML forbids.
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
