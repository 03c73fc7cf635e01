//! The online softmax and the weighted sum.

use cubecl::prelude::*;

use super::scorer::{One, Scorer, fetch, put, zeros};
use crate::cube::{math::greatest, rows::Rows, softmax::shifted_exp, team::stays};

/// One step of the online softmax: the new shift, the factor of the old sums, and `exp(score - shift)`.
#[cube]
fn raise<F: Float>(shift: F, total: F, score: One<F>) -> (F, F, F) {
    let old = select(total == F::new(0.0f32), score, Vector::new(shift));
    let new = greatest(old, score);
    (
        new.extract(0usize),
        shifted_exp(old, new).extract(0usize),
        shifted_exp(score, new).extract(0usize),
    )
}

#[cube(launch)]
pub(super) fn attend<F: Float, E: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    out: &mut Tensor<F>,
    #[define(F, E)] _types: [ElemType; 2],
) {
    if !stays(rows.has_work(scorer.units()), scorer.team) {
        terminate!();
    }
    let (span, head, width) = (rows.span(scorer.units()), scorer.head(), out.stride(0));
    let of_shift = scorer.values.shape(1) + head;
    let mut sums = zeros::<F, N>(scorer.lanes);
    let mut shift = F::new(0.0f32);
    let mut total = F::new(0.0f32);
    for piece in span.first_piece..span.end_piece {
        let piece_total = out[piece * width + of_shift + scorer.heads];
        if piece_total != F::new(0.0f32) {
            let (raised, old, new) =
                raise::<F>(shift, total, Vector::new(out[piece * width + of_shift]));
            shift = raised;
            total = total * old + piece_total * new;
            #[unroll]
            for lane in 0..scorer.lanes {
                let part = fetch::<F, N>(&*out, piece * width + scorer.lane(lane) * N::value());
                sums[lane] = sums[lane] * Vector::new(old) + part * Vector::new(new);
            }
        }
    }
    for position in span.start..scorer.end(rows, &span) {
        let edge = scorer.edge(rows, &span, position, false);
        let score = scorer.score(&edge);
        if edge.counts {
            let (raised, old, new) = raise::<F>(shift, total, score);
            shift = raised;
            total = total * old + new;
            let weight = Vector::new(new * scorer.kept(rows, &edge));
            #[unroll]
            for lane in 0..scorer.lanes {
                sums[lane] = sums[lane] * Vector::new(old) + scorer.value(&edge, lane) * weight;
            }
        }
    }
    let mut factor = F::new(1.0f32);
    if span.slot < rows.rows {
        if total == F::new(0.0f32) {
            shift = F::new(0.0f32);
        } else {
            factor /= total;
            total = factor;
        }
    }
    #[unroll]
    for lane in 0..scorer.lanes {
        put(
            out,
            span.slot * width + scorer.lane(lane) * N::value(),
            sums[lane] * Vector::new(factor),
        );
    }
    out[span.slot * width + of_shift] = shift;
    out[span.slot * width + of_shift + scorer.heads] = total;
}
