//! The online softmax and the weighted sum.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::Scorer;
use crate::{
    cpu::{
        batch::Batch,
        lanes::{Lanes, update},
        real::Real,
        rows::{RowKernel, reduce_split},
        stored::Stored,
    },
    spec::Attend,
    storage::Output,
};

pub(in crate::cpu) fn forward<T: Real, E: Stored<Real = T>>(
    mut kernel: Attend<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let scorer = Scorer::<E>::of(&mut kernel.attention, false);
    reduce_split::<E>(scorer.csr, outputs, &Forward(scorer))
}

/// The state is the weighted sum, then for each head the greatest score, then the sum of weights.
struct Forward<'a, E: Stored>(Scorer<'a, E>);

impl<T: Real, E: Stored<Real = T>> Forward<'_, E> {
    #[inline(always)]
    fn parts<'s>(&self, state: &'s mut [T]) -> [&'s mut [T]; 3] {
        let (sums, statistics) = state.split_at_mut(self.0.values.width);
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
        // While every score is masked, any finite shift will do.
        *greatest = if score == T::neg_infinity() {
            T::zero()
        } else {
            score
        };
    } else if score > *greatest {
        let factor = (*greatest - score).exp();
        scale(simd, sum, factor);
        (*greatest, *total) = (score, *total * factor);
    }
    *greatest
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Forward<'_, E> {
    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let (scorer, [sums, greatest, totals]) = (&self.0, self.parts(state));
        Batch::for_each(
            scorer.csr,
            row,
            edges,
            scorer.loops,
            #[inline(always)]
            |batch| {
                for (head, sum) in sums.chunks_exact_mut(scorer.channels).enumerate() {
                    let mut weights = scorer.scores(simd, batch, head);
                    let mut best = T::neg_infinity();
                    for &score in &weights[..batch.len] {
                        best = if score > best { score } else { best };
                    }
                    let shift = Lanes::splat(
                        simd,
                        raise(simd, best, sum, &mut greatest[head], &mut totals[head]),
                    );
                    let mut total = shift.constant(0.0);
                    for lanes in batch
                        .lanes_of::<S, T>(&mut weights)
                        .chunks_exact_mut(Lanes::<S, T>::COUNT)
                    {
                        let power = (Lanes::load(simd, lanes) - shift).exp();
                        total = total + power;
                        power.store(lanes);
                    }
                    totals[head] = totals[head] + total.sum();
                    scorer.drop_out(batch, head, &mut weights);
                    batch.add_weighted(
                        simd,
                        scorer.values.head(head, scorer.channels),
                        &weights,
                        sum,
                    );
                }
            },
        );
    }

    #[inline(always)]
    fn merge<S: Simd>(&self, simd: S, state: &mut [T], piece: &[T]) {
        let Scorer {
            heads, channels, ..
        } = self.0;
        let ([sums, greatest, totals], statistics) =
            (self.parts(state), &piece[heads * channels..]);
        for (head, sum) in sums.chunks_exact_mut(channels).enumerate() {
            let (score, total) = (statistics[head], statistics[heads + head]);
            if total != T::zero() {
                let factor =
                    (score - raise(simd, score, sum, &mut greatest[head], &mut totals[head])).exp();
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
