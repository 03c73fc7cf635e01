//! Work split into blocks of rows, across threads and at the chosen SIMD level.

use std::{mem::MaybeUninit, ops::Range};

use burn_flex::FlexTensor;
use pulp::{Simd, WithSimd};

use super::{
    buffer::{Buffer, Reserved, arbitrary, zeroed},
    level::{Levels, SimdLevel},
    matrix::Strided,
    real::Real,
    stored::Stored,
    tally::Tally,
    threads::for_each,
};
use crate::storage::Output;

/// About how many elements a block touches: enough to pay for waking a thread, and few enough
/// that its output stays in the second-level cache.
const BLOCK_ELEMENTS: usize = 1 << 16;

/// Work on a block of whole output rows.
pub(crate) trait BlockKernel: Sync + Sized {
    /// The type that it computes in.
    type Real: Real;
    /// The levels that it is compiled for: usually the type that its matrices are stored in.
    type Levels: Levels;

    /// Gets `out` as zeros, unless it is rewriting a tensor or it [`overwrites`](Self::overwrites).
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [Self::Real]);

    /// Whether it writes all of `out` before it reads any, so that new memory need not be zeroed first.
    fn overwrites(&self) -> bool {
        false
    }

    /// [`run`](Self::run) at a level, which compiles it for each.
    ///
    /// The compiler places a provided method beside the type that implements it. So kernels land in
    /// different codegen units, where a free function would put all in one, for one core to compile.
    #[inline(never)]
    fn run_at(&self, level: SimdLevel, rows: Range<usize>, out: &mut [Self::Real]) {
        level.dispatch::<Self::Levels, _>(Call { kernel: self, rows, out });
    }
}

struct Call<'a, K, T> {
    kernel: &'a K,
    rows: Range<usize>,
    out: &'a mut [T],
}

impl<K: BlockKernel<Real = T>, T: Real> WithSimd for Call<'_, K, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.kernel.run(simd, self.rows, self.out);
    }
}

/// A kernel as threads call it. It is passed as `dyn`, so that the scheduling is not compiled for each kernel.
pub(crate) trait Job<T: Real>: Sync {
    /// `tally` is empty unless the kernel adds to a [`Tally`].
    fn call(&self, level: SimdLevel, rows: Range<usize>, out: &mut [T], tally: &mut [T]);

    /// See [`BlockKernel::overwrites`].
    fn overwrites(&self) -> bool {
        false
    }
}

impl<K: BlockKernel<Real = T>, T: Real> Job<T> for K {
    fn call(&self, level: SimdLevel, rows: Range<usize>, out: &mut [T], _: &mut [T]) {
        self.run_at(level, rows, out);
    }

    fn overwrites(&self) -> bool {
        BlockKernel::overwrites(self)
    }
}

/// The width of an output, and a block of it in half precision or in the working type.
type Place<'a, E> = (usize, &'a mut [MaybeUninit<E>], &'a mut [MaybeUninit<<E as Stored>::Real>]);

/// Consecutive ranges of rows of about equal cost. They never depend on the number of threads.
pub(crate) struct Blocks(Vec<Range<usize>>);

impl Blocks {
    /// `cost_before(row)` counts the visits, each to `width` elements, made before that row.
    pub fn by_cost(rows: usize, width: usize, cost_before: impl Fn(usize) -> usize) -> Self {
        // A narrow row costs as much as a full register.
        let budget = (BLOCK_ELEMENTS / width.max(8)).max(1);
        let mut blocks = Vec::new();
        let mut start = 0;
        while start < rows {
            let limit = cost_before(start) + budget;
            let (mut low, mut high) = (start + 1, rows.min(start + budget));
            while low < high {
                let middle = low.midpoint(high);
                if cost_before(middle) < limit { low = middle + 1 } else { high = middle }
            }
            blocks.push(start..low);
            start = low;
        }
        Self(blocks)
    }

