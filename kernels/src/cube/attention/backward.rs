//! The gradients at either end of the edges, from scores that are computed again.

use cubecl::prelude::*;

use super::{
    pieces::{store_turns, sum_of_pieces},
    scorer::{Kind, Scorer, load_turn},
};
use crate::cube::{
    math::{splat, zeros},
    matrix::{Matrix, Single},
    rows::Rows,
    team::{rejoin, stays, team_sum},
};

/// Also writes the summaries: the statistics, and then each head's `grad . output`. With GATv2,
/// `of_vector` gets each row's part of the vector's gradient.
#[cube(launch)]
pub(super) fn to_targets<F: Float, E: Float, O: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    grad: &Matrix<E, N>,
    statistics: &Matrix<F, Single>,
    output: &Matrix<F, N>,
    of_queries: &mut Matrix<O, M>,
    of_vector: &mut Matrix<F, M>,
    summaries: &mut Matrix<F, Single>,
    pieces: &mut Matrix<F, Single>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let has_work = rows.has_work(scorer.units());
    if !stays(has_work, comptime![scorer.turns.team]) {
        terminate!();
    }
    let (span, head) = (rows.span(scorer.units()), scorer.head());
    let mut product = splat::<F, N>(0.0f32);
    #[unroll]
    for turn in 0..comptime![scorer.turns.count()] {
        product += load_turn::<F, E, N>(grad, span.row, head, turn, scorer.turns)
            * load_turn::<F, F, N>(output, span.row, head, turn, scorer.turns);
    }
    let mean = team_sum::<F>(product.vector_sum(), comptime![scorer.turns.team]);
    let key_turns = comptime![scorer.key_turns.count()];
    let vector_column = scorer.keys.lanes * M::value();
    let mut query_sums = sum_of_pieces::<F, M>(&span, head, &*pieces, 0usize, scorer.key_turns);
    let mut vector_sums = if comptime![scorer.kind == Kind::Gatv2] {
        sum_of_pieces::<F, M>(&span, head, &*pieces, vector_column, scorer.key_turns)
    } else {
        zeros::<F, M>(key_turns)
    };
    rejoin(comptime![scorer.turns.team]);
    for first in range_stepped(span.start, scorer.end(&span), scorer.ahead) {
        #[unroll]
        for k in 0..scorer.ahead {
            let edge = scorer.edge(rows, &span, first + k, false);
            let (_weight, slope) = scorer.weight_and_slope(rows, &edge, grad, statistics, mean);
            #[unroll]
            for turn in 0..key_turns {
                let term = scorer.score_slope(&edge, turn, false) * Vector::new(slope);
                query_sums[turn] += select(edge.counts, term, splat::<F, M>(0.0f32));
                if comptime![scorer.kind == Kind::Gatv2] {
                    let term = scorer.activated(&edge, turn) * Vector::new(slope);
                    vector_sums[turn] += select(edge.counts, term, splat::<F, M>(0.0f32));
                }
            }
        }
    }
    if !has_work {
        terminate!();
    }
    let turns = comptime![scorer.key_turns];
    // Every member has all of an additive key.
    if comptime![scorer.kind != Kind::Additive] || scorer.leads() {
        store_turns::<F, O, M>(&query_sums, &span, head, of_queries, pieces, 0usize, turns);
    }
    if comptime![scorer.kind == Kind::Gatv2] {
        store_turns::<F, F, M>(&vector_sums, &span, head, of_vector, pieces, vector_column, turns);
    }
    if span.is_whole && scorer.leads() {
        let of_share = scorer.heads + head;
        summaries.store::<F>(span.row, head, statistics.load::<F>(span.row, head));
        summaries.store::<F>(span.row, of_share, statistics.load::<F>(span.row, of_share));
        summaries.store::<F>(span.row, scorer.heads + of_share, Vector::new(mean));
    }
}

/// With GATv2 the keys are the values, so both gradients go to `of_values`.
#[allow(clippy::collapsible_if, reason = "the outer condition is settled at compile time")]
#[cube(launch)]
pub(super) fn to_sources<F: Float, E: Float, O: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    grad: &Matrix<E, N>,
    summaries: &Matrix<F, Single>,
    of_values: &mut Matrix<O, N>,
    of_keys: &mut Matrix<O, M>,
    pieces: &mut Matrix<F, Single>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let has_work = rows.has_work(scorer.units());
    if !stays(has_work, comptime![scorer.turns.team]) {
        terminate!();
    }
    let (span, head) = (rows.span(scorer.units()), scorer.head());
    let turns = comptime![scorer.turns.count()];
    let key_turns = comptime![scorer.key_turns.count()];
    let key_column = scorer.values.lanes * N::value();
    let mut value_sums = sum_of_pieces::<F, N>(&span, head, &*pieces, 0usize, scorer.turns);
    let mut key_sums = if comptime![scorer.kind == Kind::Gatv2] {
        zeros::<F, M>(key_turns)
    } else {
        sum_of_pieces::<F, M>(&span, head, &*pieces, key_column, scorer.key_turns)
    };
    rejoin(comptime![scorer.turns.team]);
    for first in range_stepped(span.start, scorer.end(&span), scorer.ahead) {
        #[unroll]
        for k in 0..scorer.ahead {
            let edge = scorer.edge(rows, &span, first + k, true);
            let mean = summaries.load::<F>(edge.target, 2 * scorer.heads + head);
            let (weight, slope) = scorer.weight_and_slope(rows, &edge, grad, summaries, mean.extract(0usize));
            #[unroll]
            for turn in 0..turns {
                let term = load_turn::<F, E, N>(grad, edge.target, head, turn, scorer.turns) * Vector::new(weight);
                value_sums[turn] += select(edge.counts, term, splat::<F, N>(0.0f32));
            }
            #[unroll]
            for turn in 0..key_turns {
                let term = scorer.score_slope(&edge, turn, true) * Vector::new(slope);
                let term = select(edge.counts, term, splat::<F, M>(0.0f32));
                if comptime![scorer.kind == Kind::Gatv2] {
                    value_sums[turn] += Vector::<F, N>::cast_from(term);
                } else {
                    key_sums[turn] += term;
                }
            }
        }
    }
    if !has_work {
        terminate!();
    }
    let turns = comptime![scorer.turns];
    store_turns::<F, O, N>(&value_sums, &span, head, of_values, pieces, 0usize, turns);
    if comptime![scorer.kind != Kind::Gatv2] {
        if comptime![scorer.kind != Kind::Additive] || scorer.leads() {
            let turns = comptime![scorer.key_turns];
            store_turns::<F, O, M>(&key_sums, &span, head, of_keys, pieces, key_column, turns);
        }
    }
}
