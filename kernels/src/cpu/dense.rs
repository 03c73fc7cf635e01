//! Tall matrix products, as many small single-threaded ones.
//!
//! Flex's own product faults in its output on one thread and then needs more passes for the bias
//! and the activation. Here a block of rows is finished while it is in cache.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    blocks::{BlockKernel, Blocks},
    buffer::Buffer,
    epilogue::Finisher,
    lanes::update_from,
    matrix::{Matrix, Strided},
    real::Real,
    stored::Stored,
};
use crate::{
    spec::{Dense, Gram},
    storage::Output,
};

/// The rows of one small product: enough to spread the cost of packing the weights.
pub(super) const BLOCK_ROWS: usize = 384;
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
    let finisher = Finisher::of(&mut kernel.epilogue);
    let product = Product {
        x,
        weight,
        finisher,
        accumulate: kernel.addend.is_some(),
    };
    let blocks = Blocks::of_size(output.shape[0], BLOCK_ROWS);
    match kernel.addend {
        Some(addend) => blocks.rewrite::<E>(addend, output, &product),
        None => blocks.write::<E>(output, &product),
    }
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
        multiply(
            self.x.rows(rows.start, rows.len()).widened(&mut Vec::new()),
            self.weight,
            out,
            self.accumulate,
        );
        for (row, values) in rows.zip(out.chunks_exact_mut(self.weight.dims[1])) {
            self.finisher.apply(simd, row, values);
        }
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
                x.rows(first, count).widened(&mut spare_x).transposed(),
                grad.rows(first, count).widened(&mut spare_grad),
                sum,
                true,
            );
        }
    }
}

/// `out = left * right`, or `out += left * right`, where `out` is row-major.
pub(super) fn multiply<T: Real>(
    left: Strided<T>,
    right: Strided<T>,
    out: &mut [T],
    accumulate: bool,
) {
    multiply_spaced(left, right, (out, right.dims[1]), accumulate);
}

/// The same for an output whose rows start `stride` apart.
#[inline(never)]
pub(super) fn multiply_spaced<T: Real>(
    left: Strided<T>,
    right: Strided<T>,
    (out, stride): (&mut [T], usize),
    accumulate: bool,
) {
    let ([rows, depth], [right_depth, width]) = (left.dims, right.dims);
    if rows * depth * width == 0 {
        return;
    }
    assert!(
        depth == right_depth && stride >= width && out.len() >= (rows - 1) * stride + width,
        "the matrices do not fit"
    );
    // Indexing panics unless the last element, and so every one, is inside its slice.
    let _ = (left.at(rows - 1, depth - 1), right.at(depth - 1, width - 1));
    let [left_strides, right_strides] =
        [left, right].map(|matrix| matrix.strides.map(|stride| stride as isize));
    // SAFETY: the sizes of all three were checked above, and `out` is borrowed exclusively.
    unsafe {
        gemm::gemm(
            rows,
            width,
            depth,
            out.as_mut_ptr(),
            1,
            stride as isize,
            accumulate,
            left.values.as_ptr(),
            left_strides[1],
            left_strides[0],
            right.values.as_ptr(),
            right_strides[1],
            right_strides[0],
            T::one(),
            T::one(),
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
