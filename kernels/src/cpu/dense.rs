//! Tall matrix products, as many small single-threaded ones.
//!
//! Flex's own product faults in its output on one thread and then needs more passes for the bias
//! and the activation. Here a block of rows is finished while it is in cache.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    epilogue::BoundEpilogue,
    product::{STRIP_ROWS, multiply},
    rowwise::add_scaled,
    runtime::{
        blocks::{BlockKernel, Blocks, Job},
        buffer::Buffer,
        lanes::{Lanes, update},
        level::SimdLevel,
        matrix::{Matrix, Strided},
        real::Real,
        stored::Stored,
    },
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
    let (x, weight) = (Strided::<E>::of(&mut kernel.x), Strided::<E>::of(&mut kernel.weight).widened(spare));
    let weight = if kernel.transposed { weight.transposed() } else { weight };
    let (rows, turned) = (output.shape[0], &mut Vec::new());
    // Packing a transpose is slow, and each block packs. An outer product needs its one row contiguous.
    let is_copied = weight.strides[1] != 1 && (rows > BLOCK_ROWS || weight.dims[0] == 1);
    let weight = if is_copied { weight.copied(turned) } else { weight };
    let epilogue = BoundEpilogue::of(&mut kernel.epilogue);
    let product = Product { x, weight, has_addend: kernel.addend.is_some(), epilogue };
    product_blocks(rows, weight.dims).add_to::<E>(kernel.addend, output, &product)
}

/// Smaller ones for few rows, so that threads share them evenly, but each worth waking one for.
pub(super) fn product_blocks(rows: usize, [inputs, outputs]: [usize; 2]) -> Blocks {
    let least = (BLOCK_PRODUCTS / (inputs * outputs).max(1)).clamp(BLOCK_ROWS / 4, 4 * BLOCK_ROWS);
    Blocks::of_size(rows, (rows / 16).min(BLOCK_ROWS).max(least).next_multiple_of(STRIP_ROWS))
}

struct Product<'a, E: Stored> {
    x: Strided<'a, E>,
    weight: Strided<'a, E::Real>,
    has_addend: bool,
    epilogue: BoundEpilogue<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Product<'_, E> {
    type Real = T;
    type Levels = E;

    fn overwrites(&self) -> bool {
        !self.has_addend
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let spare = &mut Vec::new();
        let x = self.x.rows(rows.start, rows.len()).widened(spare);
        if x.dims[1] == 1 {
            self.outer_product(simd, x, out);
        } else {
            multiply(simd, [x, self.weight], out, self.has_addend);
        }
        self.epilogue.apply(simd, rows, out);
    }
}

impl<T: Real, E: Stored<Real = T>> Product<'_, E> {
    /// The product for one input feature, or the gradient for one output. A tile of the general product would take
    /// longer to set up than to compute.
    #[inline(always)]
    fn outer_product<S: Simd>(&self, simd: S, x: Strided<T>, out: &mut [T]) {
        let Self { weight, has_addend, .. } = *self;
        for (row, out) in out.chunks_exact_mut(weight.dims[1].max(1)).enumerate() {
            let factor = Lanes::splat(simd, x.at(row, 0));
            update(
                simd,
                out,
                [weight.values],
                #[inline(always)]
                |addend, [weight]| weight.mul_add(factor, if has_addend { addend } else { factor.constant(0.0) }),
            );
        }
    }
}

pub(super) fn gram<T: Real, E: Stored<Real = T>>(
    mut kernel: Gram<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let grad = Matrix::<E>::of(&mut kernel.grad);
    let sums = Sums { x: kernel.x.as_mut().map(Strided::of), grad, sums_columns: kernel.sums_columns };
    let len = outputs.iter().map(|output| output.shape[0] * output.shape[1]).sum();
    let total = sum_over_rows(grad.rows, len, &sums);
    let (first, rest) = total.split_at(outputs[0].shape[0] * grad.width);
    outputs
        .iter()
        .zip([first, rest])
        .map(|(&output, total)| into_output::<E>(total.to_vec(), output))
        .collect()
}

