//! A chunk's rows, or sums of them, added into a large matrix.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    aggregate::Sum,
    blocks::{BlockKernel, Blocks},
    lanes::update,
    matrix::{Matrix, words},
    messages::Walk,
    real::Real,
    rows::{reduce_pieces, row_blocks, whole_rows},
    stored::Stored,
    tile::prefetch,
};
use crate::spec::AddRows;

const PREFETCH_ROWS: usize = 6;

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    kernel: AddRows<FlexTensor, FlexTensor>,
) -> FlexTensor {
    let AddRows {
        mut total,
        mut rows,
        ids,
        mut messages,
    } = kernel;
    if !total.is_contiguous() {
        total = total.to_contiguous();
    }
    let ids = words(&ids);
    let (start, end) = total
        .layout()
        .contiguous_offsets()
        .expect("it is contiguous");
    if E::IS_HALF {
        add_halves::<E>(
            &mut total.storage_mut()[start..end],
            Matrix::of(&mut rows),
            ids,
        );
        return total;
    }
    let rows = Matrix::<T>::of(&mut rows);
    let (sums, width) = (&mut total.storage_mut::<T>()[start..end], rows.width);
    match messages.as_mut().map(Walk::of) {
        None => Blocks::even(ids.len(), width).update_at(
            (sums, width),
            ids,
            &Adding {
                ids,
                width,
                terms: rows,
            },
        ),
        Some(walk) => {
            let sum = Sum::plain(walk, rows);
            let pieces = reduce_pieces(walk.csr, width, &sum);
            let terms = whole_rows(walk.csr, width, &sum, &pieces);
            row_blocks(walk.csr, width).update_at(
                (sums, width),
                ids,
                &Adding { ids, width, terms },
            );
        }
    }
    total
}

fn add_halves<E: Stored>(total: &mut [E], rows: Matrix<E>, ids: &[u32]) {
    let [mut sum, mut term] = [(); 2].map(|()| vec![E::Real::of(0.0); rows.width]);
    for (row, &id) in ids.iter().enumerate() {
        let out = &mut total[id as usize * rows.width..][..rows.width];
        E::widen_all(out, &mut sum);
        E::widen_all(rows.row(row), &mut term);
        sum.iter_mut()
            .zip(&term)
            .for_each(|(sum, &term)| *sum = *sum + term);
        E::narrow_all(&sum, out);
    }
}

/// Copies its rows.
impl<T: Real> BlockKernel<T> for Matrix<'_, T> {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, rows: Range<usize>, out: &mut [T]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.width)) {
            out.copy_from_slice(self.row(row));
        }
    }
}

/// Adds the rows that `terms` makes, one at a time, so that they never leave the first cache.
struct Adding<'a, K> {
    ids: &'a [u32],
    width: usize,
    terms: K,
}

impl<K: BlockKernel<T>, T: Real> BlockKernel<T> for Adding<'_, K> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, sums: &mut [T]) {
        let Self { ids, width, terms } = self;
        let (first, mut term) = (ids[rows.start], vec![T::zero(); *width]);
        for row in rows {
            if let Some(upcoming) = ids.get(row + PREFETCH_ROWS) {
                prefetch(sums, (upcoming - first) as usize * width, *width);
            }
            terms.run(simd, row..row + 1, &mut term);
            let sum = &mut sums[(ids[row] - first) as usize * width..][..*width];
            update(
                simd,
                sum,
                [&term],
                #[inline(always)]
                |sum, [term]| sum + term,
            );
        }
    }
}
