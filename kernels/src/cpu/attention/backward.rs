//! The gradients at either end of the edges, from scores that are computed again.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{Group, Scorer, Side, additive_scores};
use crate::{
    cpu::{
        dense,
        edge_dot::dot,
        runtime::{
            batch::Batch,
            blocks::{BlockKernel, Blocks},
            column::Column,
            lanes::Lanes,
            level::FewLevels,
            matrix::{Matrix, csr, words},
            real::Real,
            rows::{RowKernel, reduce_split, reduce_tallying},
            stored::Stored,
            table::{Rows, SLACK, Table},
            tile::registers,
        },
    },
    spec::{AttendBackward, Gram, Score},
    storage::Output,
};

pub(in crate::cpu) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: AttendBackward<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let scorer = Scorer::<E>::of(&mut kernel.attention);
    let grad = Table::new(Matrix::<E>::of(&mut kernel.grad));
    let (targets, heads) = (grad.matrix.rows, scorer.heads);
    let queries = matches!(scorer.score, Score::Additive(_)).then_some(scorer.queries.matrix);
    let width = heads * (3 + usize::from(queries.is_some()));
    let summaries = Blocks::even(targets, grad.matrix.width).build(
        width,
        &Summaries {
            queries,
            grad: grad.matrix,
            output: Matrix::of(&mut kernel.output),
            statistics: Matrix::of(&mut kernel.statistics),
        },
    );
    drop((kernel.output, kernel.statistics));
    let mut backward = Backward {
        scorer: &scorer,
        side: scorer.by_target,
        is_by_source: false,
        grad: &grad,
        summaries: &Table::new(Matrix::packed(&summaries, [targets, width])),
    };
    let by_source = kernel
        .by_source
        .as_ref()
        .map(|adjacency| Side { csr: csr(adjacency), order: kernel.source_order.as_ref().map(words) });
    let mut found = match (scorer.score, by_source) {
        // A query's gradient is one number a head, so the walk by source can tally it on the side.
        (Score::Additive(_), Some(side)) => {
            (backward.side, backward.is_by_source) = (side, true);
            let size = (targets * heads + SLACK, 2 * scorer.channels);
            let (mut found, tally) = reduce_tallying::<E>(side.csr, &outputs[1..], size, &backward);
            found.insert(0, dense::add_up::<E>(&tally[..targets * heads], outputs[0]));
            return found;
        }
        (Score::Gatv2(_), _) => {
            let mut found = reduce_split::<E>(backward.side.csr, &[outputs[0]; 2], &backward);
            let parts = Gram::column_sums(found.remove(1));
            found.extend(dense::gram::<T, E>(parts, &outputs[1..2]));
            found
        }
        _ => reduce_split::<E>(backward.side.csr, &outputs[..1], &backward),
    };
    if let Some(side) = by_source {
        (backward.side, backward.is_by_source) = (side, true);
        found.extend(reduce_split::<E>(side.csr, &outputs[found.len()..], &backward));
    }
    found
}

/// A target's statistics, and then the mean under its weights of their gradients. An additive
/// score's query follows, so that an edge finds all it needs of its target in one place.
struct Summaries<'a, E: Stored> {
    queries: Option<Matrix<'a, E>>,
    grad: Matrix<'a, E>,
    output: Matrix<'a, E>,
    statistics: Matrix<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Summaries<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let heads = self.statistics.width / 2;
        let channels = self.grad.width / heads;
        let width = out.len() / rows.len();
        for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
            let (statistics, rest) = out.split_at_mut(2 * heads);
            let (means, query) = rest.split_at_mut(heads);
            if let Some(queries) = self.queries {
                E::widen_all(queries.row(row), query);
            }
            statistics.copy_from_slice(self.statistics.row(row));
            let (grad, output) = (self.grad.row(row), self.output.row(row));
            for (head, mean) in means.iter_mut().enumerate() {
                let own = head * channels..(head + 1) * channels;
                *mean = dot(simd, &grad[own.clone()], &output[own]);
            }
        }
    }
}

