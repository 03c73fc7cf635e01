//! The online softmax and the weighted sum.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{Group, Scorer};
use crate::{
    cpu::runtime::{
        batch::Batch,
        column::Column,
        lanes::{Lanes, update},
        level::FewLevels,
        real::Real,
        rows::{RowKernel, reduce_split},
        stored::Stored,
        tile::registers,
    },
    spec::{Attend, Score},
    storage::Output,
};

pub(in crate::cpu) fn forward<T: Real, E: Stored<Real = T>>(
    mut kernel: Attend<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let scorer = Scorer::<E>::of(&mut kernel.attention);
    reduce_split::<E>(scorer.by_target.csr, outputs, &Forward(scorer))
}

/// The state is the weighted sum, then for each head the greatest score, then the sum of weights.
struct Forward<'a, E: Stored>(Scorer<'a, E>);

impl<T: Real, E: Stored<Real = T>> Forward<'_, E> {
    #[inline(always)]
    fn parts<'s>(&self, state: &'s mut [T]) -> [&'s mut [T]; 3] {
        let (sums, statistics) = state.split_at_mut(self.0.values.matrix.width);
        let (greatest, totals) = statistics.split_at_mut(self.0.heads);
        [sums, greatest, totals]
    }
}

#[inline(always)]
fn scale<S: Simd, T: Real>(simd: S, values: &mut [T], factor: T) {
    let factor = Lanes::splat(simd, factor);
    update(
        simd,
        values,
        [],
        #[inline(always)]
        |value, []| value * factor,
    );
}

/// Makes room in a head's state for a score, and gives what to subtract from scores now.
#[inline(always)]
fn raise<S: Simd, T: Real>(simd: S, score: T, sum: &mut [T], greatest: &mut T, total: &mut T) -> T {
    if *total == T::zero() {
        *greatest = score;
    } else if score > *greatest {
        let factor = (*greatest - score).exp();
        scale(simd, sum, factor);
        (*greatest, *total) = (score, *total * factor);
    }
    *greatest
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Forward<'_, E> {
    type Levels = FewLevels<E>;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let (scorer, [sums, greatest, totals]) = (&self.0, self.parts(state));
        let side = scorer.by_target;
        scorer.prefetch_after(row, [&scorer.queries], [&scorer.keys, &scorer.values]);
        for tile in registers::<S, T>(simd, scorer.heads) {
            let ([zero], [masked]) = (tile.splat(T::zero()), tile.splat(T::neg_infinity()));
            let (mut best, mut shift, mut total) = (masked, zero, zero);
            Batch::for_each(
                side.csr,
                row,
                edges.clone(),
                scorer.loops,
                #[inline(always)]
                |batch| {
                    let (group, mut space) = (Group { tile, batch }, Column::new());
                    let (mut key_starts, mut value_starts) = (Column::new(), Column::new());
                    let keys = scorer.keys.locate(batch.columns, &mut key_starts);
                    let values = scorer.values.locate(batch.columns, &mut value_starts);
                    let weights = scorer.scores(group, (scorer.queries.padded(row), keys), &mut space);
                    let before = best;
                    for &score in weights.iter() {
                        best = score.if_greater(best, score, best);
                    }
                    // While every score is masked, any finite shift will do.
                    shift = best.if_equal(masked, zero, best);
                    if batch.edges.start > edges.start {
                        let factors = (before - shift).exp();
                        total = total * factors;
                        let heads = sums[tile.start * scorer.channels..].chunks_mut(scorer.channels);
                        for (sum, &factor) in heads.zip(&factors.as_slice()[..tile.len]) {
                            scale(simd, sum, factor);
                        }
                    }
                    for weight in weights.iter_mut() {
                        *weight = (*weight - shift).exp();
                        total = total + *weight;
                    }
                    scorer.drop_out(side, group, weights);
                    let is_new = !matches!(scorer.score, Score::Gatv2(_));
                    group.for_each_head(
                        scorer.channels,
                        #[inline(always)]
                        |head| {
                            head.add_weighted((values, is_new), weights, sums);
                        },
                    );
                },
            );
            for lane in 0..tile.len {
                greatest[tile.start + lane] = shift.as_slice()[lane];
                totals[tile.start + lane] = total.as_slice()[lane];
            }
        }
    }

    #[inline(always)]
    fn merge<S: Simd>(&self, simd: S, state: &mut [T], piece: &[T]) {
        let Scorer { heads, channels, .. } = self.0;
        let ([sums, greatest, totals], statistics) = (self.parts(state), &piece[heads * channels..]);
        for (head, sum) in sums.chunks_exact_mut(channels).enumerate() {
            let (score, total) = (statistics[head], statistics[heads + head]);
            if total != T::zero() {
                let factor = (score - raise(simd, score, sum, &mut greatest[head], &mut totals[head])).exp();
                totals[head] = totals[head] + total * factor;
                let factor = Lanes::splat(simd, factor);
                update(
                    simd,
                    sum,
                    [&piece[head * channels..]],
                    #[inline(always)]
                    |sum, [piece]| piece.mul_add(factor, sum),
                );
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, _: usize, state: &mut [T]) {
        let [sums, _, totals] = self.parts(state);
        for (sum, total) in sums.chunks_exact_mut(self.0.channels).zip(totals) {
            if *total != T::zero() {
                *total = total.recip();
                scale(simd, sum, *total);
            }
        }
    }
}
