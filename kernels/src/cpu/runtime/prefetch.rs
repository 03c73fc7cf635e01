//! The choice of how much of each neighbour's row a kernel prefetches.

use std::panic::Location;

use burn_gnn_graph::CsrView;

use super::{
    autotune::{Autotuner, Sizes},
    buffer::LINE_BYTES,
};
use crate::forced::Forced;

/// A walk that gathers less than this is over too soon to be timed reliably.
const LEAST_GATHERED_BYTES: usize = 32 << 20;

/// How rows of several cache lines are prefetched. It cannot change a result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefetch {
    /// Every line, many edges ahead, which keeps the most loads from memory in flight.
    WholeRows,
    /// Only the first line, a few edges ahead. This leaves the others to the hardware prefetcher, which is up to 1.5
    /// times as fast on Zen 1.
    FirstLines,
}

static TUNER: Autotuner<(&'static Location<'static>, Sizes)> = Autotuner::new();

impl Prefetch {
    /// Runs a walk over the edges in the way that has been faster for the caller's walks of about this size.
    #[track_caller]
    pub fn tuned<R>(csr: CsrView, row_bytes: usize, walk: impl FnOnce(Self) -> R) -> R {
        let run = |first_lines| walk(if first_lines { Self::FirstLines } else { Self::WholeRows });
        if let Some(first_lines) = Forced::current().prefetches_first_lines {
            return run(first_lines);
        }
        let edges = csr.columns.len();
        if row_bytes <= LINE_BYTES || edges.saturating_mul(row_bytes) < LEAST_GATHERED_BYTES {
            return run(false);
        }
        let key = (Location::caller(), Sizes::new(csr.rows(), edges, row_bytes));
        TUNER.run(key, edges, run)
    }
}

#[cfg(test)]
mod tests {
    use burn_gnn_graph::{End, Topology};

    use super::*;

    #[test]
    fn only_long_walks_over_rows_of_several_lines_try_both_ways() {
        let tries_first_lines = |edges: usize, row_bytes: usize| {
            let topology = Topology::from_edges(100, (0..edges).map(|edge| (edge % 100, edge % 97))).unwrap();
            let csr = topology.adjacency(End::Target).view();
            (0..4).any(|_| Prefetch::tuned(csr, row_bytes, |prefetch| prefetch == Prefetch::FirstLines))
        };
        assert!(tries_first_lines(600_000, 2 * LINE_BYTES));
        assert!(!tries_first_lines(600_000, LINE_BYTES));
        assert!(!tries_first_lines(10_000, 2 * LINE_BYTES));
        assert!(!tries_first_lines(0, 2 * LINE_BYTES));
        let forced = |first_lines| Forced { prefetches_first_lines: Some(first_lines), ..Forced::default() };
        assert!(forced(true).during(|| tries_first_lines(10_000, 2 * LINE_BYTES)));
        assert!(!forced(false).during(|| tries_first_lines(600_000, 2 * LINE_BYTES)));
    }
}
