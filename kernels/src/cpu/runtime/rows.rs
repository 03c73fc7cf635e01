//! Reductions over the rows of a CSR, with hubs split into pieces.

use std::ops::Range;

use burn::tensor::Element;
use burn_flex::FlexTensor;
use burn_gnn_graph::{CsrView, PIECE_EDGES};
use pulp::{Simd, WithSimd};

use super::{
    blocks::{Blocks, Job},
    buffer::Buffer,
    lanes::update,
    level::{Levels, SimdLevel},
    matrix::Matrix,
    prefetch::Prefetch,
    real::Real,
    span::{SelfLoops, Span, Spans},
    stored::Stored,
    tally::Tally,
};
use crate::storage::Output;

/// A reduction whose state is one output row.
pub(crate) trait RowKernel<T: Real>: Sync + Sized {
    /// The levels that it is compiled for: usually the type that its matrices are stored in.
    type Levels: Levels;

    /// Whether `fold` writes all of its states before it reads any. If not, they start as zeros.
    const OVERWRITES: bool = false;

    /// Writes the state of each row of a span. `tally` is empty unless the kernel adds to a [`Tally`].
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], tally: &mut [T]);

    /// The level at which it runs fastest.
    fn level(&self, widest: SimdLevel) -> SimdLevel {
        widest
    }

    /// Whether it reads a span's gathered features only once, so that they need not stay in the cache.
    fn has_one_pass(&self) -> bool {
        false
    }

    fn self_loops(&self) -> SelfLoops {
        SelfLoops::default()
    }

    /// Adds the state of a later piece.
    #[inline(always)]
    fn merge<S: Simd>(&self, simd: S, state: &mut [T], piece: &[T]) {
        update(
            simd,
            state,
            [piece],
            #[inline(always)]
            |sum, [piece]| sum + piece,
        );
    }

    /// Turns the states of whole rows into their results.
    #[inline(always)]
    fn finish<S: Simd>(&self, _simd: S, _rows: Range<usize>, _states: &mut [T]) {}

    /// Compiles the reduction for each level, in the codegen unit of the kernel's own module. See
    /// [`BlockKernel::run_at`](super::blocks::BlockKernel::run_at).
    #[inline(never)]
    fn reduce_at(level: SimdLevel, block: Block<Self, T>) {
        level.dispatch::<Self::Levels, _>(block);
    }
}

/// Reduces every row to `width` values. Each row has one owner, and pieces merge in order.
pub(crate) fn reduce<T: Real>(csr: CsrView, width: usize, kernel: &impl RowKernel<T>) -> Buffer<T> {
    reduce_with(csr, width, kernel, Prefetch::WholeRows, |blocks, rows| blocks.build(width, rows))
}

/// Reduces the pieces of hubs, and then hands `write` the blocks of rows and the job that reduces them.
pub(crate) fn reduce_with<T: Real, R>(
    csr: CsrView,
    width: usize,
    kernel: &impl RowKernel<T>,
    prefetch: Prefetch,
    write: impl FnOnce(Blocks, &dyn Job<T>) -> R,
) -> R {
    let stage = Stage { csr, width, kernel, prefetch, pieces: None };
    let pieces = piece_blocks(csr, width).build(width, &stage);
    write(row_blocks(csr, width), &Stage { pieces: Some(&pieces), ..stage })
}

/// [`reduce`] into a tensor.
#[track_caller]
pub(crate) fn reduce_to<E: Stored>(csr: CsrView, output: Output, kernel: &impl RowKernel<E::Real>) -> FlexTensor {
    let width = output.shape[1];
    Prefetch::tuned(csr, width * size_of::<E>(), |prefetch| {
        reduce_with(csr, width, kernel, prefetch, |blocks, rows| blocks.write::<E>(output, rows))
    })
}

/// [`reduce`] into several tensors, whose rows lie side by side in the state.
#[track_caller]
pub(crate) fn reduce_split<E: Stored>(
    csr: CsrView,
    outputs: &[Output],
    kernel: &impl RowKernel<E::Real>,
) -> Vec<FlexTensor> {
    let width = outputs.iter().map(|output| output.shape[1]).sum();
    Prefetch::tuned(csr, width * size_of::<E>(), |prefetch| {
        reduce_with(csr, width, kernel, prefetch, |blocks, rows| blocks.write_split::<E>(outputs, rows, None))
    })
}

