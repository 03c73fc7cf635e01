//! Detects whether memory or step time keeps growing, at any time scale, and in which phase.
//!
//! Steps are merged into windows of 4, 8, 16 steps and so on. A window keeps the minimum of each measurement, which is
//! not affected by an occasional evaluation, a large batch or a busy machine.

use std::collections::VecDeque;

use super::Symptom;

/// The number of consecutive windows that must rise. Noise alone does that about once in millions of times.
const WINDOWS: usize = 10;
const LEAST_STEPS: u64 = 4;
/// Times and peaks vary with the size of each batch, so their minima need longer windows.
const LEAST_STEPS_IF_NOISY: u64 = 16;
const LEAST_NANOS: i64 = 1_000_000;

/// The measurements of one step, or their minima over several steps.
#[derive(Debug, Clone, Default)]
pub(super) struct Figures {
    pub live: i64,
    pub peak: i64,
    pub nanos: i64,
    /// In the order of the ledger's entries.
    pub phases: Vec<PhaseFigures>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PhaseFigures {
    pub depth: usize,
    /// The live bytes that the phase itself allocated, if those are known.
    pub held: i64,
    /// The bytes that the phase has allocated since the run began, minus those that it has freed.
    pub net: i64,
    /// The phase's peak, relative to the bytes in use when it began.
    pub rise: i64,
    pub nanos: i64,
}

impl Figures {
    fn then(self, mut next: Self) -> Self {
        for (next, own) in next.phases.iter_mut().zip(self.phases) {
            (next.held, next.rise, next.nanos) =
                (next.held.min(own.held), next.rise.min(own.rise), next.nanos.min(own.nanos));
        }
        Self {
            live: self.live.min(next.live),
            peak: self.peak.min(next.peak),
            nanos: self.nanos.min(next.nanos),
            ..next
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Growth {
    pub symptom: Symptom,
    /// The index of the phase in the ledger, or 0 if no phase explains the growth.
    pub phase: usize,
    /// In bytes or nanoseconds.
    pub from: i64,
    pub to: i64,
    pub steps: u64,
}

#[derive(Default)]
struct Scale {
    /// The first half of a window of the next scale.
    half: Option<Figures>,
    windows: VecDeque<Figures>,
}

pub(super) struct Trend {
    /// The one at position `k` has windows of `2^k` steps.
    scales: Vec<Scale>,
    least_bytes: i64,
    knows_owners: bool,
}

impl Trend {
    pub fn new(least_bytes: i64, knows_owners: bool) -> Self {
        Self { scales: Vec::new(), least_bytes, knows_owners }
    }

    pub fn add(&mut self, mut window: Figures) -> Vec<Growth> {
        let mut found = Vec::new();
        for level in 0.. {
            if level == self.scales.len() {
                self.scales.push(Scale::default());
            }
            if 1 << level >= LEAST_STEPS {
                let windows = &mut self.scales[level].windows;
                if windows.len() == WINDOWS {
                    windows.pop_front();
                }
                windows.push_back(window.clone());
                found.extend(self.growths(&self.scales[level].windows, 1 << level));
            }
            let half = &mut self.scales[level].half;
            let Some(first) = half.take() else {
                *half = Some(window);
                break;
            };
            window = first.then(window);
        }
        found
    }

    fn growths(&self, windows: &VecDeque<Figures>, width: u64) -> Vec<Growth> {
        if windows.len() < WINDOWS {
            return Vec::new();
        }
        let (first, last) = (&windows[0], &windows[WINDOWS - 1]);
        let steady = |symptom, figure: fn(&Figures) -> i64, least: i64, phase: &dyn Fn(i64) -> Option<usize>| {
            let (from, to) = (figure(first), figure(last));
            // Each increase must be at least a third of the mean increase, which rules out a single jump or a cache
            // that fills up.
            let rises =
                |at: usize| 3 * (WINDOWS as i64 - 1) * (figure(&windows[at]) - figure(&windows[at - 1])) >= to - from;
            (to - from >= least && (1..WINDOWS).all(rises)).then(|| Growth {
                symptom,
                phase: phase(to - from).unwrap_or(0),
                from,
                to,
                steps: width * (WINDOWS as u64 - 1),
            })
        };
        let gains = |figure: fn(&PhaseFigures) -> i64| {
            let gain = move |(at, phase): (usize, &PhaseFigures)| {
                (at, phase.depth, figure(phase) - first.phases.get(at).map_or(0, figure))
            };
            last.phases.iter().enumerate().skip(1).map(gain)
        };
        let deepest_with_half = |figure, growth: i64| {
            gains(figure)
                .filter(|&(.., gain)| 2 * gain >= growth)
                .max_by_key(|&(_, depth, gain)| (depth, gain))
                .map(|(at, ..)| at)
        };
        let leaker = |growth: i64| {
            if self.knows_owners {
                return gains(|phase| phase.held)
                    .filter(|&(.., gain)| 4 * gain >= growth)
                    .max_by_key(|&(.., gain)| gain)
                    .map(|(at, ..)| at);
            }
            // A forward pass leaves more memory allocated than it leaks, since the backward pass frees most of it. So
            // prefer a phase whose net allocation matches the growth. Otherwise take the outermost phase that exceeds
            // the growth, and of those the one that exceeds it least.
            let leaving = || gains(|phase| phase.net).filter(|&(.., gain)| 4 * gain >= 3 * growth);
            let exact = leaving().filter(|&(.., gain)| 4 * gain <= 5 * growth).max_by_key(|&(_, depth, _)| depth);
            exact
                .or_else(|| leaving().min_by_key(|&(_, depth, gain)| (depth, gain)))
                .map(|(at, ..)| at)
        };
        let mut found = Vec::from_iter(steady(Symptom::LiveMemory, |window| window.live, self.least_bytes, &leaker));
        if width >= LEAST_STEPS_IF_NOISY {
            // The peak is measured relative to the live bytes, whose growth has its own warning.
            let peak = steady(
                Symptom::PeakMemory,
                |window| window.peak - window.live,
                self.least_bytes.max((first.peak - first.live) / 2),
                &|growth| deepest_with_half(|phase| phase.rise, growth),
            );
            found.extend(peak.map(|growth| Growth { from: first.peak, to: last.peak, ..growth }));
            found.extend(steady(
                Symptom::StepTime,
                |window| window.nanos,
                LEAST_NANOS.max(first.nanos / 2),
                &|growth| deepest_with_half(|phase| phase.nanos, growth),
            ));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    const MIB: i64 = 1 << 20;
    const MILLI: i64 = 1_000_000;
    const FORWARD: usize = 1;
    const LAYER: usize = 2;
    const BACKWARD: usize = 3;
    const LOGGING: usize = 4;

    /// Batches of sizes within a factor of two, with an evaluation every 50 steps, after `change`.
    fn first_growth(steps: i64, knows_owners: bool, change: impl Fn(i64, &mut Figures)) -> Option<(Symptom, usize)> {
        let (mut trend, mut random) = (Trend::new(MIB, knows_owners), Xoshiro256PlusPlus::seed_from_u64(1));
        (0..steps).find_map(|step| {
            let size = random.random_range(100..200) * if step % 50 == 0 { 10 } else { 1 };
            let phase = |depth, net| PhaseFigures {
                depth,
                held: 0,
                net: net * step,
                rise: size * MIB / 10,
                nanos: size * MILLI / 30,
            };
            let phases = vec![phase(0, 0), phase(1, 20 * MIB), phase(2, 9 * MIB), phase(1, -20 * MIB), phase(1, 0)];
            let mut figures =
                Figures { live: 50 * MIB, peak: 50 * MIB + size * MIB / 5, nanos: size * MILLI / 10, phases };
            change(step, &mut figures);
            trend.add(figures).first().map(|growth| (growth.symptom, growth.phase))
        })
    }

    fn leak(figures: &mut Figures, bytes: i64) {
        figures.live += bytes;
        figures.peak += bytes;
    }

    #[test]
    fn noise_a_jump_and_a_cache_that_fills_are_no_growth() {
        assert_eq!(first_growth(200_000, true, |_, _| {}), None);
        assert_eq!(
            first_growth(200_000, true, |step, figures| leak(
                figures,
                (step * step * 7919 + step * 31) % 1009 * MIB / 20
            )),
            None
        );
        let jump = |step, figures: &mut Figures| {
            leak(figures, i64::from(step > 500) * 100 * MIB);
            figures.nanos *= 1 + 4 * i64::from(step > 500);
        };
        assert_eq!(first_growth(5000, true, jump), None);
        assert_eq!(first_growth(5000, true, |step, figures| leak(figures, step.min(20) * MIB)), None);
    }

    #[test]
    fn a_leak_is_found_whether_it_is_fast_slow_late_or_periodic() {
        type Bytes = fn(i64) -> i64;
        let leaks: [(i64, Bytes); 4] = [
            (40, |step| step * MIB),
            (20_000, |step| step * 100),
            (10_080, |step| (step - 10_000).max(0) * MIB),
            (1300, |step| step / 100 * MIB),
        ];
        for (steps, bytes) in leaks {
            let found = first_growth(2 * steps, true, |step, figures| {
                leak(figures, bytes(step));
                figures.phases[LAYER].held = bytes(step);
            });
            assert_eq!(found, Some((Symptom::LiveMemory, LAYER)), "within {steps} steps");
        }
    }

    #[test]
    fn without_owners_a_leak_goes_to_the_phase_that_leaves_it() {
        for (planted, named) in [(&[LOGGING][..], LOGGING), (&[FORWARD, LAYER], FORWARD)] {
            let found = first_growth(40, false, |step, figures| {
                leak(figures, step * MIB);
                planted.iter().for_each(|&phase| figures.phases[phase].net += step * MIB);
            });
            assert_eq!(found, Some((Symptom::LiveMemory, named)));
        }
    }

    #[test]
    fn a_growing_time_or_peak_goes_to_the_deepest_phase_that_grew() {
        let slower = first_growth(1000, true, |step, figures| {
            figures.nanos += step * MILLI / 50;
            for phase in [FORWARD, LAYER] {
                figures.phases[phase].nanos += step * MILLI / 50;
            }
        });
        assert_eq!(slower, Some((Symptom::StepTime, LAYER)));
        let larger = first_growth(1000, true, |step, figures| {
            figures.peak += step * MIB / 10;
            figures.phases[BACKWARD].rise += step * MIB / 10;
        });
        assert_eq!(larger, Some((Symptom::PeakMemory, BACKWARD)));
    }
}
