//! Sums of wide features, one slab of columns at a time.
//!
//! The last-level cache delivers random rows about four times as fast as memory. If all features do not fit in it but a
//! few columns do, it pays to copy those columns and to walk the edges once for each such slab. Each element is the same
//! chain of multiply-adds as without slabs, so the results have the same bits.

use std::ops::Range;

use burn_flex::FlexTensor;

use super::{
    epilogue::BoundEpilogue,
    runtime::{
        blocks::{Blocks, Job},
        buffer::LINE_BYTES,
        level::SimdLevel,
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::{reduce_pieces, row_blocks, whole_rows},
        stored::Stored,
        tile::prefetch,
    },
    sum::Sum,
};
use crate::storage::Output;

/// The width of a slab. With one cache line, the walks over the edges cost as much as the cache saves.
const ROW_BYTES: usize = 2 * LINE_BYTES;
/// The size of the largest slab, which stays in the last-level cache beside the edges and the output.
const MOST_SLAB_BYTES: usize = 12 << 20;
/// Features smaller than this are largely in the cache as they are.
const LEAST_BYTES: usize = 40 << 20;
/// With at least this many slabs, the copy adds little to the memory of the features.
const LEAST_SLABS: usize = 8;
/// A copy pays only if each of its rows is read many times. At a mean degree of 5, slabs take a third longer.
const LEAST_DEGREE: usize = 12;
/// Slabs cover a multiple of the SpMM's widest tile, so that the columns after them are tiled as they are without slabs.
const WIDEST_TILE: usize = 128;
/// How many rows ahead a slab's part of a whole row is prefetched.
const ROWS_AHEAD: usize = 16;

pub(super) fn suits<E: Stored>(walk: &Walk<E>, x: Matrix<E>) -> bool {
    let row_bytes = x.width * size_of::<E>();
    // Each slab would gather such weights again, which costs as much as the cache saves.
    let has_unordered_weights = walk.weights.is_some() && walk.order.is_some();
    !E::IS_HALF
        && !has_unordered_weights
        && walk.heads == 1
        && row_bytes >= LEAST_SLABS * ROW_BYTES
        && x.rows * row_bytes >= LEAST_BYTES
        && x.rows * ROW_BYTES <= MOST_SLAB_BYTES
        && walk.csr.columns.len() >= LEAST_DEGREE * x.rows
}

pub(super) fn sum<T: Real, E: Stored<Real = T>>(whole: &Sum<E>, output: Output) -> FlexTensor {
    let (x, csr, step) = (whole.x.matrix, whole.walk.csr, ROW_BYTES / size_of::<E>());
    let covered = x.width / WIDEST_TILE * WIDEST_TILE;
    let write_columns = |total: Option<FlexTensor>, first: usize, features: Matrix<E>| {
        let (part, width) = (whole.of_columns(features), features.width);
        let pieces = reduce_pieces(csr, width, &part);
        let job = WriteColumns {
            sums: &whole_rows(csr, width, &part, &pieces),
            columns: first..first + width,
            epilogue: (first + width == x.width).then_some(&whole.epilogue),
        };
        Some(row_blocks(csr, width).add_to::<E>(total, output, &job))
    };
    let mut total = None;
    for first in (0..covered).step_by(step) {
        let shape = Output { shape: [x.rows, step], dtype: E::dtype() };
        let mut slab = Blocks::even(x.rows, step).write::<E>(shape, &CopyRows(x.columns(first, step)));
        total = write_columns(total, first, Matrix::of(&mut slab));
    }
    if covered < x.width {
        total = write_columns(total, covered, x.columns(covered, x.width - covered));
    }
    total.expect("the features have columns")
}

struct CopyRows<'a, E>(Matrix<'a, E>);

impl<T: Real, E: Stored<Real = T>> Job<T> for CopyRows<'_, E> {
    fn call(&self, _: SimdLevel, rows: Range<usize>, out: &mut [T], _: &mut [T]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.0.width)) {
            self.0.prefetch_row(row + ROWS_AHEAD);
            E::widen_all(self.0.row(row), out);
        }
    }

    fn overwrites(&self) -> bool {
        true
    }
}

/// Overwrites some columns of the output with their sums.
struct WriteColumns<'a, T> {
    sums: &'a dyn Job<T>,
    columns: Range<usize>,
    /// It needs whole rows, so only the last columns have it.
    epilogue: Option<&'a BoundEpilogue<'a, T>>,
}

impl<T: Real> Job<T> for WriteColumns<'_, T> {
    fn call(&self, level: SimdLevel, rows: Range<usize>, out: &mut [T], tally: &mut [T]) {
        let (width, stride) = (self.columns.len(), out.len() / rows.len());
        let mut sums = vec![T::zero(); rows.len() * width];
        self.sums.call(level, rows.clone(), &mut sums, tally);
        for (row, sums) in sums.chunks_exact(width).enumerate() {
            let first = row * stride + self.columns.start;
            prefetch(out, first + ROWS_AHEAD * stride, width);
            out[first..first + width].copy_from_slice(sums);
        }
        if let Some(epilogue) = self.epilogue {
            epilogue.call(level, rows, out, tally);
        }
    }

    /// No columns are read before all have been written.
    fn overwrites(&self) -> bool {
        true
    }
}
