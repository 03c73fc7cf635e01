//! Time and peak memory of one case, by the method of `peer/pyg_bench.py`.

use std::{
    io,
    time::{Instant, UNIX_EPOCH},
};

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{process, workloads::Case};

const MIB: f64 = (1 << 20) as f64;

#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub min_ms: f64,
    pub median_ms: f64,
    pub cpu_ms: f64,
    pub peak_mib: f64,
    pub checksum: String,
    pub steps: usize,
    /// When the timed steps began and ended, in seconds since 1970, to find them in a driver's log.
    pub span: [f64; 2],
}

fn now() -> io::Result<f64> {
    let since = UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
    Ok(since.as_secs_f64())
}

/// The warm-ups, then at least `repeats` steps and one second.
pub fn measure(mut case: Case, device: &Device, [warm_ups, repeats]: [usize; 2]) -> io::Result<Figures> {
    let mut step = || {
        let (wall, cpu) = (Instant::now(), process::cpu_ms());
        let outcome = (case.step)();
        device.sync().map_err(io::Error::other)?;
        drop(outcome);
        io::Result::Ok((wall.elapsed().as_secs_f64() * 1e3, process::cpu_ms() - cpu))
    };
    device.sync().map_err(io::Error::other)?;
    device.memory_cleanup();
    let level = match device.memory_pool_usage() {
        Some(pool) => pool.bytes_in_use,
        None => process::reset_peak_bytes()?,
    };
    for _ in 0..warm_ups {
        step()?;
    }
    let start = now()?;
    let (mut walls, mut cpu_ms) = (Vec::new(), f64::INFINITY);
    while walls.len() < repeats || walls.iter().sum::<f64>() < 1e3 {
        let (wall, cpu) = step()?;
        walls.push(wall);
        cpu_ms = cpu_ms.min(cpu);
    }
    let span = [start, now()?];
    // Burn's pool keeps what it has reserved, so that bounds the peak from above.
    let peak = match device.memory_pool_usage() {
        Some(pool) => pool.bytes_reserved,
        None => process::peak_bytes()?,
    };
    walls.sort_by(f64::total_cmp);
    Ok(Figures {
        min_ms: walls[0],
        median_ms: walls[(walls.len() - 1) / 2].midpoint(walls[walls.len() / 2]),
        cpu_ms,
        peak_mib: peak.saturating_sub(level) as f64 / MIB,
        checksum: case.checksum,
        steps: walls.len(),
        span,
    })
}
