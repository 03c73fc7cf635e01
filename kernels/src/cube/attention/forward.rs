//! The online softmax and the weighted sum.

use cubecl::prelude::*;

use super::{
    pieces::{fetch, store_turns},
    scorer::{One, Scorer, lane_of},
};
use crate::cube::{
    math::{greatest, splat, zeros},
    matrix::{Matrix, Single},
    rows::Rows,
    softmax::shifted_exp,
    team::stays,
};

/// The shift after one more score. While `is_set` is false there is none, as WGSL has no infinity.
#[cube]
fn raised<F: Float>(shift: One<F>, is_set: bool, score: One<F>, counts: bool) -> One<F> {
    select(counts, select(is_set, greatest(shift, score), score), shift)
}

/// What the sums so far are multiplied by when their shift is raised.
#[cube]
fn rescaling<F: Float>(total: F, shift: One<F>, raised: One<F>) -> F {
    let factor = shifted_exp(shift, raised).extract(0usize);
    select(total == F::new(0.0f32), F::new(0.0f32), factor)
}

/// A piece holds the weighted sums, then each head's shift, then its sum of weights.
#[cube(launch)]
pub(super) fn attend<F: Float, E: Float, O: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    out: &mut Matrix<O, N>,
    statistics: &mut Matrix<F, Single>,
    pieces: &mut Matrix<F, Single>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let has_work = rows.has_work(scorer.units());
    if !stays(has_work, comptime![scorer.turns.team]) {
        terminate!();
    }
    let (span, head) = (rows.span(scorer.units()), scorer.head());
    let turns = comptime![scorer.turns.count()];
    let ahead = comptime![scorer.ahead];
    let zero = F::new(0.0f32);
    let mut sums = zeros::<F, N>(turns);
    let mut shift = splat::<F, Single>(0.0f32);
    let mut total = F::new(0.0f32);
    // One rescaling serves all the edges that are loaded together.
    for first in range_stepped(span.start, scorer.end(&span), ahead) {
        let mut scores = Array::<One<F>>::new(ahead);
        let mut values = Array::<Vector<F, N>>::new(comptime![ahead * turns]);
        let mut new_shift = shift;
        let mut is_set = total != zero;
        #[unroll]
        for k in 0..ahead {
            let edge = scorer.edge(rows, &span, first + k, false);
            #[unroll]
            for turn in 0..turns {
                values[comptime![k * turns + turn]] = scorer.value(&edge, turn);
            }
            scores[k] = scorer.score(&edge);
            new_shift = raised::<F>(new_shift, is_set, scores[k], edge.counts);
            is_set = is_set || edge.counts;
        }
        let factor = rescaling::<F>(total, shift, new_shift);
        shift = new_shift;
        total *= factor;
        #[unroll]
        for turn in 0..turns {
            sums[turn] *= Vector::new(factor);
        }
        #[unroll]
        for k in 0..ahead {
            let edge = scorer.edge(rows, &span, first + k, false);
            let power = shifted_exp(scores[k], shift).extract(0usize);
            let weight = Vector::new(power * scorer.kept(rows, &edge));
            total = select(edge.counts, total + power, total);
            #[unroll]
            for turn in 0..turns {
                let more = sums[turn] + values[comptime![k * turns + turn]] * weight;
                sums[turn] = select(edge.counts, more, sums[turn]);
            }
        }
    }
    if !has_work {
        terminate!();
    }

    let of_shift = scorer.values.lanes * N::value() + head;
    let of_total = of_shift + scorer.heads;
    let mut new_shift = shift;
    let mut is_set = total != zero;
    for piece in span.first_piece..span.end_piece {
        let counts = pieces.load::<F>(piece, of_total).extract(0usize) != zero;
        new_shift = raised::<F>(new_shift, is_set, pieces.load::<F>(piece, of_shift), counts);
        is_set = is_set || counts;
    }
    if span.first_piece < span.end_piece {
        let factor = rescaling::<F>(total, shift, new_shift);
        shift = new_shift;
        total *= factor;
        #[unroll]
        for turn in 0..turns {
            sums[turn] *= Vector::new(factor);
        }
    }
    for piece in span.first_piece..span.end_piece {
        let piece_total = pieces.load::<F>(piece, of_total).extract(0usize);
        let factor = rescaling::<F>(piece_total, pieces.load::<F>(piece, of_shift), shift);
        total += piece_total * factor;
        #[unroll]
        for turn in 0..turns {
            let part = fetch::<F, N>(&*pieces, piece, 0usize, lane_of(head, turn, scorer.turns));
            sums[turn] += part * Vector::new(factor);
        }
    }

    if span.is_whole {
        if total == zero {
            shift = splat::<F, Single>(0.0f32);
        } else {
            total = F::new(1.0f32) / total;
            #[unroll]
            for turn in 0..turns {
                sums[turn] *= Vector::new(total);
            }
        }
    }
    store_turns::<F, O, N>(&sums, &span, head, out, pieces, 0usize, scorer.turns);
    if scorer.leads() {
        if span.is_whole {
            statistics.store::<F>(span.row, head, shift);
            statistics.store::<F>(span.row, scorer.heads + head, Vector::new(total));
        } else {
            pieces.store::<F>(span.piece, of_shift, shift);
            pieces.store::<F>(span.piece, of_total, Vector::new(total));
        }
    }
}