/// By target, the state is the gradient of the query, and for GATv2 the row's part of the
/// vector's. By source, it is that of the value, and then that of the key unless they are one.
struct Backward<'a, E: Stored> {
    scorer: &'a Scorer<'a, E>,
    side: Side<'a>,
    is_by_source: bool,
    grad: &'a Table<'a, E>,
    summaries: &'a Table<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> Backward<'_, E> {
    /// At the rows and at the columns, the table that is scored and the one that is weighted.
    #[inline(always)]
    fn tables(&self) -> ([&Table<'_, E>; 2], [&Table<'_, E>; 2]) {
        let scorer = self.scorer;
        let (sources, targets) = ([&scorer.keys, &scorer.values], [&scorer.queries, self.grad]);
        if self.is_by_source { (sources, targets) } else { (targets, sources) }
    }

    /// Turns the scores into their weights. Gives the mean gradient at each edge's target, and the
    /// weights times the derivative of the score's last step.
    #[inline(always)]
    fn weigh<'s, S: Simd>(
        &self,
        Group { tile, batch }: Group<S>,
        summaries: Rows<T>,
        scores: &mut [Lanes<S, T>],
        space: &'s mut Column<[Lanes<S, T>; 2]>,
    ) -> &'s [[Lanes<S, T>; 2]] {
        let (heads, len, [zero]) = (self.scorer.heads, batch.len(), tile.splat(T::zero()));
        let [positive, negative] = match self.scorer.score {
            Score::Additive(slope) => [1.0, slope],
            Score::Gatv2(_) => [1.0; 2],
            Score::Dot(scale) => [scale; 2],
        };
        let (positive, negative) = (zero.constant(positive), zero.constant(negative));
        let (shifts, shares, means) = (
            summaries.tiles(tile, 0).first(len),
            summaries.tiles(tile, heads).first(len),
            summaries.tiles(tile, 2 * heads).first(len),
        );
        let (scores, upcoming) = (&mut scores[..len], &batch.upcoming[..len]);
        space.refill(
            len,
            #[inline(always)]
            |edge| {
                if self.is_by_source {
                    shifts.prefetch(upcoming[edge]);
                    means.prefetch(upcoming[edge]);
                }
                let score = scores[edge];
                let weight = (score - shifts.load(edge)[0]).exp() * shares.load(edge)[0];
                scores[edge] = weight;
                [means.load(edge)[0], weight * score.if_greater(zero, positive, negative)]
            },
        )
    }

    /// Adds to the gradient of the row's query or key and, by target, to that of the vector.
    #[inline(always)]
    fn add_score_gradients<S: Simd>(
        &self,
        group: Group<S>,
        (own, others): (&[E], Rows<E>),
        slopes: &[Lanes<S, T>],
        state: &mut [T],
    ) {
        let (scorer, [zero]) = (self.scorer, group.tile.splat(T::zero()));
        let keys = state.len() - scorer.keys.matrix.width;
        match scorer.score {
            Score::Additive(_) => {
                let mut total = zero;
                for &slope in slopes {
                    total = total + slope;
                }
                let sums = &mut state[keys + group.tile.start..][..group.tile.len];
                for (sum, &total) in sums.iter_mut().zip(total.as_slice()) {
                    *sum = *sum + total;
                }
            }
            Score::Dot(_) => {
                group.for_each_head(
                    scorer.key_channels,
                    #[inline(always)]
                    |head| {
                        head.add_weighted((others, false), slopes, &mut state[keys..]);
                    },
                );
            }
            Score::Gatv2(slope) if self.is_by_source => {
                let slope = zero.constant(slope);
                group.for_each_head(
                    scorer.channels,
                    #[inline(always)]
                    |head| {
                        head.sweep(
                            ([own, scorer.vector()], others, false),
                            Some(slopes),
                            [&mut *state],
                            None,
                            #[inline(always)]
                            |at| {
                                let sum = at.own[0] + at.other;
                                let inner = sum.if_greater(zero, at.factor, at.factor * slope);
                                at.sums[0] = inner.mul_add(at.own[1], at.sums[0]);
                                [zero; 2]
                            },
                        );
                    },
                );
            }
            Score::Gatv2(slope) => {
                let (slope, (of_query, of_vector)) = (zero.constant(slope), state.split_at_mut(keys));
                group.for_each_head(
                    scorer.channels,
                    #[inline(always)]
                    |head| {
                        head.sweep(
                            ([own, scorer.vector()], others, false),
                            Some(slopes),
                            [&mut *of_query, &mut *of_vector],
                            None,
                            #[inline(always)]
                            |at| {
                                let sum = at.own[0] + at.other;
                                let inner = sum.if_greater(zero, at.factor, at.factor * slope);
                                at.sums[0] = inner.mul_add(at.own[1], at.sums[0]);
                                at.sums[1] = inner.mul_add(sum, at.sums[1]);
                                [zero; 2]
                            },
                        );
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn add_batch<S: Simd>(&self, simd: S, batch: &Batch, state: &mut [T], tally: &mut [T]) {
        let scorer = self.scorer;
        let ([scored, carried], [scoring, carrying]) = self.tables();
        let (mut scoring_starts, mut carrying_starts) = (Column::new(), Column::new());
        let ends = (scored.padded(batch.row), scoring.locate(batch.columns, &mut scoring_starts));
        let (carried, carrying) = (carried.padded(batch.row), carrying.locate(batch.columns, &mut carrying_starts));
        let mut summary_starts = Column::new();
        let summaries = match self.is_by_source {
            true => self.summaries.locate(batch.columns, &mut summary_starts),
            false => self.summaries.repeat(batch.row, batch.len(), &mut summary_starts),
        };
        let (mut weights, mut terms, mut slopes) = (Column::new(), Column::new(), Column::new());
        for tile in registers::<S, T>(simd, scorer.heads) {
            let group = Group { tile, batch };
            let weights = match scorer.score {
                Score::Additive(slope) if self.is_by_source => {
                    let queries = summaries.tiles(tile, 3 * scorer.heads);
                    additive_scores(group, (ends.0, queries), slope, &mut weights)
                }
                _ => scorer.scores(group, ends, &mut weights),
            };
            let (terms, slopes) = (self.weigh(group, summaries, weights, &mut terms), group.zeros(&mut slopes));
            if self.is_by_source {
                scorer.drop_out(self.side, group, weights);
                group.for_each_head(
                    scorer.channels,
                    #[inline(always)]
                    |head| {
                        head.sweep(
                            ([carried], carrying, true),
                            Some(&*weights),
                            [&mut *state],
                            Some(&mut *slopes),
                            #[inline(always)]
                            |at| {
                                at.sums[0] = at.other.mul_add(at.factor, at.sums[0]);
                                [at.own[0], at.other]
                            },
                        );
                    },
                );
            } else {
                let is_new = !matches!(scorer.score, Score::Gatv2(_));
                group.for_each_head(
                    scorer.channels,
                    #[inline(always)]
                    |head| {
                        head.add_dots(carried, (carrying, is_new), slopes);
                    },
                );
            }
            scorer.drop_out(self.side, group, slopes);
            for (slope, &[mean, factor]) in slopes.iter_mut().zip(terms) {
                *slope = (*slope - mean) * factor;
            }
            self.add_score_gradients(group, ends, slopes, state);
            if !tally.is_empty() {
                let (inside, [zero]) = (tile.inside::<T>(), tile.splat(T::zero()));
                let ends = batch.columns.iter().zip(batch.upcoming);
                for (&slope, (&target, &upcoming)) in slopes.iter().zip(ends) {
                    tile.prefetch_lines(tally, upcoming as usize * scorer.heads);
                    let at = target as usize * scorer.heads + tile.start;
                    let sums = &mut tally[at..at + Lanes::<S, T>::COUNT];
                    (Lanes::load_whole(simd, sums) + inside.if_greater(zero, slope, zero)).store_whole(sums);
                }
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Backward<'_, E> {
    type Levels = FewLevels<E>;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        self.fold_tallying(simd, row, edges, state, &mut []);
    }

    #[inline(always)]
    fn fold_tallying<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T], tally: &mut [T]) {
        let (own, others) = self.tables();
        self.scorer.prefetch_after(row, own, others);
        self.summaries.matrix.prefetch_after(row);
        Batch::for_each(
            self.side.csr,
            row,
            edges,
            self.scorer.loops,
            #[inline(always)]
            |batch| self.add_batch(simd, batch, state, tally),
        );
    }
}
