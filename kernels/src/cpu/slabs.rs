//! Aggregations of wide features, one slab of columns at a time.
//!
//! If all features do not fit in the last-level cache but a few columns do, it can pay to copy those columns and to walk
//! the edges once for each such slab. Whether it does depends on how fast memory delivers random rows, which differs
//! widely between machines, so both ways are timed. Each element is the same chain of operations either way, so the
//! results have the same bits.

use std::{fs, ops::Range, panic::Location, sync::LazyLock};

use burn_flex::FlexTensor;

use super::runtime::{
    autotune::{Autotuner, Sizes},
    blocks::{Blocks, Job},
    buffer::{Buffer, LINE_BYTES},
    level::SimdLevel,
    matrix::Matrix,
    messages::Walk,
    prefetch::Prefetch,
    real::Real,
    rows::{RowKernel, reduce_to, reduce_with},
    stored::Stored,
    tile::prefetch,
    weights::Weights,
};
use crate::{forced::Forced, storage::Output};

/// The size of the largest slab. It must stay in the last-level cache beside the edges and the output, and a larger
/// cache than this calls for is usually shared with other programs.
pub(super) const MOST_SLAB_BYTES: usize = 12 << 20;
/// Features smaller than this are largely in the cache as they are.
const LEAST_BYTES: usize = 40 << 20;
/// With at least this many slabs, the copy adds little to the memory of the features.
const LEAST_SLABS: usize = 8;
/// A copy pays only if each of its rows is read many times. At a mean degree of 5, slabs take a third longer.
pub(super) const LEAST_DEGREE: usize = 12;
/// How many rows ahead a slab's columns of the output are prefetched.
const ROWS_AHEAD: usize = 32;

/// The size of the third-level cache, as Linux reports it. Where it is unknown there are no slabs, since one that does
/// not fit is slower than none.
static CACHE_BYTES: LazyLock<Option<usize>> = LazyLock::new(|| {
    let size = fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
    Some(size.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
});

/// Aggregations that share their timings: those of one kernel, at about the same sizes and on as many threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Similar {
    kernel: &'static Location<'static>,
    is_normalised: bool,
    sizes: Sizes,
}

static TUNER: Autotuner<Similar> = Autotuner::new();

/// Runs an aggregation of `x`, in slabs if that is faster than one walk. `write` gets each slab with its part of `x`,
/// and returns the output with that slab's columns written.
#[track_caller]
pub(super) fn by_slabs<T: Real, E: Stored<Real = T>>(
    (walk, column_scales): (Walk<E>, Option<&[T]>),
    x: Matrix<E>,
    output: Output,
    write: impl Fn(Slab<E>, Matrix<E>) -> FlexTensor,
) -> FlexTensor {
    let run = |slab_bytes: Option<usize>| {
        let Some(bytes) = slab_bytes else {
            return write(Slab { walk, column_scales, first: 0, total: None, output }, x);
        };
        let (slabs, mut total, mut space) = (Slabs::new(walk, bytes / size_of::<E>(), column_scales), None, None);
        for columns in slabs.columns(x.width) {
            let (first, (walk, x)) = (columns.start, slabs.copy(x, columns, &mut space));
            total = Some(write(Slab { walk, column_scales: None, first, total, output }, x));
        }
        total.expect("the features have columns")
    };
    // Slabs would need a sorted copy of such weights, on top of the per-edge values and gradients that the step holds.
    let has_unsorted_weights = walk.weights.is_some() && walk.order.is_some();
    if E::IS_HALF || walk.heads != 1 || x.width == 0 || has_unsorted_weights {
        return run(None);
    }
    if let Some(bytes) = Forced::current().slab_bytes {
        return run(Some(bytes));
    }
    let (edges, row_bytes) = (walk.csr.columns.len(), x.width * size_of::<E>());
    let Some(bytes) = slab_bytes(walk.csr.columns, [x.rows, row_bytes], || *CACHE_BYTES) else {
        return run(None);
    };
    let similar = Similar {
        kernel: Location::caller(),
        is_normalised: column_scales.is_some(),
        sizes: Sizes::new(x.rows, edges, row_bytes),
    };
    TUNER.run(similar, edges, |uses_slabs| run(uses_slabs.then_some(bytes)))
}

/// The walks of one aggregation over the slabs of its features, which have one head and full precision.
pub(super) struct Slabs<'a, E: Stored> {
    walk: Walk<'a, E>,
    /// The columns in a slab.
    width: usize,
    /// The edge weights in the order of the CSR, unless the walk's own are.
    weights: Option<Buffer<E::Real>>,
}

