//! The pieces of hubs. Each holds all that a task finds, side by side, as single numbers: the values
//! and the keys have vectors of different sizes.

use cubecl::prelude::*;

use super::scorer::{Turns, has_turn, lane_of};
use crate::cube::{
    math::{splat, zeros},
    matrix::{Matrix, Single},
    rows::Span,
};

/// The vector `lane` of those that start at the column `first` of a piece.
#[cube]
pub(super) fn fetch<F: Float, N: Size>(
    pieces: &Matrix<F, Single>,
    piece: usize,
    first: usize,
    lane: usize,
) -> Vector<F, N> {
    let mut vector = splat::<F, N>(0.0f32);
    #[unroll]
    for k in 0..N::value() {
        let number = pieces.load::<F>(piece, first + lane * N::value() + k);
        vector.insert(k, number.extract(0usize));
    }
    vector
}

/// Stores a unit's vectors in the span's row of `out`, or in its piece from the column `first`.
#[cube]
pub(super) fn store_turns<F: Float, O: Float, N: Size>(
    sums: &Array<Vector<F, N>>,
    span: &Span,
    head: usize,
    out: &mut Matrix<O, N>,
    pieces: &mut Matrix<F, Single>,
    first: usize,
    #[comptime] turns: Turns,
) {
    #[unroll]
    for turn in 0..comptime![turns.count()] {
        let (lane, sum) = (lane_of(head, turn, turns), sums[turn]);
        if has_turn(turn, turns) {
            if span.is_whole {
                out.store::<F>(span.row, lane, sum);
            } else {
                #[unroll]
                for k in 0..N::value() {
                    let column = first + lane * N::value() + k;
                    pieces.store::<F>(span.piece, column, Vector::new(sum.extract(k)));
                }
            }
        }
    }
}

/// The sum of the span's pieces from the column `first`, as a unit's vectors. A loop over edges starts from it, so that
/// the range of the pieces takes no registers meanwhile.
#[cube]
pub(super) fn sum_of_pieces<F: Float, N: Size>(
    span: &Span,
    head: usize,
    pieces: &Matrix<F, Single>,
    first: usize,
    #[comptime] turns: Turns,
) -> Array<Vector<F, N>> {
    let mut sums = zeros::<F, N>(comptime![turns.count()]);
    for piece in span.first_piece..span.end_piece {
        #[unroll]
        for turn in 0..comptime![turns.count()] {
            sums[turn] += fetch::<F, N>(pieces, piece, first, lane_of(head, turn, turns));
        }
    }
    sums
}
