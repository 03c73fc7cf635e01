//! The choice by measured time between two algorithms whose results have the same bits.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

/// The first calls try both algorithms. Each gets two in a row, so that neither is timed on backward passes alone.
const FIRST_TRIALS: [bool; 8] = [false, false, true, true, false, false, true, true];
/// The slower one is tried again this often, in case the machine was busy during its trials. A prime, so that the retry
/// falls on each of a step's calls in turn.
const RETRY_PERIOD: u64 = 101;

/// The sizes of a walk over edges, rounded so that the mini-batches of a run share their timings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sizes {
    log_rows: u32,
    log_edges: u32,
    row_bytes: usize,
    threads: usize,
}

impl Sizes {
    /// There must be an edge.
    pub fn new(rows: usize, edges: usize, row_bytes: usize) -> Self {
        Self { log_rows: rows.ilog2(), log_edges: edges.ilog2(), row_bytes, threads: rayon::current_num_threads() }
    }
}

/// The timings of each kind of call, as told apart by `K`.
pub(crate) struct Autotuner<K>(Mutex<BTreeMap<K, Timings>>);

impl<K: Ord + Copy> Autotuner<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Calls `run`, and tells it whether to use the second algorithm. Times are compared for each unit of `work`.
    pub fn run<R>(&self, key: K, work: usize, run: impl FnOnce(bool) -> R) -> R {
        let uses_second = self.timings().entry(key).or_default().choose_second();
        let start = Instant::now();
        let result = run(uses_second);
        let seconds = start.elapsed().as_secs_f64() / work as f64;
        self.timings().entry(key).or_default().record(uses_second, seconds);
        result
    }

    fn timings(&self) -> MutexGuard<'_, BTreeMap<K, Timings>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Timings {
    calls: u64,
    /// The least time of each algorithm, since page faults and other programs only ever add to it.
    least: [f64; 2],
}

impl Default for Timings {
    fn default() -> Self {
        Self { calls: 0, least: [f64::INFINITY; 2] }
    }
}

impl Timings {
    fn choose_second(&mut self) -> bool {
        let call = self.calls;
        self.calls += 1;
        if call < FIRST_TRIALS.len() as u64 {
            return FIRST_TRIALS[call as usize];
        }
        (self.least[1] < self.least[0]) != call.is_multiple_of(RETRY_PERIOD)
    }

    fn record(&mut self, is_second: bool, seconds: f64) {
        let least = &mut self.least[usize::from(is_second)];
        *least = least.min(seconds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the calls 200 to 1,199 use the second algorithm. `seconds` gives both times of a call.
    fn uses_of_second(seconds: fn(usize) -> [f64; 2]) -> usize {
        let mut timings = Timings::default();
        let choices = Vec::from_iter((0..1200).map(|call| {
            let is_second = timings.choose_second();
            timings.record(is_second, seconds(call)[usize::from(is_second)]);
            is_second
        }));
        choices[200..].iter().filter(|&&is_second| is_second).count()
    }

    #[test]
    fn the_faster_algorithm_gets_all_but_one_call_in_a_hundred() {
        assert_eq!(uses_of_second(|_| [1.0, 1.1]), 10);
        assert_eq!(uses_of_second(|_| [1.1, 1.0]), 990);
    }

    #[test]
    fn slow_backward_passes_and_a_busy_start_do_not_decide() {
        assert_eq!(uses_of_second(|call| if call % 2 == 0 { [1.1, 1.0] } else { [3.3, 3.0] }), 990);
        assert_eq!(uses_of_second(|call| if call < 50 { [1.1, 5.0] } else { [1.1, 1.0] }), 990);
    }

    #[test]
    fn each_kind_of_call_has_its_own_trials() {
        let tuner = Autotuner::new();
        let choices = ["sum", "sum", "max", "sum", "max"].map(|key| tuner.run(key, 1, |is_second| is_second));
        assert_eq!(choices, [false, false, false, true, false]);
    }
}