    pub fn even(rows: usize, width: usize) -> Self {
        Self::by_cost(rows, width, |row| row)
    }

    pub fn of_size(rows: usize, size: usize) -> Self {
        Self((0..rows).step_by(size).map(|start| start..rows.min(start + size)).collect())
    }

    /// A new matrix. A block that must be zeroed is zeroed just before the kernel fills it, so it is in cache.
    pub fn build<T: Real>(self, width: usize, kernel: &dyn Job<T>) -> Buffer<T> {
        let (mut reserved, level) = (Reserved::new(self.rows() * width), SimdLevel::current());
        let prepared = if kernel.overwrites() { arbitrary } else { zeroed };
        self.split(reserved.space(), width, |rows, out| kernel.call(level, rows, prepared(out), &mut []));
        // SAFETY: `split` checks that the blocks cover the buffer, and each was initialised.
        unsafe { reserved.written() }
    }

    /// [`build`](Self::build) as a tensor. Half precision is narrowed block by block.
    pub fn write<E: Stored>(self, output: Output, kernel: &dyn Job<E::Real>) -> FlexTensor {
        if output.is_half::<E>() {
            self.write_split::<E>(&[output], kernel, None).remove(0)
        } else {
            self.build(output.shape[1], kernel).into_tensor(output.shape)
        }
    }

    /// New tensors, whose rows the kernel writes side by side.
    pub fn write_split<E: Stored>(
        self,
        outputs: &[Output],
        kernel: &dyn Job<E::Real>,
        tally: Option<&mut Tally<E::Real>>,
    ) -> Vec<FlexTensor> {
        // Each output uses one of its two buffers.
        let reserve = |output: &Output| {
            let len = self.rows() * output.shape[1];
            let half = if output.is_half::<E>() { len } else { 0 };
            (Reserved::<E>::new(half), Reserved::<E::Real>::new(len - half))
        };
        let mut reserved: Vec<_> = outputs.iter().map(reserve).collect();
        let mut tasks: Vec<_> = self.0.iter().map(|rows| (rows.clone(), Vec::new())).collect();
        for ((half, wide), output) in reserved.iter_mut().zip(outputs) {
            let width = output.shape[1];
            let half_width = if output.is_half::<E>() { width } else { 0 };
            let parts = self
                .parts(half.space(), half_width)
                .into_iter()
                .zip(self.parts(wide.space(), width - half_width));
            for ((_, outs), ((_, half), (_, wide))) in tasks.iter_mut().zip(parts) {
                outs.push((width, half, wide));
            }
        }
        let (whole, level) = (outputs.iter().map(|output| output.shape[1]).sum::<usize>(), SimdLevel::current());
        let run = |(rows, outs): (Range<usize>, Vec<Place<E>>), tally: &mut [E::Real]| {
            let (mut joined, mut first) = (vec![E::Real::of(0.0); rows.len() * whole], 0);
            kernel.call(level, rows, &mut joined, tally);
            for (width, half, wide) in outs {
                // A lone output is one run.
                let [width, stride] = if width == whole { [joined.len(); 2] } else { [width, whole] };
                let runs = joined.chunks_exact(stride).map(|row| &row[first..first + width]);
                for (out, run) in zeroed(half).chunks_exact_mut(width).zip(runs.clone()) {
                    E::narrow_all(run, out);
                }
                for (out, run) in wide.chunks_exact_mut(width).zip(runs) {
                    out.write_copy_of_slice(run);
                }
                first += width;
            }
        };
        match tally {
            Some(tally) => tally.run(tasks, run),
            None => for_each(tasks, |task| run(task, &mut [])),
        }
        let finish = |((half, wide), output): ((Reserved<E>, Reserved<E::Real>), &Output)| {
            // SAFETY: `parts` checks that the blocks cover each buffer, and each of their rows is written.
            unsafe {
                if output.is_half::<E>() {
                    half.written().into_tensor(output.shape)
                } else {
                    wide.written().into_tensor(output.shape)
                }
            }
        };
        reserved.into_iter().zip(outputs).map(finish).collect()
    }

