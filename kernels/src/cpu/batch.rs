//! A few edges of one row, for kernels that go over them several times while they are in cache.

use std::ops::Range;

use burn_gnn_graph::CsrView;
use pulp::Simd;

use super::{lanes::Lanes, matrix::Matrix, real::Real, stored::Stored, tile::for_tiles};

/// A multiple of every register's lanes. Rows are prefetched as many edges ahead.
pub(super) const BATCH: usize = 32;
const SELF_LOOP: u32 = u32::MAX;

/// One number for each edge of a batch.
pub(super) type Column<T> = [T; BATCH];

pub(super) struct Batch {
    pub row: usize,
    pub len: usize,
    columns: Column<u32>,
    upcoming: Column<u32>,
    positions: Column<u32>,
}

impl Batch {
    /// With `loops`, the graph's self-loops are left out, and each row below that number gets one
    /// after its last edge.
    #[inline(always)]
    pub fn for_each(
        csr: CsrView,
        row: usize,
        edges: Range<usize>,
        loops: Option<usize>,
        mut visit: impl FnMut(&Self),
    ) {
        let skipped = loops.map_or(u32::MAX, |_| row as u32);
        let has_loop = loops.is_some_and(|loops| row < loops) && edges.end == csr.row(row).end;
        let mut batch = Self {
            row,
            len: 0,
            columns: [0; BATCH],
            upcoming: [0; BATCH],
            positions: [0; BATCH],
        };
        for start in (edges.start..edges.end + usize::from(has_loop)).step_by(BATCH) {
            let end = edges.end.min(start + BATCH);
            batch.len = 0;
            for (position, &column) in (start..end).zip(&csr.columns[start..end]) {
                let upcoming = csr
                    .columns
                    .get(position + BATCH)
                    .map_or(column, |&ahead| ahead);
                batch.set_next(column, upcoming, position as u32);
                batch.len += usize::from(column != skipped);
            }
            if has_loop && end - start < BATCH {
                batch.set_next(row as u32, row as u32 + 2, SELF_LOOP);
                batch.len += 1;
            }
            visit(&batch);
        }
    }

    #[inline(always)]
    fn set_next(&mut self, column: u32, upcoming: u32, position: u32) {
        let at = self.len % BATCH;
        (self.columns[at], self.upcoming[at], self.positions[at]) = (column, upcoming, position);
    }

    /// The column of each edge, and of a later one to prefetch.
    #[inline(always)]
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let pairs = self.columns[..self.len].iter().zip(&self.upcoming);
        pairs.map(|(&column, &upcoming)| (column as usize, upcoming as usize))
    }

    /// The position of each edge in the CSR, which an added self-loop lacks.
    #[inline(always)]
    pub fn positions(&self) -> impl Iterator<Item = Option<usize>> {
        self.positions[..self.len]
            .iter()
            .map(|&position| (position != SELF_LOOP).then_some(position as usize))
    }

    /// The whole registers that cover the edges.
    #[inline(always)]
    pub fn lanes_of<'c, S: Simd, T: Real>(&self, column: &'c mut Column<T>) -> &'c mut [T] {
        &mut column[..self.len.next_multiple_of(Lanes::<S, T>::COUNT)]
    }

    /// For each edge, the sum over the features of the product of the two `factors`, which are
    /// computed from the row's `own` features and the column's.
    #[inline(always)]
    pub fn dots<S: Simd, T: Real, E: Stored<Real = T>, const N: usize>(
        &self,
        simd: S,
        own: [&[E]; N],
        others: Matrix<E>,
        out: &mut Column<T>,
        factors: impl Fn([Lanes<S, T>; N], Lanes<S, T>) -> [Lanes<S, T>; 2],
    ) {
        for_tiles!(simd, T, others.width, [4, 2, 1], |tile| {
            let (own, inside) = (tile.load_each(own), tile.inside::<T>());
            for (out, (column, upcoming)) in out.iter_mut().zip(self.edges()) {
                tile.prefetch_lines(others.values, upcoming * others.stride);
                let loaded = tile.load(others.values, column * others.stride);
                let last = loaded.len() - 1;
                let [left, right] = factors(own[last], loaded[last]);
                let zero = inside.constant(0.0);
                let mut sum = inside.if_greater(zero, left * right, zero);
                for k in 0..last {
                    let [left, right] = factors(own[k], loaded[k]);
                    sum = left.mul_add(right, sum);
                }
                *out = if tile.start == 0 {
                    sum.sum()
                } else {
                    *out + sum.sum()
                };
            }
        });
    }

    /// Replaces `sums` by `step(own, the column's features, the edge's factor, sums)` for each edge.
    #[inline(always)]
    pub fn accumulate<S: Simd, T: Real, E: Stored<Real = T>, const N: usize, const M: usize>(
        &self,
        simd: S,
        own: [&[E]; N],
        others: Matrix<E>,
        factors: &Column<T>,
        mut sums: [&mut [T]; M],
        step: impl Fn([Lanes<S, T>; N], Lanes<S, T>, Lanes<S, T>, [Lanes<S, T>; M]) -> [Lanes<S, T>; M],
    ) {
        for_tiles!(simd, T, others.width, [4, 2, 1], |tile| {
            let own = tile.load_each(own);
            let mut state = tile.load_each::<T, T, M>(std::array::from_fn(|part| &*sums[part]));
            for (&factor, (column, upcoming)) in factors.iter().zip(self.edges()) {
                tile.prefetch_lines(others.values, upcoming * others.stride);
                let (factor, loaded) = (
                    Lanes::splat(simd, factor),
                    tile.load(others.values, column * others.stride),
                );
                for k in 0..loaded.len() {
                    state[k] = step(own[k], loaded[k], factor, state[k]);
                }
            }
            for (part, sum) in sums.iter_mut().enumerate() {
                let mut registers = tile.splat(T::zero());
                for (register, state) in registers.iter_mut().zip(&state) {
                    *register = state[part];
                }
                tile.store(registers, sum);
            }
        });
    }

    /// Adds each column's features, times its edge's weight.
    #[inline(always)]
    pub fn add_weighted<S: Simd, T: Real, E: Stored<Real = T>>(
        &self,
        simd: S,
        others: Matrix<E>,
        weights: &Column<T>,
        sum: &mut [T],
    ) {
        self.accumulate(
            simd,
            [],
            others,
            weights,
            [sum],
            #[inline(always)]
            |[], other, weight, [sum]| [other.mul_add(weight, sum)],
        );
    }
}
