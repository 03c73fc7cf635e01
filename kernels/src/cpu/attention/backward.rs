//! The gradients at either end of the edges, from scores that are computed again.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::Scorer;
use crate::{
    cpu::{
        batch::{BATCH, Batch, Column},
        edge_dot::dot,
        lanes::{Lanes, update},
        matrix::Matrix,
        real::Real,
        rows::{RowKernel, reduce_split},
        stored::Stored,
        tile::prefetch,
    },
    spec::{AttendBackward, Score},
    storage::Output,
};

pub(in crate::cpu) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: AttendBackward<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let backward = Backward {
        scorer: Scorer::<E>::of(&mut kernel.attention, kernel.output.is_none()),
        grad: Matrix::of(&mut kernel.grad),
        statistics: Matrix::of(&mut kernel.statistics),
        output: kernel.output.as_mut().map(Matrix::of),
    };
    reduce_split::<E>(backward.scorer.csr, outputs, &backward)
}

/// The state is the kernel's outputs, side by side.
struct Backward<'a, E: Stored> {
    scorer: Scorer<'a, E>,
    grad: Matrix<'a, E>,
    statistics: Matrix<'a, E::Real>,
    output: Option<Matrix<'a, E>>,
}

impl<T: Real, E: Stored<Real = T>> Backward<'_, E> {
    /// The weights of a batch after dropout, and the gradients of its scores. For an additive
    /// score, those are taken on through its leaky ReLU.
    #[inline(always)]
    fn weights_and_slopes<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        head: usize,
        [shifts, shares, means]: &[Column<T>; 3],
    ) -> [Column<T>; 2] {
        let scorer = &self.scorer;
        let (own, others) = if self.output.is_some() {
            (self.grad, scorer.values)
        } else {
            (scorer.values, self.grad)
        };
        let scores = scorer.scores(simd, batch, head);
        let (own, mut slopes) = (
            own.head(head, scorer.channels).onwards(batch.row),
            [T::zero(); BATCH],
        );
        batch.dots(
            simd,
            [own],
            others.head(head, scorer.channels),
            &mut slopes,
            #[inline(always)]
            |[own], other| [own, other],
        );
        scorer.drop_out(batch, head, &mut slopes);
        let [positive, negative] = match scorer.score {
            Score::Additive(slope) => [1.0, slope],
            Score::Gatv2(_) => [1.0; 2],
            Score::Dot(scale) => [scale; 2],
        };
        let mut weights = scores;
        update(
            simd,
            batch.lanes_of::<S, T>(&mut weights),
            [shifts, shares],
            #[inline(always)]
            |score, [shift, share]| (score - shift).exp() * share,
        );
        update(
            simd,
            batch.lanes_of::<S, T>(&mut slopes),
            [&weights, means, &scores],
            #[inline(always)]
            |slope, [weight, mean, score]| {
                let inner = score.if_greater(
                    score.constant(0.0),
                    score.constant(positive),
                    score.constant(negative),
                );
                weight * (slope - mean) * inner
            },
        );
        scorer.drop_out(batch, head, &mut weights);
        [weights, slopes]
    }

    /// Adds to the gradient of the row's query or key and, if it is given, to that of the vector.
    #[inline(always)]
    fn add_score_gradients<S: Simd>(
        &self,
        simd: S,
        batch: &Batch,
        head: usize,
        slopes: &Column<T>,
        sum: &mut [T],
        of_vector: Option<&mut [T]>,
    ) {
        let scorer = &self.scorer;
        let others = scorer.at_columns.head(head, scorer.key_channels);
        let slope = match scorer.score {
            Score::Additive(_) => {
                return sum[0] = slopes[..batch.len]
                    .iter()
                    .fold(sum[0], |sum, &slope| sum + slope);
            }
            Score::Dot(_) => return batch.add_weighted(simd, others, slopes, sum),
            Score::Gatv2(slope) => Lanes::splat(simd, T::of(slope)),
        };
        let own = [
            scorer
                .at_rows
                .head(head, scorer.channels)
                .onwards(batch.row),
            &scorer.vector[head * scorer.channels..],
        ];
        let zero = slope.constant(0.0);
        match of_vector {
            Some(of_vector) => batch.accumulate(
                simd,
                own,
                others,
                slopes,
                [sum, of_vector],
                #[inline(always)]
                |[own, vector], other, factor, [sum, of_vector]| {
                    let inner = (own + other).if_greater(zero, factor, factor * slope);
                    [
                        inner.mul_add(vector, sum),
                        inner.mul_add(own + other, of_vector),
                    ]
                },
            ),
            None => batch.accumulate(
                simd,
                own,
                others,
                slopes,
                [sum],
                #[inline(always)]
                |[own, vector], other, factor, [sum]| {
                    [(own + other)
                        .if_greater(zero, factor, factor * slope)
                        .mul_add(vector, sum)]
                },
            ),
        }
    }

    /// Writes a target's statistics, and then the mean under its weights of their gradients.
    #[inline(always)]
    fn summarise<S: Simd>(&self, simd: S, row: usize, output: Matrix<E>, state: &mut [T]) {
        let Scorer {
            heads,
            channels,
            at_rows,
            ..
        } = self.scorer;
        let (statistics, means) = state[at_rows.width..][..3 * heads].split_at_mut(2 * heads);
        statistics.copy_from_slice(self.statistics.row(row));
        for (head, mean) in means.iter_mut().enumerate() {
            *mean = dot(
                simd,
                self.grad.head(head, channels).row(row),
                output.head(head, channels).row(row),
            );
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Backward<'_, E> {
    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let Scorer {
            csr,
            heads,
            channels,
            key_channels,
            loops,
            ..
        } = self.scorer;
        if let Some(output) = self.output {
            self.summarise(simd, row, output, state);
        }
        let mut summary = [[T::zero(); BATCH]; 3];
        Batch::for_each(
            csr,
            row,
            edges,
            loops,
            #[inline(always)]
            |batch| {
                for head in 0..heads {
                    if self.output.is_some() {
                        for (kind, column) in summary.iter_mut().enumerate() {
                            column.fill(state[heads * (key_channels + kind) + head]);
                        }
                    } else {
                        let Matrix { values, stride, .. } = self.statistics;
                        for (edge, (column, upcoming)) in batch.edges().enumerate() {
                            prefetch(values, upcoming * stride + 3 * head, 1);
                            let own = &values[column * stride + head..][..2 * heads + 1];
                            for (kind, column) in summary.iter_mut().enumerate() {
                                column[edge] = own[kind * heads];
                            }
                        }
                    }
                    let [weights, slopes] = self.weights_and_slopes(simd, batch, head, &summary);
                    let (of_values, of_keys) = (
                        head * channels..(head + 1) * channels,
                        head * key_channels..(head + 1) * key_channels,
                    );
                    let (sum, of_vector) = if self.output.is_some() {
                        let (queries, vector) = state.split_at_mut(heads * (key_channels + 3));
                        (&mut queries[of_keys], vector.get_mut(of_values))
                    } else {
                        batch.add_weighted(
                            simd,
                            self.grad.head(head, channels),
                            &weights,
                            &mut state[of_values],
                        );
                        // Where the keys are the values, these are the same columns.
                        let keys = state.len() - heads * key_channels;
                        (&mut state[keys..][of_keys], None)
                    };
                    self.add_score_gradients(simd, batch, head, &slopes, sum, of_vector);
                }
            },
        );
    }

    /// Merging a hub's pieces has added up their copies of the summary.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, row: usize, state: &mut [T]) {
        if let Some(output) = self.output
            && !self.scorer.csr.pieces_of(row).is_empty()
        {
            self.summarise(simd, row, output, state);
        }
    }
}
