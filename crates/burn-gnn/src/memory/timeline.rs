//! Memory over time, in a fixed number of points.

use serde::Serialize;

const POINTS: usize = 2048;

/// One interval of a report's timeline, which starts where the previous interval ends.
///
/// In a long run, each interval covers many phases.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Moment {
    /// The end of the interval, in seconds since the tracker started.
    pub seconds: f64,
    /// The bytes in use at the end of the interval.
    pub live_bytes: u64,
    /// The peak number of bytes in use during the interval.
    pub peak_bytes: u64,
    /// The peak number of reserved bytes (in use, or cached for reuse) during the interval.
    pub reserved_bytes: u64,
    /// The phase in which the peak occurred, as an index into the report's phases.
    pub phase: usize,
}

impl Moment {
    fn then(self, next: Self) -> Self {
        let highest = if next.peak_bytes > self.peak_bytes { next } else { self };
        Self {
            seconds: next.seconds,
            live_bytes: next.live_bytes,
            reserved_bytes: self.reserved_bytes.max(next.reserved_bytes),
            ..highest
        }
    }
}

pub(super) struct Timeline {
    pub moments: Vec<Moment>,
    /// The minimum duration of an interval, in seconds.
    span: f64,
}

impl Timeline {
    /// Allocates the full capacity at once, because a growing timeline would look like a leak.
    pub fn new() -> Self {
        Self { moments: Vec::with_capacity(POINTS), span: 0.0 }
    }

    pub fn add(&mut self, moment: Moment) {
        if self.moments.len() == POINTS {
            for pair in 0..POINTS / 2 {
                self.moments[pair] = self.moments[2 * pair].then(self.moments[2 * pair + 1]);
            }
            self.moments.truncate(POINTS / 2);
            self.span = moment.seconds / (POINTS / 2) as f64;
        }
        match &mut self.moments[..] {
            [.., before, last] if last.seconds - before.seconds < self.span => *last = last.then(moment),
            _ => self.moments.push(moment),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_size_its_peak_and_its_end() {
        let mut timeline = Timeline::new();
        for at in 0..100_000 {
            let (peak_bytes, phase) = if at == 777 { (900, 3) } else { (10, 1) };
            timeline.add(Moment { seconds: f64::from(at), live_bytes: 5, peak_bytes, reserved_bytes: 0, phase });
        }
        let moments = timeline.moments;
        assert!(moments.len() >= POINTS / 2 && moments.capacity() == POINTS);
        assert!(moments.is_sorted_by(|a, b| a.seconds < b.seconds));
        assert_eq!(moments.last().unwrap().seconds, 99_999.0);
        let highest = moments.iter().max_by_key(|moment| moment.peak_bytes).unwrap();
        assert_eq!((highest.peak_bytes, highest.phase), (900, 3));
        assert!((777.0..1000.0).contains(&highest.seconds));
    }
}