    /// Runs the kernel on the contents of `tensor`: in place if nothing else holds its buffer, and
    /// otherwise on a copy made block by block.
    pub fn rewrite<E: Stored>(self, mut tensor: FlexTensor, output: Output, kernel: &dyn Job<E::Real>) -> FlexTensor {
        if tensor.dtype() == output.dtype
            && let Some((start, end)) = tensor.layout().contiguous_offsets()
            && let Some(values) = tensor.try_storage_mut::<E>()
        {
            let level = SimdLevel::current();
            self.split(&mut values[start..end], output.shape[1], |rows, out| {
                if !E::IS_HALF {
                    return kernel.call(level, rows, bytemuck::cast_slice_mut(out), &mut []);
                }
                let mut wide = vec![E::Real::of(0.0); out.len()];
                E::widen_all(out, &mut wide);
                kernel.call(level, rows, &mut wide, &mut []);
                E::narrow_all(&wide, out);
            });
            return tensor;
        }
        let source = Strided::<E>::of(&mut tensor);
        self.write::<E>(output, &CopyFirst { source, kernel })
    }

    /// Runs a kernel that adds to its rows, which start from `addend` or else from zeros.
    pub fn add_to<E: Stored>(
        self,
        addend: Option<FlexTensor>,
        output: Output,
        kernel: &dyn Job<E::Real>,
    ) -> FlexTensor {
        match addend {
            Some(addend) => self.rewrite::<E>(addend, output, kernel),
            None => self.write::<E>(output, kernel),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn rows(&self) -> usize {
        self.0.last().map_or(0, |block| block.end)
    }

    /// Runs the kernel on the stretch of `matrix` from row `ids[start]` of each block to the next
    /// block's. The ids ascend.
    pub fn update_at<T: Real>(self, (matrix, width): (&mut [T], usize), ids: &[u32], kernel: &dyn Job<T>) {
        let (mut rest, level, mut parts) = (matrix, SimdLevel::current(), Vec::new());
        for rows in self.0.into_iter().rev() {
            let out = rest.split_off_mut(ids[rows.start] as usize * width..);
            parts.push((rows, out.expect("the ids ascend")));
        }
        for_each(parts, |(rows, out)| kernel.call(level, rows, out, &mut []));
    }

    /// Runs a kernel that has no output rows of its own.
    pub fn visit<T: Real>(self, kernel: &dyn Job<T>) {
        self.build(0, kernel);
    }

    fn split<E: Send>(self, all: &mut [E], width: usize, body: impl Fn(Range<usize>, &mut [E]) + Sync) {
        for_each(self.parts(all, width), |(rows, part)| body(rows, part));
    }

    fn parts<'a, E>(&self, mut rest: &'a mut [E], width: usize) -> Vec<(Range<usize>, &'a mut [E])> {
        let mut parts = Vec::with_capacity(self.0.len());
        for rows in &self.0 {
            let part = rest.split_off_mut(..rows.len() * width).expect("the blocks fit the buffer");
            parts.push((rows.clone(), part));
        }
        assert!(rest.is_empty(), "the blocks cover the buffer");
        parts
    }
}

impl Output {
    #[inline(always)]
    pub(crate) fn is_half<E: Stored>(&self) -> bool {
        E::IS_HALF && self.dtype == E::dtype()
    }
}

struct CopyFirst<'a, E: Stored> {
    source: Strided<'a, E>,
    kernel: &'a dyn Job<E::Real>,
}

impl<T: Real, E: Stored<Real = T>> Job<T> for CopyFirst<'_, E> {
    fn call(&self, level: SimdLevel, rows: Range<usize>, out: &mut [T], tally: &mut [T]) {
        self.source.rows(rows.start, rows.len()).widen_into(out);
        self.kernel.call(level, rows, out, tally);
    }

    fn overwrites(&self) -> bool {
        true
    }
}
