//! What ten times the input costs each reader and sampler.

mod readers;
mod samplers;

use std::{error::Error, fmt, time::Instant};

use serde::Serialize;

use crate::process;

const REPEATS: usize = 3;

type Failure = Box<dyn Error>;
type Job = Box<dyn Fn() -> Result<(), Failure>>;
/// A name that says what grows, the smaller size, and what prepares the timed job for a size.
type Case = (&'static str, usize, fn(usize) -> Result<Job, Failure>);

/// One case, at a size and at ten times that.
#[derive(Serialize)]
pub struct Growth {
    case: &'static str,
    size: usize,
    min_ms: [f64; 2],
    peak_mib: [f64; 2],
}

impl Growth {
    /// Measures each case whose name has this text in it, as it is asked for.
    pub fn matching(text: &str) -> impl Iterator<Item = Result<Self, Failure>> {
        readers::CASES
            .iter()
            .chain(samplers::CASES)
            .filter(move |(name, ..)| name.contains(text))
            .map(Self::of)
    }

    fn of(&(case, size, prepare): &Case) -> Result<Self, Failure> {
        let mut growth = Self { case, size, min_ms: [f64::INFINITY; 2], peak_mib: [0.0; 2] };
        for (at, size) in [size, 10 * size].into_iter().enumerate() {
            let job = prepare(size)?;
            for _ in 0..REPEATS {
                let (before, start) = (process::reset_peak_bytes()?, Instant::now());
                job()?;
                growth.min_ms[at] = growth.min_ms[at].min(start.elapsed().as_secs_f64() * 1e3);
                let peak = process::peak_bytes()?.saturating_sub(before) as f64 / f64::from(1 << 20);
                growth.peak_mib[at] = growth.peak_mib[at].max(peak);
            }
        }
        Ok(growth)
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:44}{:>8}", self.case, self.size)?;
        for ([small, large], unit) in [(self.min_ms, "ms"), (self.peak_mib, "MiB")] {
            write!(f, " {small:8.1} -> {large:7.1} {unit} {:5.1}x", large / small)?;
        }
        Ok(())
    }
}

/// Edges between a tenth as many nodes, in no order.
fn scattered_edges(count: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..count).map(move |edge| (edge % (count / 10), crate::scoring::scattered(edge, 1, count / 10)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_runs() {
        let _alone = crate::GENERATOR.lock();
        for (case, size, prepare) in readers::CASES.iter().chain(samplers::CASES) {
            let done = prepare((size / 100).max(100)).and_then(|job| job());
            assert!(done.is_ok(), "{case}: {done:?}");
        }
    }
}