impl<'a, T: Real, E: Stored<Real = T>> Slabs<'a, E> {
    /// Each edge's weight is multiplied by its column's scale.
    pub fn new(walk: Walk<'a, E>, width: usize, column_scales: Option<&[T]>) -> Self {
        let is_copied = column_scales.is_some() || (walk.weights.is_some() && walk.order.is_some());
        let copy = || Blocks::even(walk.csr.columns.len(), 1).build(1, &CopyWeights { walk, column_scales });
        Self { walk, width, weights: is_copied.then(copy) }
    }

    /// The columns of each slab of this many features.
    pub fn columns(&self, features: usize) -> impl Iterator<Item = Range<usize>> {
        (0..features)
            .step_by(self.width)
            .map(move |first| first..features.min(first + self.width))
    }

    /// The walk over one slab, and a copy of that slab of `x`. The next copy reuses the `space`.
    pub fn copy<'s>(
        &'s self,
        x: Matrix<E>,
        columns: Range<usize>,
        space: &'s mut Option<FlexTensor>,
    ) -> (Walk<'s, E>, Matrix<'s, E>) {
        let mut walk = Walk { channels: columns.len(), ..self.walk };
        if let Some(weights) = &self.weights {
            (walk.weights, walk.order) = (Some(Weights::of_column(weights)), None);
        }
        let shape = Output { shape: [x.rows, self.width], dtype: E::dtype() };
        let job = CopyRows(x.columns(columns.start, columns.len()));
        let copy = Blocks::even(x.rows, self.width).add_to::<E>(space.take(), shape, &job);
        (walk, Matrix::of(space.insert(copy)).columns(0, columns.len()))
    }
}

/// The bytes in a row of a slab, unless one walk over the edges' `columns` is faster on any machine.
fn slab_bytes(
    columns: &[u32],
    [rows, row_bytes]: [usize; 2],
    cache_bytes: impl Fn() -> Option<usize>,
) -> Option<usize> {
    if rows * row_bytes < LEAST_BYTES || columns.len() < LEAST_DEGREE * rows {
        return None;
    }
    let room = MOST_SLAB_BYTES.min(cache_bytes()? / 2);
    let fits = |&bytes: &usize| rows * bytes <= room && LEAST_SLABS * bytes <= row_bytes;
    // A slab of one line would touch two in each row that does not start on a line, which costs more than it saves.
    let narrowest = row_bytes.is_multiple_of(LINE_BYTES).then_some(LINE_BYTES);
    let bytes = [2 * LINE_BYTES].into_iter().chain(narrowest).find(fits)?;
    is_scattered(columns, room / row_bytes).then_some(bytes)
}

/// Whether most edges lie outside a window of `reach` columns around an edge shortly before them. If not, as in a mesh
/// or a batch of small graphs, one walk finds its rows in the cache already.
fn is_scattered(columns: &[u32], reach: usize) -> bool {
    const SAMPLES: usize = 64;
    const SHORTLY: usize = 100;
    let sampled = columns.iter().zip(columns.iter().skip(SHORTLY)).step_by(columns.len().div_ceil(SAMPLES));
    sampled.filter(|(earlier, later)| earlier.abs_diff(**later) as usize > reach / 2).count() > SAMPLES / 2
}

/// One slab's share of the output, which may be all of it.
pub(super) struct Slab<'a, E: Stored> {
    pub walk: Walk<'a, E>,
    /// The scales of the CSR's columns, unless the walk's weights include them.
    pub column_scales: Option<&'a [E::Real]>,
    /// Its first column.
    pub first: usize,
    /// The output, with the columns of the earlier slabs.
    total: Option<FlexTensor>,
    output: Output,
}

impl<T: Real, E: Stored<Real = T>> Slab<'_, E> {
    /// Its columns of a matrix that is as wide as the output.
    pub fn columns<'m>(&self, matrix: Matrix<'m, E>) -> Matrix<'m, E> {
        matrix.columns(self.first, self.walk.width())
    }

    #[track_caller]
    pub fn reduce(self, kernel: &impl RowKernel<T>) -> FlexTensor {
        let (csr, width) = (self.walk.csr, self.walk.width());
        if width == self.output.shape[1] {
            return reduce_to::<E>(csr, self.output, kernel);
        }
        reduce_with(csr, width, kernel, Prefetch::WholeRows, |blocks, states| {
            let job = WriteColumns { states, columns: self.first..self.first + width };
            blocks.add_to::<E>(self.total, self.output, &job)
        })
    }
}

/// Writes adjacent slabs into the output, from the column `first` on.
pub(super) fn write_slabs<T: Real>(
    total: Option<FlexTensor>,
    output: Output,
    first: usize,
    slabs: &[Matrix<T>],
) -> FlexTensor {
    let width = slabs.iter().map(|slab| slab.width).sum();
    Blocks::even(output.shape[0], width).add_to::<T>(total, output, &WriteSlabs { first, slabs })
}

