//! Softmax within groups of rows: statistics per group, then one pass over the rows.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;
use pulp::Simd;

use super::runtime::{
    blocks::{BlockKernel, Blocks},
    lanes::{update, write_row},
    matrix::{Matrix, csr, words},
    real::Real,
    rows::{RowKernel, reduce},
    span::Span,
    stored::Stored,
    tile::registers,
};
use crate::{spec::Softmax, storage::Output};

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: Softmax<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let (groups, ids) = (csr(&kernel.groups), words(&kernel.ids));
    let (x, grad) = (Matrix::<E>::of(&mut kernel.x), kernel.grad.as_mut().map(Matrix::of));
    let statistics = match grad {
        None => reduce(groups, 2 * x.width, &MaxAndSum { groups, x }),
        Some(grad) => reduce(groups, x.width, &MeanGradient { groups, output: x, grad }),
    };
    Blocks::even(x.rows, x.width).write::<E>(output, &Normalise { x, grad, ids, statistics: &statistics })
}

/// The state is the greatest score of each column, then the sum of `exp(score - greatest)`.
struct MaxAndSum<'a, E: Stored> {
    groups: CsrView<'a>,
    x: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for MaxAndSum<'_, E> {
    type Levels = E;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (_, members, state) in span.rows_with(states) {
            let (x, members) = (self.x, &self.groups.columns[members]);
            let (maxima, sums) = state.split_at_mut(x.width);
            for tile in registers::<S, T>(simd, x.width) {
                // A finite start keeps `score - max` at -inf, not NaN, when every score is -inf.
                let ([mut max], [mut sum]) = (tile.splat(T::min_value()), tile.splat(T::zero()));
                for &member in members {
                    max = max.max(tile.load(x.values, member as usize * x.stride)[0]);
                }
                for &member in members {
                    sum = sum + (tile.load(x.values, member as usize * x.stride)[0] - max).exp();
                }
                tile.store([max], maxima);
                tile.store([sum], sums);
            }
        }
    }

    #[inline(always)]
    fn merge<S: Simd>(&self, simd: S, state: &mut [T], piece: &[T]) {
        let (maxima, sums) = state.split_at_mut(self.x.width);
        let (piece_maxima, piece_sums) = piece.split_at(self.x.width);
        update(
            simd,
            sums,
            [maxima, piece_maxima, piece_sums],
            #[inline(always)]
            |sum, [own, other, other_sum]| {
                let max = own.max(other);
                sum.mul_add((own - max).exp(), other_sum * (other - max).exp())
            },
        );
        update(
            simd,
            maxima,
            [piece_maxima],
            #[inline(always)]
            |own, [other]| own.max(other),
        );
    }
}

/// The sum of `output * grad` over each group.
struct MeanGradient<'a, E: Stored> {
    groups: CsrView<'a>,
    output: Matrix<'a, E>,
    grad: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for MeanGradient<'_, E> {
    type Levels = E;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (_, members, state) in span.rows_with(states) {
            let Self { groups, output, grad } = *self;
            for tile in registers::<S, T>(simd, output.width) {
                let [mut sum] = tile.splat(T::zero());
                for &member in &groups.columns[members.clone()] {
                    let [output] = tile.load(output.values, member as usize * output.stride);
                    sum = output.mul_add(tile.load(grad.values, member as usize * grad.stride)[0], sum);
                }
                tile.store([sum], state);
            }
        }
    }
}

struct Normalise<'a, E: Stored> {
    x: Matrix<'a, E>,
    grad: Option<Matrix<'a, E>>,
    ids: &'a [u32],
    statistics: &'a [E::Real],
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Normalise<'_, E> {
    type Real = T;
    type Levels = E;

    fn overwrites(&self) -> bool {
        true
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let Self { x, grad, ids, statistics } = *self;
        for (place, row) in rows.enumerate() {
            let out = (&mut out[place * x.width..], x.width);
            let at = ids[row] as usize * x.width;
            match grad {
                None => {
                    let statistics = [&statistics[2 * at..], &statistics[2 * at + x.width..]];
                    // A sum is at least 1 unless the whole group is masked, which then gives zeros.
                    write_row(
                        simd,
                        out,
                        [x.onwards(row)],
                        statistics,
                        #[inline(always)]
                        |[x], [max, sum]| (x - max).exp() / sum.max(sum.constant(1.0)),
                    );
                }
                Some(grad) => {
                    write_row(
                        simd,
                        out,
                        [x.onwards(row), grad.onwards(row)],
                        [&statistics[at..]],
                        #[inline(always)]
                        |[output, grad], [mean]| output * (grad - mean),
                    );
                }
            }
        }
    }
}
