//! Measures anonymous memory, which the operating system cannot reclaim as it can the pages of a mapped file.

use std::{
    fs,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

fn anonymous_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

/// The time and memory that a stage took.
pub struct Cost {
    pub seconds: f64,
    /// The peak anonymous memory, sampled every 5 ms. It is available only on Linux.
    pub peak_mib: Option<f64>,
}

pub fn measure<R>(stage: impl FnOnce() -> R) -> (R, Cost) {
    let (start, (running, ended)) = (Instant::now(), mpsc::channel::<()>());
    let sampler = thread::spawn(move || {
        let mut peak = anonymous_mib()?;
        while ended.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(anonymous_mib()?);
        }
        Some(peak)
    });
    let (result, seconds) = (stage(), start.elapsed().as_secs_f64());
    drop(running);
    let peak_mib = sampler.join().ok().flatten();
    (result, Cost { seconds, peak_mib })
}
