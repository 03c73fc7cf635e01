//! The backward pass of max and min. It finds the winners again instead of storing them.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::runtime::{
    lanes::{Lanes, update_from},
    level::FewLevels,
    matrix::Matrix,
    messages::Walk,
    real::Real,
    rows::{RowKernel, reduce_to},
    span::Span,
    stored::Stored,
    tile::for_tiles,
};
use crate::{
    spec::{ExtremeBackward, TieShares},
    storage::Output,
};

pub(super) fn tie_shares<T: Real, E: Stored<Real = T>>(
    mut kernel: TieShares<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let [x, extreme, grad] = [&mut kernel.x, &mut kernel.extreme, &mut kernel.grad].map(Matrix::of);
    reduce_to::<E>(walk.csr, output, &Ties { walk, x, extreme, grad })
}

pub(super) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: ExtremeBackward<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let [x, extreme, shares] = [&mut kernel.x, &mut kernel.extreme, &mut kernel.shares].map(Matrix::of);
    reduce_to::<E>(walk.csr, output, &Winnings { walk, x, extreme, shares })
}

struct Ties<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    extreme: Matrix<'a, E>,
    grad: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Ties<'_, E> {
    type Levels = FewLevels<E>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (row, edges, state) in span.rows_with(states) {
            let walk = self.walk;
            self.extreme.prefetch_after(row);
            self.grad.prefetch_after(row);
            let (zero, one) = (Lanes::splat(simd, T::zero()), Lanes::splat(simd, T::one()));
            for (head, state) in state.chunks_exact_mut(walk.channels).enumerate() {
                let (x, extreme) = (walk.head(self.x, head), walk.head(self.extreme, head));
                for_tiles!(simd, T, walk.channels, [8, 4, 2, 1], |tile| {
                    let extreme = tile.load(extreme.values, row * extreme.stride);
                    let mut counts = tile.splat(T::zero());
                    walk.for_each_edge(
                        edges.clone(),
                        #[inline(always)]
                        |edge| {
                            tile.prefetch(x.values, edge.upcoming * x.stride);
                            let weight = Lanes::splat(simd, walk.weight(edge, head));
                            let values = tile.load(x.values, edge.column * x.stride);
                            for (k, count) in counts.iter_mut().enumerate() {
                                *count = *count + (values[k] * weight).if_equal(extreme[k], one, zero);
                            }
                        },
                    );
                    tile.store(counts, state);
                });
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        for (row, state) in rows.zip(states.chunks_exact_mut(self.walk.width())) {
            update_from(
                simd,
                state,
                [self.grad.onwards(row)],
                [],
                #[inline(always)]
                |count, [grad], []| grad / count.max(count.constant(1.0)),
            );
        }
    }
}

struct Winnings<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    extreme: Matrix<'a, E>,
    shares: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Winnings<'_, E> {
    type Levels = FewLevels<E>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (row, edges, state) in span.rows_with(states) {
            let walk = self.walk;
            self.x.prefetch_after(row);
            for (head, state) in state.chunks_exact_mut(walk.channels).enumerate() {
                let x = walk.head(self.x, head);
                let (extreme, shares) = (walk.head(self.extreme, head), walk.head(self.shares, head));
                for_tiles!(simd, T, walk.channels, [8, 4, 2, 1], |tile| {
                    let own = tile.load(x.values, row * x.stride);
                    let mut sums = tile.splat(T::zero());
                    walk.for_each_edge(
                        edges.clone(),
                        #[inline(always)]
                        |edge| {
                            tile.prefetch(extreme.values, edge.upcoming * extreme.stride);
                            tile.prefetch(shares.values, edge.upcoming * shares.stride);
                            let weight = Lanes::splat(simd, walk.weight(edge, head));
                            let extreme = tile.load(extreme.values, edge.column * extreme.stride);
                            let shares = tile.load(shares.values, edge.column * shares.stride);
                            for (k, sum) in sums.iter_mut().enumerate() {
                                *sum = (own[k] * weight).if_equal(extreme[k], shares[k].mul_add(weight, *sum), *sum);
                            }
                        },
                    );
                    tile.store(sums, state);
                });
            }
        }
    }
}
