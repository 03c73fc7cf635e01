//! What this machine can do at most: stream, gather and multiply, on all of rayon's threads.

use std::{
    fmt,
    hint::black_box,
    time::{Duration, Instant},
};

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;
use serde::Serialize;

use crate::generator::draw;

const WIDTH: usize = 128;
/// 512 MiB, which is well beyond any cache.
const FAR_ROWS: usize = 1 << 20;
/// 5 MB, as the features of the dense graph take.
const NEAR_ROWS: usize = 10_000;
const GATHERS: usize = 1 << 20;
const ROWS_PER_JOB: usize = 1 << 12;
/// How many rows ahead to prefetch. Machines differ, so the best counts.
const DISTANCES: [usize; 3] = [4, 8, 16];
const LINE_BYTES: usize = 64;
/// The time that each rate is given.
const PERIOD: Duration = Duration::from_millis(400);

#[repr(align(64))]
struct Row([f32; WIDTH]);

#[derive(Serialize)]
pub struct Limits {
    threads: usize,
    /// Bytes read plus bytes written.
    stream_gb_s: f64,
    gather_gb_s: f64,
    cached_gather_gb_s: f64,
    gflop_s: f64,
}

impl Limits {
    pub fn measure() -> Self {
        let arch = Arch::new();
        let rows = (0..FAR_ROWS).into_par_iter();
        let mut table: Vec<Row> = rows.map(|_| Row([1.0; WIDTH])).collect();
        Self {
            threads: rayon::current_num_threads(),
            stream_gb_s: stream_rate(arch, &mut table),
            gather_gb_s: gather_rate(arch, &table),
            cached_gather_gb_s: gather_rate(arch, &table[..NEAR_ROWS]),
            gflop_s: best_rate(PERIOD, || rayon::broadcast(|_| arch.dispatch(MultiplyAdd)).iter().sum()),
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "threads            {:8}", self.threads)?;
        writeln!(f, "stream             {:8.1} GB/s", self.stream_gb_s)?;
        writeln!(f, "gather from memory {:8.1} GB/s", self.gather_gb_s)?;
        writeln!(f, "gather from cache  {:8.1} GB/s", self.cached_gather_gb_s)?;
        write!(f, "multiply-add       {:8.1} GFLOP/s", self.gflop_s)
    }
}

/// The best of the passes that start within `period`, in billions a second of what a pass returns.
fn best_rate(period: Duration, mut pass: impl FnMut() -> usize) -> f64 {
    let (start, mut best) = (Instant::now(), 0.0_f64);
    loop {
        let before = Instant::now();
        let amount = pass();
        best = best.max(amount as f64 / before.elapsed().as_secs_f64() / 1e9);
        if start.elapsed() > period {
            return best;
        }
    }
}

/// In place, so that no line is fetched only to be overwritten.
fn stream_rate(arch: Arch, table: &mut [Row]) -> f64 {
    best_rate(PERIOD, || {
        table
            .par_chunks_mut(ROWS_PER_JOB)
            .for_each(|rows| arch.dispatch(Increment(black_box(rows))));
        2 * table.len() * size_of::<Row>()
    })
}

fn gather_rate(arch: Arch, table: &[Row]) -> f64 {
    let ids: Vec<u32> = (0..GATHERS).map(|at| (draw(7, at) * table.len() as f64) as u32).collect();
    let rates = DISTANCES.map(|distance| {
        best_rate(PERIOD / DISTANCES.len() as u32, || {
            ids.par_chunks(ROWS_PER_JOB).for_each(|ids| {
                arch.dispatch(Gather { table, ids, distance });
            });
            GATHERS * size_of::<Row>()
        })
    });
    rates.into_iter().fold(0.0, f64::max)
}

struct Increment<'a>(&'a mut [Row]);

impl WithSimd for Increment<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let one = simd.splat_f32s(1.0);
        for row in self.0 {
            for vector in S::as_mut_simd_f32s(&mut row.0).0 {
                *vector = simd.add_f32s(*vector, one);
            }
        }
    }
}

/// Adds up the rows with these ids.
struct Gather<'a> {
    table: &'a [Row],
    ids: &'a [u32],
    distance: usize,
}

impl WithSimd for Gather<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // A row is at least this many vectors.
        const CHAINS: usize = 8;
        let mut sums = [simd.splat_f32s(0.0); CHAINS];
        for (at, &id) in self.ids.iter().enumerate() {
            if let Some(&upcoming) = self.ids.get(at + self.distance) {
                prefetch(&self.table[upcoming as usize]);
            }
            let (vectors, _) = S::as_simd_f32s(&self.table[id as usize].0);
            for group in vectors.as_chunks::<CHAINS>().0 {
                for (sum, &vector) in sums.iter_mut().zip(group) {
                    *sum = simd.add_f32s(*sum, vector);
                }
            }
        }
        black_box(sums);
    }
}

#[inline(always)]
fn prefetch(row: &Row) {
    for _line in row.0.chunks_exact(LINE_BYTES / size_of::<f32>()) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.as_ptr().cast());
        }
    }
}

/// Multiplies and adds in registers, and returns the number of flops.
struct MultiplyAdd;

impl WithSimd for MultiplyAdd {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        // Enough to hide the latency, and few enough for AVX2's 16 registers.
        const CHAINS: usize = 12;
        const ROUNDS: usize = 1 << 22;
        let factor = simd.splat_f32s(black_box(0.5));
        let term = simd.splat_f32s(black_box(1.0));
        let mut chains = [term; CHAINS];
        // Chains known to be equal would be merged into one.
        for chain in &mut chains {
            *chain = simd.splat_f32s(black_box(0.0));
        }
        for _ in 0..ROUNDS {
            for chain in &mut chains {
                *chain = simd.mul_add_e_f32s(*chain, factor, term);
            }
        }
        black_box(chains);
        2 * ROUNDS * CHAINS * S::F32_LANES
    }
}