pub(super) fn column_sums<T: Real, E: Stored<Real = T>>(matrix: Matrix<E>) -> Vec<T> {
    let sums = Sums { x: None, grad: matrix, sums_columns: true };
    sum_over_rows(matrix.rows, matrix.width, &sums)
}

/// A sum of `len` values, from partial sums that are added in order. The kernel gets the rows of a part, and the sum to
/// add them to.
pub(super) fn sum_over_rows<T: Real>(rows: usize, len: usize, kernel: &dyn Job<T>) -> Vec<T> {
    struct Parts<'a, T> {
        kernel: &'a dyn Job<T>,
        rows: usize,
        part_rows: usize,
    }
    impl<T: Real> Job<T> for Parts<'_, T> {
        fn call(&self, level: SimdLevel, part: Range<usize>, sum: &mut [T], tally: &mut [T]) {
            let rows = part.start * self.part_rows..self.rows.min(part.end * self.part_rows);
            self.kernel.call(level, rows, sum, tally);
        }
    }
    let most = (PART_ELEMENTS / len).clamp(8, MAX_PARTS);
    let part_rows = rows.div_ceil(most).max(BLOCK_ROWS);
    let parts = Parts { kernel, rows, part_rows };
    total_of(&Blocks::of_size(rows.div_ceil(part_rows), 1).build(len, &parts), len)
}

/// The sum, in order, of partial sums of `len` values each.
fn total_of<T: Real>(parts: &[T], len: usize) -> Vec<T> {
    let mut total = vec![T::zero(); len];
    for part in parts.chunks_exact(len) {
        total.iter_mut().zip(part).for_each(|(total, &part)| *total = *total + part);
    }
    total
}

/// [`total_of`] as a tensor.
pub(super) fn add_up<E: Stored>(parts: &[E::Real], output: Output) -> FlexTensor {
    into_output::<E>(total_of(parts, output.shape[0] * output.shape[1]), output)
}

pub(super) fn into_output<E: Stored>(total: Vec<E::Real>, output: Output) -> FlexTensor {
    if !output.is_half::<E>() {
        return Buffer::from(total).into_tensor(output.shape);
    }
    let mut half = vec![<E as bytemuck::Zeroable>::zeroed(); total.len()];
    E::narrow_all(&total, &mut half);
    Buffer::from(half).into_tensor(output.shape)
}

/// A sum is the product, if there is an `x`, and then the sums of the gradient's columns, if they are wanted.
struct Sums<'a, E: Stored> {
    x: Option<Strided<'a, E>>,
    grad: Matrix<'a, E>,
    sums_columns: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Sums<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, sum: &mut [T]) {
        let (product, columns) = sum.split_at_mut(self.x.map_or(0, |x| x.dims[1]) * self.grad.width);
        let (mut spare_x, mut spare_grad) = (Vec::new(), Vec::new());
        // Block by block, so that the column sums find the gradient in cache.
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let block = first..rows.end.min(first + BLOCK_ROWS);
            match self.x {
                // With one input feature, the product is a weighted sum of the gradient's rows.
                Some(x) if x.dims[1] == 1 => self.add_rows(simd, block.clone(), Some(x), product),
                Some(x) => {
                    let [x, grad] = [x, self.grad.strided()].map(|side| side.rows(first, block.len()));
                    multiply(
                        simd,
                        [x.widened(&mut spare_x).transposed(), grad.widened(&mut spare_grad)],
                        product,
                        true,
                    );
                }
                None => {}
            }
            if self.sums_columns {
                self.add_rows(simd, block, None, columns);
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> Sums<'_, E> {
    #[inline(always)]
    fn add_rows<S: Simd>(&self, simd: S, rows: Range<usize>, factors: Option<Strided<E>>, sum: &mut [T]) {
        for row in rows {
            add_scaled(simd, sum, self.grad.onwards(row), factors.map_or(T::one(), |factors| factors.at(row, 0)));
        }
    }
}
