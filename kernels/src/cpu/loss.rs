//! The softmax cross-entropy. The backward pass computes the softmax again, so nothing but the logits is saved.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::runtime::{
    blocks::{BlockKernel, Blocks},
    lanes::{Lanes, write_row},
    matrix::{Matrix, words},
    real::Real,
    stored::Stored,
    tile::registers,
};
use crate::{spec::CrossEntropy, storage::Output};

pub(super) fn cross_entropy<T: Real, E: Stored<Real = T>>(
    mut kernel: CrossEntropy<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let logits = Matrix::<E>::of(&mut kernel.logits);
    let losses = Losses { logits, classes: words(&kernel.classes), grad: kernel.grad.as_mut().map(Matrix::of) };
    // The exponentials make a value cost several times what it does in other kernels.
    Blocks::even(logits.rows, 8 * logits.width).write::<E>(output, &losses)
}

struct Losses<'a, E> {
    logits: Matrix<'a, E>,
    classes: &'a [u32],
    grad: Option<Matrix<'a, E>>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Losses<'_, E> {
    type Real = T;
    type Levels = E;

    fn overwrites(&self) -> bool {
        true
    }

    /// Each step is a loop of its own over the rows, so that the processor can work on several narrow rows at once.
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let (logits, width) = (self.logits, self.logits.width);
        let mut statistics = vec![[T::zero(); 2]; rows.len()];
        for (row, [greatest, _]) in rows.clone().zip(&mut statistics) {
            *greatest = self.greatest(simd, row);
        }
        for (row, [greatest, total]) in rows.clone().zip(&mut statistics) {
            *total = self.total(simd, row, *greatest);
        }
        for (place, (row, [greatest, total])) in rows.zip(statistics).enumerate() {
            let class = self.classes[row] as usize;
            let Some(grad) = self.grad.map(|grad| grad.row(row)[0].widen()) else {
                out[place] = (greatest - logits.row(row)[class].widen()) + total.ln();
                continue;
            };
            let (out, greatest, factor) =
                (&mut out[place * width..], Lanes::splat(simd, greatest), Lanes::splat(simd, grad / total));
            write_row(
                simd,
                (out, width),
                [logits.onwards(row)],
                [],
                #[inline(always)]
                |[logit], []| (logit - greatest).exp() * factor,
            );
            out[class] = out[class] - grad;
        }
    }
}

impl<T: Real, E: Stored<Real = T>> Losses<'_, E> {
    /// It may ignore a NaN, which then reaches the total.
    #[inline(always)]
    fn greatest<S: Simd>(&self, simd: S, row: usize) -> T {
        let (zero, least) = (Lanes::splat(simd, T::zero()), Lanes::splat(simd, T::neg_infinity()));
        let mut greatest = least;
        for tile in registers::<S, T>(simd, self.logits.width) {
            let [logits] = tile.load(self.logits.onwards(row), 0);
            greatest = greatest.max(tile.inside().if_greater(zero, logits, least));
        }
        let greater = |greatest: T, &lane: &T| if lane > greatest { lane } else { greatest };
        greatest.as_slice().iter().fold(T::neg_infinity(), greater)
    }

    /// The sum of `exp(logit - greatest)`.
    #[inline(always)]
    fn total<S: Simd>(&self, simd: S, row: usize, greatest: T) -> T {
        let (zero, greatest) = (Lanes::splat(simd, T::zero()), Lanes::splat(simd, greatest));
        let mut total = zero;
        for tile in registers::<S, T>(simd, self.logits.width) {
            let [logits] = tile.load(self.logits.onwards(row), 0);
            total = total + tile.inside().only_if_greater(zero, (logits - greatest).exp());
        }
        total.sum()
    }
}
