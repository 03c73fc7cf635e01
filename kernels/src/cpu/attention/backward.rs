//! The gradients at either end of the edges, from scores that are computed again.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{Scorer, Side, exponentiate, gatv2::ScoreGradients, values::ValueGradients};
use crate::{
    cpu::{
        dense,
        edge_dot::dot,
        runtime::{
            blocks::{BlockKernel, Blocks},
            column::Column,
            heads::{GROUP, PerHead, groups},
            lanes::{Lanes, update},
            level::FewLevels,
            matrix::{Matrix, csr, words},
            real::Real,
            rows::{RowKernel, reduce_split, reduce_tallying},
            span::{LOOKAHEAD, SelfLoops, Span},
            stored::Stored,
            table::Table,
            tile::prefetch,
            unroll::each,
        },
        sddmm::Sddmm,
        spmm::Spmm,
    },
    spec::{AttendBackward, Score},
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
            let size = (targets * heads + GROUP, 2 * scorer.channels);
            let (mut found, tally) = reduce_tallying::<E>(side.csr, &outputs[1..], size, &backward);
            found.insert(0, dense::add_up::<E>(&tally[..targets * heads], outputs[0]));
            return found;
        }
        // Each of the two walks tallies its end's share of the vector's gradient.
        (Score::Gatv2(_), side) => {
            let (size, side) = ((grad.matrix.width, 16), side.expect("the kernel was checked"));
            let (mut found, of_targets) = reduce_tallying::<E>(backward.side.csr, &outputs[..1], size, &backward);
            (backward.side, backward.is_by_source) = (side, true);
            let (of_values, of_sources) = reduce_tallying::<E>(side.csr, &outputs[2..], size, &backward);
            found.push(dense::add_up::<E>(&[of_targets, of_sources].concat(), outputs[1]));
            found.extend(of_values);
            return found;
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
    output: Matrix<'a, E::Real>,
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

/// By target, the state is the gradient of the query. By source, it is the gradient of the value, and then that of the
/// key unless they are one. The tally is the gradient of GATv2's vector, or by source that of additive queries.
struct Backward<'a, E: Stored> {
    scorer: &'a Scorer<'a, E>,
    side: Side<'a>,
    is_by_source: bool,
    grad: &'a Table<'a, E>,
    summaries: &'a Table<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> Backward<'_, E> {
    /// The keys and the queries, with those of the rows first.
    #[inline(always)]
    fn scored_tables(&self) -> [&Table<'_, E>; 2] {
        let Scorer { keys, queries, .. } = self.scorer;
        if self.is_by_source { [keys, queries] } else { [queries, keys] }
    }

    /// For each edge and each head of a group: its weight before dropout, its target's mean, and the derivative of its
    /// score.
    ///
    /// The derivative is with respect to `query + key` for an additive score, and to `query . key` for a dot product.
    #[inline(always)]
    fn weigh<'s, S: Simd>(
        &self,
        simd: S,
        (span, heads): (Span, Range<usize>),
        [score_space, mean_space, slope_space]: &'s mut [Column<PerHead<T>>; 3],
    ) -> [&'s mut [PerHead<T>]; 3] {
        let (scorer, len, zero) = (self.scorer, span.num_edges(), PerHead::splat(T::zero()));
        let [scored, scoring] = self.scored_tables();
        let is_additive = matches!(scorer.score, Score::Additive(_));
        let scores_from_summary = is_additive && self.is_by_source;
        let weights = match scores_from_summary {
            true => score_space.arbitrary(len),
            false => &mut scorer.scores(simd, (span, heads.clone()), [scored, scoring], score_space)[..len],
        };
        let slopes = match scorer.score {
            Score::Additive(slope) => [1.0, slope],
            Score::Gatv2(_) => [1.0; 2],
            Score::Dot(scale) => [scale; 2],
        };
        let [positive, negative] = slopes.map(|slope| PerHead::splat(T::of(slope)));
        let (summaries, keys) = (self.summaries.columns_from(heads.start), scored.columns_from(heads.start));
        let (columns, upcoming, step) = (span.columns(), &span.upcoming(LOOKAHEAD)[..len], scorer.heads);
        let last = self.summaries.matrix.width - step;
        let mut share_space = Column::new();
        let (shares, means, slopes) =
            (share_space.arbitrary(len), mean_space.arbitrary(len), slope_space.arbitrary(len));
        for (row, edges) in span.rows() {
            assert!(edges.end <= len);
            if !self.is_by_source {
                let [shift, share, mean] =
                    each!([zero; 3], |part| PerHead::load(simd, &summaries.row(row)[part * step..]));
                for edge in edges {
                    slopes[edge] = weights[edge].if_greater(zero, positive, negative);
                    (weights[edge], shares[edge], means[edge]) = (weights[edge] - shift, share, mean);
                }
                continue;
            }
            let key = if scores_from_summary { keys.per_head(simd, row) } else { zero };
            for edge in edges {
                summaries.prefetch_ends(upcoming[edge] as usize, last);
                let summary = summaries.row(columns[edge] as usize);
                let [shift, share, mean, query] =
                    each!([zero; 4], |part| PerHead::load(simd, &summary[last.min(part * step)..]));
                let input = if scores_from_summary { query + key } else { weights[edge] };
                let slope = input.if_greater(zero, positive, negative);
                let score = if scores_from_summary { input * slope } else { input };
                (weights[edge], shares[edge], means[edge], slopes[edge]) = (score - shift, share, mean, slope);
            }
        }
        exponentiate(simd, weights);
        update_edges(
            simd,
            weights,
            [shares],
            #[inline(always)]
            |weight, [share]| weight * share,
        );
        [weights, means, slopes]
    }

    /// The gradients of the scores of a group of heads. By source, it also writes the gradient of the values.
    #[inline(always)]
    fn score_gradients<'s, S: Simd>(
        &self,
        simd: S,
        (span, heads): (Span, Range<usize>),
        states: &mut [T],
        space: &'s mut Column<PerHead<T>>,
    ) -> &'s [PerHead<T>] {
        let (mut spaces, mut kept_space) = ([Column::new(), Column::new(), Column::new()], Column::new());
        let [weights, means, slopes] = self.weigh(simd, (span, heads.clone()), &mut spaces);
        let kept: &[PerHead<T>] = if self.scorer.mask.is_some() {
            let kept = kept_space.refill(weights.len(), |edge| weights[edge]);
            self.scorer.drop_out(self.side, (span, heads.start), kept);
            kept
        } else {
            weights
        };
        let (channels, values, grad) = (self.scorer.channels, &self.scorer.values, self.grad);
        let grads = if self.is_by_source {
            let of_weights = space.refill(weights.len(), |_| PerHead::splat(T::zero()));
            let width = states.len() / span.num_rows();
            let of_values = (&mut states[heads.start * channels..], width);
            ValueGradients { span, heads, channels, values, grad, weights: kept, of_weights, of_values }.run(simd);
            of_weights
        } else {
            Sddmm { span, heads, channels, at_rows: grad, at_columns: values }.dots(simd, space)
        };
        update_edges(
            simd,
            grads,
            [kept, weights, means, slopes],
            #[inline(always)]
            |of_kept, [kept, weight, mean, slope]| (of_kept * kept - mean * weight) * slope,
        );
        grads
    }

    /// Adds each edge's gradient to that of its column's query.
    #[inline(always)]
    fn tally_queries(&self, (span, heads): (Span, Range<usize>), grads: &[PerHead<T>], tally: &mut [T]) {
        let (stride, zero) = (self.scorer.heads, PerHead::splat(T::zero()));
        let inside = PerHead::new(std::array::from_fn(|head| T::of(heads.len() as f64 - head as f64)));
        let tally = &mut tally[heads.start..];
        for ((&grad, &target), &upcoming) in grads.iter().zip(span.columns()).zip(span.upcoming(LOOKAHEAD)) {
            prefetch(tally, upcoming as usize * stride, 1);
            let sums = tally[target as usize * stride..].first_chunk_mut().expect("the tally has slack");
            *sums = (PerHead::new(*sums) + inside.if_greater(zero, grad, zero)).values();
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Backward<'_, E> {
    type Levels = FewLevels<E>;

    fn self_loops(&self) -> SelfLoops {
        self.scorer.loops
    }

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], tally: &mut [T]) {
        let (scorer, width) = (self.scorer, states.len() / span.num_rows());
        let ([scored, scoring], mut space) = (self.scored_tables(), Column::new());
        for heads in groups(scorer.heads) {
            let grads = self.score_gradients(simd, (span, heads.clone()), states, &mut space);
            let channels = scorer.key_channels;
            let first = width - scored.matrix.width + heads.start * channels;
            match scorer.score {
                Score::Additive(_) => {
                    for ((_, edges), state) in span.rows().zip(states.chunks_exact_mut(width)) {
                        let total = PerHead::total(&grads[edges]);
                        total.store(&mut state[first..][..heads.len()]);
                    }
                    if !tally.is_empty() {
                        self.tally_queries((span, heads), grads, tally);
                    }
                }
                Score::Dot(_) => {
                    let (weights, out) = (bytemuck::cast_slice(grads), (&mut states[first..], width));
                    Spmm {
                        span,
                        heads,
                        channels,
                        weights,
                        x: scoring,
                        is_second_pass: true,
                        skips_loops: false,
                        row_scales: None,
                        out,
                    }
                    .run(simd);
                }
                Score::Gatv2(slope) => ScoreGradients {
                    span,
                    heads,
                    channels,
                    ends: [scored, scoring],
                    vector: scorer.vector(),
                    negative_slope: T::of(slope),
                    of_scores: grads,
                    of_rows: states,
                    of_vector: tally,
                }
                .run(simd),
            }
        }
    }
}

/// [`update`] for the values of a span's edges.
#[inline(always)]
fn update_edges<S: Simd, T: Real, const N: usize>(
    simd: S,
    values: &mut [PerHead<T>],
    others: [&[PerHead<T>]; N],
    body: impl Fn(Lanes<S, T>, [Lanes<S, T>; N]) -> Lanes<S, T>,
) {
    update(simd, bytemuck::cast_slice_mut(values), each!([&[][..]; N], |at| bytemuck::cast_slice(others[at])), body);
}
