//! The softmax and the weighted sum. The pieces of a hub merge as in an online softmax.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{Scorer, exponentiate};
use crate::{
    cpu::{
        runtime::{
            column::Column,
            heads::{PerHead, groups},
            lanes::{Lanes, update},
            level::FewLevels,
            real::Real,
            rows::{RowKernel, reduce_split},
            span::{SelfLoops, Span},
            stored::Stored,
        },
        spmm::Spmm,
    },
    spec::Attend,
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

    fn self_loops(&self) -> SelfLoops {
        self.0.loops
    }

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        let (scorer, width, mut space) = (&self.0, states.len() / span.num_rows(), Column::new());
        let [zero, masked] = [T::zero(), T::neg_infinity()].map(PerHead::splat);
        for heads in groups(scorer.heads) {
            let weights = scorer.scores(simd, (span, heads.clone()), [&scorer.queries, &scorer.keys], &mut space);
            for ((_, edges), state) in span.rows().zip(states.chunks_exact_mut(width)) {
                let scores = &mut weights[edges];
                let greatest = scores.iter().fold(masked, |greatest, &score| score.greater(greatest));
                // If every score is masked, any finite shift will do.
                let shift = greatest.if_greater(masked, greatest, zero);
                scores.iter_mut().for_each(|score| *score = *score - shift);
                shift.store(&mut self.parts(state)[1][heads.clone()]);
            }
            exponentiate(simd, weights);
            for ((_, edges), state) in span.rows().zip(states.chunks_exact_mut(width)) {
                let total = PerHead::total(&weights[edges]);
                total.store(&mut self.parts(state)[2][heads.clone()]);
            }
            scorer.drop_out(scorer.by_target, (span, heads.start), weights);
            let (channels, out) = (scorer.channels, (&mut states[heads.start * scorer.channels..], width));
            let weights = bytemuck::cast_slice(weights);
            // GATv2's values are its keys, which the scores have just gathered.
            let is_second_pass = scorer.vector.is_some();
            Spmm {
                span,
                heads,
                channels,
                weights,
                x: &scorer.values,
                is_second_pass,
                skips_loops: false,
                row_scales: None,
                out,
            }
            .run(simd);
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
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        for state in states.chunks_exact_mut(states.len() / rows.len()) {
            let [sums, _, totals] = self.parts(state);
            for (sum, total) in sums.chunks_exact_mut(self.0.channels).zip(totals) {
                if *total != T::zero() {
                    *total = total.recip();
                    scale(simd, sum, *total);
                }
            }
        }
    }
}