/// Copies a cache line or two, which takes less time than a call to `memcpy`.
#[inline(always)]
fn copy_short<T: Real>(values: &[T], out: &mut [T]) {
    const RUN: usize = 16;
    match (values.as_chunks::<RUN>(), out.as_chunks_mut::<RUN>().0) {
        (([only], []), [out, ..]) => *out = *only,
        (([first, second], []), [out, next, ..]) => (*out, *next) = (*first, *second),
        _ => out[..values.len()].copy_from_slice(values),
    }
}

struct CopyRows<'a, E>(Matrix<'a, E>);

impl<T: Real, E: Stored<Real = T>> Job<T> for CopyRows<'_, E> {
    fn call(&self, _: SimdLevel, rows: Range<usize>, out: &mut [T], _: &mut [T]) {
        for (row, out) in rows.clone().zip(out.chunks_exact_mut(out.len() / rows.len())) {
            copy_short(bytemuck::cast_slice(self.0.row(row)), out);
        }
    }

    /// The columns after a narrower last slab are never used.
    fn overwrites(&self) -> bool {
        true
    }
}

struct CopyWeights<'a, E: Stored> {
    walk: Walk<'a, E>,
    column_scales: Option<&'a [E::Real]>,
}

impl<T: Real, E: Stored<Real = T>> Job<T> for CopyWeights<'_, E> {
    fn call(&self, _: SimdLevel, positions: Range<usize>, out: &mut [T], _: &mut [T]) {
        let Self { walk, column_scales } = *self;
        for (position, out) in positions.zip(out) {
            let scale = column_scales.map_or(T::one(), |scales| scales[walk.csr.columns[position] as usize]);
            *out = walk.weight(position, 0) * scale;
        }
    }

    fn overwrites(&self) -> bool {
        true
    }
}

/// Overwrites some columns of the output.
struct WriteColumns<'a, T> {
    states: &'a dyn Job<T>,
    columns: Range<usize>,
}

impl<T: Real> Job<T> for WriteColumns<'_, T> {
    fn call(&self, level: SimdLevel, rows: Range<usize>, out: &mut [T], tally: &mut [T]) {
        let (width, stride) = (self.columns.len(), out.len() / rows.len());
        let mut states = vec![T::zero(); rows.len() * width];
        self.states.call(level, rows, &mut states, tally);
        copy_columns(&states, width, (&mut out[self.columns.start..], stride));
    }

    /// No columns are read before all have been written.
    fn overwrites(&self) -> bool {
        true
    }
}

struct WriteSlabs<'a, T> {
    first: usize,
    slabs: &'a [Matrix<'a, T>],
}

impl<T: Real> Job<T> for WriteSlabs<'_, T> {
    fn call(&self, _: SimdLevel, rows: Range<usize>, out: &mut [T], _: &mut [T]) {
        let (mut first, stride) = (self.first, out.len() / rows.len());
        for slab in self.slabs {
            let values = &slab.onwards(rows.start)[..rows.len() * slab.width];
            copy_columns(values, slab.width, (&mut out[first..], stride));
            first += slab.width;
        }
    }

    /// No columns are read before all have been written.
    fn overwrites(&self) -> bool {
        true
    }
}

/// Copies rows of `width` values to the start of rows that are `stride` apart.
#[inline(always)]
fn copy_columns<T: Real>(values: &[T], width: usize, (out, stride): (&mut [T], usize)) {
    for (row, values) in values.chunks_exact(width).enumerate() {
        prefetch(out, (row + ROWS_AHEAD) * stride, width);
        copy_short(values, &mut out[row * stride..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_scattered_features_with_many_edges_get_slabs_that_fit_the_cache() {
        let columns = |rows: usize, degree: usize, column: fn(usize) -> usize| {
            Vec::from_iter((0..rows * degree).map(|edge| (column(edge) % rows) as u32))
        };
        let scattered: fn(usize) -> usize = |edge| edge * edge % 1_000_003 * 7919;
        let mesh: fn(usize) -> usize = |edge| edge / 14 + edge % 14 * 50;
        let cases = [
            ((170_000, 512), 14, scattered, 32, Some(64)),
            ((40_000, 2048), 14, scattered, 32, Some(128)),
            ((170_000, 512), 14, mesh, 32, None),
            ((170_000, 512), 5, scattered, 32, None),
            ((170_000, 512), 14, scattered, 8, None),
            ((170_000, 520), 14, scattered, 32, None),
            ((170_000, 320), 14, scattered, 32, None),
            ((20_000, 512), 14, scattered, 32, None),
            ((400_000, 512), 14, scattered, 256, None),
        ];
        for (number, ((rows, row_bytes), degree, column, cache_mib, expected)) in cases.into_iter().enumerate() {
            let actual = slab_bytes(&columns(rows, degree, column), [rows, row_bytes], || Some(cache_mib << 20));
            assert_eq!(actual, expected, "case {number}");
        }
    }
}
