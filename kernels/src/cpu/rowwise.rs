//! Scaled sums, and the dot products of each row's heads.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    dense::{into_output, sum_over_rows},
    edge_dot::dot,
    runtime::{
        blocks::{BlockKernel, Blocks},
        lanes::{Lanes, update_from},
        matrix::{Matrix, Strided},
        real::Real,
        stored::Stored,
    },
};
use crate::{
    spec::{HeadDots, HeadDotsBackward, ScaledAdd},
    storage::Output,
};

pub(super) fn scaled_add<T: Real, E: Stored<Real = T>>(
    mut kernel: ScaledAdd<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let scaled = Scaled {
        x: Matrix::<E>::of(&mut kernel.x),
        factors: kernel.factors.as_mut().map(Strided::of),
        offset: T::of(kernel.offset),
    };
    let [rows, width] = output.shape;
    Blocks::even(rows, width).add_to::<E>(kernel.addend, output, &scaled)
}

struct Scaled<'a, E: Stored> {
    x: Matrix<'a, E>,
    factors: Option<Strided<'a, E::Real>>,
    offset: E::Real,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Scaled<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.x.width)) {
            let own = self.factors.map_or(T::zero(), |factors| factors.at(row.min(factors.dims[0] - 1), 0));
            add_scaled(simd, out, self.x.onwards(row), own + self.offset);
        }
    }
}

#[inline(always)]
pub(super) fn add_scaled<S: Simd, E: Stored>(simd: S, sums: &mut [E::Real], row: &[E], factor: E::Real) {
    let factor = Lanes::splat(simd, factor);
    update_from(
        simd,
        sums,
        [row],
        [],
        #[inline(always)]
        |sum, [value], []| value.mul_add(factor, sum),
    );
}

#[inline(always)]
fn add_products<S: Simd, E: Stored>(simd: S, sums: &mut [E::Real], factors: [&[E]; 2]) {
    update_from(
        simd,
        sums,
        factors,
        [],
        #[inline(always)]
        |sum, [left, right], []| left.mul_add(right, sum),
    );
}

/// The vectors as one row, if each head has one feature. A register then holds several heads.
#[inline(always)]
fn one_factor_per_feature<'a, E>(vectors: Matrix<'a, E>) -> Option<&'a [E]> {
    (vectors.width == 1 && vectors.stride == 1).then_some(vectors.values)
}

pub(super) fn head_dots<T: Real, E: Stored<Real = T>>(
    mut kernel: HeadDots<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let [x, vectors] = [&mut kernel.x, &mut kernel.vectors].map(Matrix::<E>::of);
    Blocks::even(x.rows, x.width).write::<E>(output, &Dots { x, vectors })
}

struct Dots<'a, E> {
    x: Matrix<'a, E>,
    vectors: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Dots<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let Self { x, vectors } = *self;
        if let Some(factors) = one_factor_per_feature(vectors) {
            for (row, out) in rows.zip(out.chunks_exact_mut(x.width)) {
                add_products(simd, out, [x.onwards(row), factors]);
            }
            return;
        }
        for (row, out) in rows.zip(out.chunks_exact_mut(vectors.rows)) {
            for (head, out) in out.iter_mut().enumerate() {
                let own = x.head(head, vectors.width).row(row);
                *out = dot(simd, own, vectors.row(head));
            }
        }
    }
}

pub(super) fn head_dots_backward<T: Real, E: Stored<Real = T>>(
    mut kernel: HeadDotsBackward<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let dots = &mut kernel.dots;
    let [x, vectors, grad] = [&mut dots.x, &mut dots.vectors, &mut kernel.grad].map(Matrix::of);
    let slopes = |of_vectors| HeadSlopes::<E> { x, vectors, grad, of_vectors };
    let of_vectors = sum_over_rows(x.rows, x.width, &slopes(true));
    let of_x = Blocks::even(x.rows, x.width).add_to::<E>(kernel.addend, outputs[0], &slopes(false));
    vec![of_x, into_output::<E>(of_vectors, outputs[1])]
}

struct HeadSlopes<'a, E> {
    x: Matrix<'a, E>,
    vectors: Matrix<'a, E>,
    grad: Matrix<'a, E>,
    /// Whether all rows add to the vectors' gradient. Otherwise each adds to its own.
    of_vectors: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for HeadSlopes<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let (x, vectors, channels) = (self.x, self.vectors, self.vectors.width);
        for (place, row) in rows.enumerate() {
            if let Some(factors) = one_factor_per_feature(vectors) {
                let (first, factors) = if self.of_vectors { (0, x.onwards(row)) } else { (place * x.width, factors) };
                add_products(simd, &mut out[first..][..x.width], [self.grad.onwards(row), factors]);
                continue;
            }
            for (head, slope) in self.grad.row(row).iter().enumerate() {
                let (first, factors) = if self.of_vectors {
                    (0, x.head(head, channels).onwards(row))
                } else {
                    (place * x.width, vectors.onwards(head))
                };
                let sums = &mut out[first + head * channels..][..channels];
                add_scaled(simd, sums, factors, slope.widen());
            }
        }
    }
}