/// [`reduce_split`], and the kernel's tally of `len` values, in no more than about `most_parts` parts.
#[track_caller]
pub(crate) fn reduce_tallying<E: Stored>(
    csr: CsrView,
    outputs: &[Output],
    (len, most_parts): (usize, usize),
    kernel: &impl RowKernel<E::Real>,
) -> (Vec<FlexTensor>, Vec<E::Real>) {
    /// The features that cross an edge for each value of a part, so that adding those up costs little.
    const WORK_PER_VALUE: usize = 32;
    let width = outputs.iter().map(|output| output.shape[1]).sum();
    let (of_pieces, of_rows) = (piece_blocks(csr, width), row_blocks(csr, width));
    let affordable = csr.columns.len() * width / (WORK_PER_VALUE * len);
    let parts = affordable.min(most_parts).clamp(8, 64).next_power_of_two();
    let mut tally = Tally::new(len, of_pieces.len().max(of_rows.len()).div_ceil(parts));
    let states = Output { shape: [csr.pieces(), width], dtype: <E::Real as Element>::dtype() };
    Prefetch::tuned(csr, width * size_of::<E>(), |prefetch| {
        let stage = Stage { csr, width, kernel, prefetch, pieces: None };
        let mut pieces = of_pieces.write_split::<E>(&[states], &stage, Some(&mut tally));
        let rows = Stage { pieces: Some(Matrix::of(&mut pieces[0]).values), ..stage };
        (of_rows.write_split::<E>(outputs, &rows, Some(&mut tally)), tally.into_total())
    })
}

pub(crate) fn piece_blocks(csr: CsrView, width: usize) -> Blocks {
    Blocks::by_cost(csr.pieces(), width, |piece| piece * PIECE_EDGES)
}

pub(crate) fn row_blocks(csr: CsrView, width: usize) -> Blocks {
    /// The features that cross the edges of a graph that has blocks to spare.
    const PLENTY: usize = 1 << 22;
    // A block starts with nothing prefetched, so a large graph puts up to four times the edges in one.
    let shift = (csr.columns.len() * width.max(8) / PLENTY).clamp(1, 4).ilog2();
    Blocks::by_cost(csr.rows(), width, |row| row + (csr.light_edges_before(row) >> shift))
}

/// Folds the pieces, or, once they are known, the rows. One type, so that `fold` is compiled once.
struct Stage<'a, K, T> {
    csr: CsrView<'a>,
    width: usize,
    kernel: &'a K,
    prefetch: Prefetch,
    pieces: Option<&'a [T]>,
}

impl<K: RowKernel<T>, T: Real> Job<T> for Stage<'_, K, T> {
    fn call(&self, level: SimdLevel, items: Range<usize>, out: &mut [T], tally: &mut [T]) {
        let block = Block { stage: self, items, out, tally };
        K::reduce_at(self.kernel.level(level), block);
    }

    fn overwrites(&self) -> bool {
        K::OVERWRITES
    }
}

/// Some of a stage's pieces or rows.
pub(crate) struct Block<'a, K, T> {
    stage: &'a Stage<'a, K, T>,
    items: Range<usize>,
    out: &'a mut [T],
    tally: &'a mut [T],
}

impl<K: RowKernel<T>, T: Real> WithSimd for Block<'_, K, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.stage.run(simd, self.items, self.out, self.tally);
    }
}

impl<K: RowKernel<T>, T: Real> Stage<'_, K, T> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, items: Range<usize>, out: &mut [T], tally: &mut [T]) {
        let Self { csr, width, kernel, prefetch, pieces } = *self;
        if width == 0 {
            return;
        }
        let reread = if kernel.has_one_pass() { 0 } else { width };
        let (mut spans, mut rest) = (Spans::new(csr, reread, kernel.self_loops(), prefetch), items.clone());
        while let Some(item) = rest.clone().next() {
            let states = &mut out[(item - items.start) * width..];
            if let Some(span) = spans.take(&mut rest, pieces.is_none()) {
                kernel.fold(simd, span, &mut states[..span.num_rows() * width], tally);
                continue;
            }
            let (own, state) = (csr.pieces_of(item), &mut states[..width]);
            let (first, rest) = pieces.unwrap_or_default()[own.start * width..own.end * width].split_at(width);
            state.copy_from_slice(first);
            for piece in rest.chunks_exact(width) {
                kernel.merge(simd, state, piece);
            }
        }
        if pieces.is_some() {
            kernel.finish(simd, items, out);
        }
    }
}
