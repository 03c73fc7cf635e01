//! Tall matrix products, as many small single-threaded ones.
//!
//! Flex's own product faults in its output on one thread and then needs more passes for the bias
//! and the activation. Here a block of rows is finished while it is in cache.

use std::{mem::MaybeUninit, ops::Range};

use burn_flex::FlexTensor;
use pulp::{Simd, WithSimd};

use super::{
    blocks::{BlockKernel, Blocks},
    buffer::Buffer,
    epilogue::Finisher,
    lanes::update_from,
    level::SimdLevel,
    matrix::{Matrix, Strided},
    product::{STRIP_ROWS, multiply, multiply_into},
    real::Real,
    stored::Stored,
};
use crate::{
    spec::{Dense, Gram},
    storage::Output,
};

/// The rows of one small product: enough to spread the cost of packing the weights.
const BLOCK_ROWS: usize = 384;
/// The fewest multiplications that are worth a task.
const BLOCK_PRODUCTS: usize = 1 << 19;
/// The most partial sums of a sum over rows, and about the most elements in them together.
const MAX_PARTS: usize = 64;
const PART_ELEMENTS: usize = 1 << 19;

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: Dense<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let spare = &mut Vec::new();
    let (x, weight) = (
        Strided::<E>::of(&mut kernel.x),
        Strided::<E>::of(&mut kernel.weight).widened(spare),
    );
    let (rows, turned) = (output.shape[0], &mut Vec::new());
    // Packing a transpose is slow, and each block packs.
    let weight = if weight.strides[1] != 1 && rows > BLOCK_ROWS {
        weight.copied(turned)
    } else {
        weight
    };
    let finisher = Finisher::of(&mut kernel.epilogue);
    let product = Product {
        x,
        weight,
        finisher,
        accumulate: kernel.addend.is_some(),
    };
    let blocks = product_blocks(rows, weight.dims);
    match kernel.addend {
        Some(addend) => blocks.rewrite::<E>(addend, output, &product),
        None => blocks.write::<E>(output, &product),
    }
}

/// Smaller ones for few rows, so that threads share them evenly, but each worth waking one for.
pub(super) fn product_blocks(rows: usize, [inputs, outputs]: [usize; 2]) -> Blocks {
    let least = (BLOCK_PRODUCTS / (inputs * outputs).max(1)).clamp(BLOCK_ROWS / 4, 4 * BLOCK_ROWS);
    Blocks::of_size(
        rows,
        (rows / 16)
            .min(BLOCK_ROWS)
            .max(least)
            .next_multiple_of(STRIP_ROWS),
    )
}

struct Product<'a, E: Stored> {
    x: Strided<'a, E>,
    weight: Strided<'a, E::Real>,
    finisher: Finisher<'a, E::Real>,
    accumulate: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel<T> for Product<'_, E> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let spare = &mut Vec::new();
        let x = self.x.rows(rows.start, rows.len()).widened(spare);
        multiply(simd, [x, self.weight], out, self.accumulate);
        self.finish(simd, rows, out);
    }

    fn write_new<'o>(
        &self,
        level: SimdLevel,
        rows: Range<usize>,
        out: &'o mut [MaybeUninit<T>],
    ) -> &'o mut [T] {
        level.dispatch(NewBlock {
            product: self,
            rows,
            out,
        })
    }
}

impl<T: Real, E: Stored<Real = T>> Product<'_, E> {
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        for (row, values) in rows.zip(out.chunks_exact_mut(self.weight.dims[1])) {
            self.finisher.apply(simd, row, values);
        }
    }
}

struct NewBlock<'a, 'o, E: Stored> {
    product: &'a Product<'a, E>,
    rows: Range<usize>,
    out: &'o mut [MaybeUninit<E::Real>],
}

impl<'o, E: Stored> WithSimd for NewBlock<'_, 'o, E> {
    type Output = &'o mut [E::Real];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (Self { product, rows, out }, spare) = (self, &mut Vec::new());
        let x = product.x.rows(rows.start, rows.len()).widened(spare);
        let out = multiply_into(simd, [x, product.weight], out);
        product.finish(simd, rows, out);
        out
    }
}

pub(super) fn gram<T: Real, E: Stored<Real = T>>(
    mut kernel: Gram<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let grad = Matrix::<E>::of(&mut kernel.grad);
    let x = kernel.x.as_mut().map(Strided::of);
    let len = x.map_or(1, |x| x.dims[1]) * grad.width;
    let most = (PART_ELEMENTS / len).clamp(8, MAX_PARTS);
    let part_rows = grad.rows.div_ceil(most).max(BLOCK_ROWS);
    let parts = Blocks::of_size(grad.rows.div_ceil(part_rows), 1)
        .build(len, &PartialSums { x, grad, part_rows });
    add_up::<E>(&parts, output)
}

/// The sum, in order, of partial sums that each have the output's shape.
pub(super) fn add_up<E: Stored>(parts: &[E::Real], output: Output) -> FlexTensor {
    let mut total = vec![E::Real::of(0.0); output.shape[0] * output.shape[1]];
    for part in parts.chunks_exact(total.len()) {
        total
            .iter_mut()
            .zip(part)
            .for_each(|(total, &part)| *total = *total + part);
    }
    if !output.is_half::<E>() {
        return Buffer::from(total).into_tensor(output.shape);
    }
    let mut half = vec![<E as bytemuck::Zeroable>::zeroed(); total.len()];
    E::narrow_all(&total, &mut half);
    Buffer::from(half).into_tensor(output.shape)
}

struct PartialSums<'a, E: Stored> {
    x: Option<Strided<'a, E>>,
    grad: Matrix<'a, E>,
    part_rows: usize,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel<T> for PartialSums<'_, E> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, part: Range<usize>, sum: &mut [T]) {
        let Self { x, grad, part_rows } = *self;
        let rows = part.start * part_rows..grad.rows.min(part.end * part_rows);
        let Some(x) = x else {
            for row in rows {
                update_from(
                    simd,
                    sum,
                    [grad.onwards(row)],
                    [],
                    #[inline(always)]
                    |sum, [grad], []| sum + grad,
                );
            }
            return;
        };
        let (grad, mut spare_x, mut spare_grad) = (grad.strided(), Vec::new(), Vec::new());
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let count = BLOCK_ROWS.min(rows.end - first);
            multiply(
                simd,
                [
                    x.rows(first, count).widened(&mut spare_x).transposed(),
                    grad.rows(first, count).widened(&mut spare_grad),
                ],
                sum,
                true,
            );
        }
    }
}
