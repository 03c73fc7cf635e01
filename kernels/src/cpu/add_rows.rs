//! A chunk's rows, or sums of them, added into a large matrix.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    runtime::{
        blocks::{BlockKernel, Blocks, Job},
        lanes::update,
        level::SimdLevel,
        matrix::{Matrix, words},
        messages::Walk,
        prefetch::Prefetch,
        real::Real,
        rows::reduce_with,
        stored::Stored,
        tile::prefetch,
    },
    sum::Sum,
};
use crate::spec::AddRows;

/// About how many elements are made before they are added. They stay in the first-level cache.
const BATCH_ELEMENTS: usize = 1 << 12;
const PREFETCH_ROWS: usize = 8;

pub(super) fn run<T: Real, E: Stored<Real = T>>(kernel: AddRows<FlexTensor, FlexTensor>) -> FlexTensor {
    let AddRows { mut total, mut rows, ids, mut messages } = kernel;
    if !total.is_contiguous() {
        total = total.to_contiguous();
    }
    let ids = words(&ids);
    let (start, end) = total.layout().contiguous_offsets().expect("it is contiguous");
    if E::IS_HALF {
        add_halves::<E>(&mut total.storage_mut()[start..end], Matrix::of(&mut rows), ids);
        return total;
    }
    let rows = Matrix::<T>::of(&mut rows);
    let (sums, width) = (&mut total.storage_mut::<T>()[start..end], rows.width);
    match messages.as_mut().map(Walk::of) {
        None => add(Blocks::even(ids.len(), width), (sums, width), ids, &rows),
        Some(walk) => {
            let sum = Sum::plain(walk, rows);
            Prefetch::tuned(walk.csr, width * size_of::<T>(), |prefetch| {
                reduce_with(walk.csr, width, &sum, prefetch, |blocks, terms| add(blocks, (sums, width), ids, terms));
            });
        }
    }
    total
}

fn add<T: Real>(blocks: Blocks, (sums, width): (&mut [T], usize), ids: &[u32], terms: &dyn Job<T>) {
    let mut adding = Adding { ids, width, terms, is_split: true };
    if ids.is_sorted() {
        return blocks.update_at((sums, width), ids, &adding);
    }
    // Threads cannot each borrow a stretch of the sums.
    adding.is_split = false;
    adding.call(SimdLevel::current(), 0..ids.len(), sums, &mut []);
}

fn add_halves<E: Stored>(total: &mut [E], rows: Matrix<E>, ids: &[u32]) {
    let [mut sum, mut term] = [(); 2].map(|()| vec![E::Real::of(0.0); rows.width]);
    for (row, &id) in ids.iter().enumerate() {
        let out = &mut total[id as usize * rows.width..][..rows.width];
        E::widen_all(out, &mut sum);
        E::widen_all(rows.row(row), &mut term);
        sum.iter_mut().zip(&term).for_each(|(sum, &term)| *sum = *sum + term);
        E::narrow_all(&sum, out);
    }
}

/// Copies its rows.
impl<T: Real> BlockKernel for Matrix<'_, T> {
    type Real = T;
    type Levels = T;

    #[inline(always)]
    fn run<S: Simd>(&self, _: S, rows: Range<usize>, out: &mut [T]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.width)) {
            out.copy_from_slice(self.row(row));
        }
    }
}

/// Adds the rows that `terms` makes, a few at a time.
struct Adding<'a, T> {
    ids: &'a [u32],
    width: usize,
    terms: &'a dyn Job<T>,
    /// Whether the sums start at the row of a block's first id.
    is_split: bool,
}

impl<T: Real> Job<T> for Adding<'_, T> {
    fn call(&self, level: SimdLevel, rows: Range<usize>, sums: &mut [T], tally: &mut [T]) {
        let Self { ids, width, .. } = *self;
        let first = if self.is_split { ids[rows.start] } else { 0 };
        let step = (BATCH_ELEMENTS / width).clamp(1, rows.len().max(1));
        let mut space = vec![T::zero(); step * width];
        for start in rows.clone().step_by(step) {
            let batch = start..rows.end.min(start + step);
            // Neither a copy nor a sum with a head for each run of features reads what was there.
            let terms = &mut space[..batch.len() * width];
            self.terms.call(level, batch.clone(), terms, tally);
            let scatter = Scatter { ids, first, terms: Matrix::packed(terms, [batch.len(), width]) };
            scatter.run_at(level, batch, sums);
        }
    }
}

struct Scatter<'a, T> {
    ids: &'a [u32],
    first: u32,
    terms: Matrix<'a, T>,
}

impl<T: Real> BlockKernel for Scatter<'_, T> {
    type Real = T;
    type Levels = T;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, sums: &mut [T]) {
        let width = self.terms.width;
        for (place, id) in self.ids[rows.clone()].iter().enumerate() {
            if let Some(upcoming) = self.ids.get(rows.start + place + PREFETCH_ROWS) {
                prefetch(sums, (upcoming - self.first) as usize * width, width);
            }
            update(
                simd,
                &mut sums[(id - self.first) as usize * width..][..width],
                [self.terms.onwards(place)],
                #[inline(always)]
                |sum, [term]| sum + term,
            );
        }
    }
}
