//! Matrices whose rows are gathered, with one comparison for each as the only bounds check.

use std::slice;

use pulp::Simd;

use super::{
    buffer::LINE_BYTES,
    heads::{HeadTile, PerHead},
    lanes::Lanes,
    matrix::Matrix,
    prefetch::Prefetch,
    real::Real,
    span::{MAX_LOOKAHEAD, Span},
    stored::Stored,
    tile::prefetch,
    unroll::each,
};

/// The most lanes in a register.
pub(crate) const SLACK: usize = 16;
/// The size up to which a table is taken to be in the last-level cache.
const CACHED_BYTES: usize = 16 << 20;
/// About how many cache lines a kernel prefetches ahead of the row that it reads.
const PREFETCHED_LINES: usize = 192;
/// How many edges ahead [`Prefetch::FirstLines`] runs. Tiles of under four lines go by faster, and get twice as many.
/// From about 16 on, it gains nothing.
const FIRST_LINES_AHEAD: usize = 6;

/// A matrix in which a whole register can be loaded at any element.
pub(crate) struct Table<'a, E> {
    pub matrix: Matrix<'a, E>,
    /// The rows that have slack after them in the matrix's own buffer.
    roomy: usize,
    /// A copy of the others, with slack.
    tail: Vec<E>,
}

impl<'a, T: Real, E: Stored<Real = T>> Table<'a, E> {
    pub fn new(matrix: Matrix<'a, E>) -> Self {
        let Matrix { values, stride, rows, width } = matrix;
        let roomy = values
            .len()
            .checked_sub(width + SLACK)
            .map_or(0, |room| room.checked_div(stride).map_or(rows, |last| last + 1));
        let (roomy, mut tail) = (roomy.min(rows), Vec::new());
        if roomy < rows {
            assert!(values.len() >= (rows - 1) * stride + width, "the matrix is inside its buffer");
            tail.extend_from_slice(&values[roomy * stride..]);
            tail.resize(tail.len() + SLACK, bytemuck::Zeroable::zeroed());
        }
        Self { matrix, roomy, tail }
    }

    /// The columns from `first` on.
    #[inline(always)]
    pub fn columns_from(&self, first: usize) -> Columns<'_, E> {
        let Matrix { values, stride, rows, width } = self.matrix;
        let len = (width + SLACK).checked_sub(first).expect("the column exists");
        let tail_origin = self.tail.as_ptr().wrapping_add(first).wrapping_sub(self.roomy * stride);
        Columns { values: values.get(first..).unwrap_or_default(), tail_origin, stride, rows, roomy: self.roomy, len }
    }

    /// The features of the heads from `first` on. All heads share them if the matrix is as wide as one.
    #[inline(always)]
    pub fn heads_from(&self, first: usize, channels: usize) -> Heads<'_, E> {
        let step = if self.matrix.width == channels { 0 } else { channels };
        Heads { table: self, first: first * step, step }
    }
}

/// The last columns of a [`Table`], with their slack.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'t, E> {
    values: &'t [E],
    /// Where row 0 would be if the tail had all rows.
    tail_origin: *const E,
    stride: usize,
    rows: usize,
    roomy: usize,
    len: usize,
}

impl<'t, T: Real, E: Stored<Real = T>> Columns<'t, E> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'t [E] {
        let mut origin = self.values.as_ptr();
        if row >= self.roomy {
            std::hint::cold_path();
            assert!(row < self.rows, "the row exists");
            origin = self.tail_origin;
        }
        // SAFETY: `Table::new` counted the rows for which this is inside the buffer, and copied the others to the tail.
        unsafe { slice::from_raw_parts(origin.wrapping_add(row * self.stride), self.len) }
    }

    /// The first values of a row, as one for each head of a group.
    #[inline(always)]
    pub fn per_head<S: Simd>(&self, simd: S, row: usize) -> PerHead<T> {
        PerHead::load(simd, self.row(row))
    }

    /// Starts fetching the first values of a row, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, row: usize, len: usize) {
        prefetch(self.values, row * self.stride, len);
    }

    /// The same for the first value and one other.
    #[inline(always)]
    pub fn prefetch_ends(&self, row: usize, last: usize) {
        prefetch(self.values, row * self.stride, 1);
        prefetch(self.values, row * self.stride + last, 1);
    }
}

/// The features of a group of heads in a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Heads<'t, E> {
    table: &'t Table<'t, E>,
    first: usize,
    /// The distance from one head's features to the next one's.
    step: usize,
}

impl<'t, T: Real, E: Stored<Real = T>> Heads<'t, E> {
    #[inline(always)]
    pub fn tiles<S: Simd, const H: usize, const K: usize>(self, shape: HeadTile<S, H, K>) -> Tiles<'t, S, E, H, K> {
        let columns = self.table.columns_from(self.first + shape.head * self.step + shape.tile.start);
        assert!((H - 1) * self.step + K * Lanes::<S, T>::COUNT <= columns.len);
        let bytes = Tiles::<S, E, H, K>::LEN * size_of::<E>();
        let alignment =
            1 << (columns.values.as_ptr().addr() | (columns.stride * size_of::<E>()) | LINE_BYTES).trailing_zeros();
        let straddles = LINE_BYTES - alignment + bytes > bytes.next_multiple_of(LINE_BYTES);
        Tiles { shape, columns, step: self.step, straddles }
    }
}

/// The same tile of each row of a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Tiles<'t, S, E, const H: usize, const K: usize> {
    shape: HeadTile<S, H, K>,
    columns: Columns<'t, E>,
    step: usize,
    /// Whether a row's tile can touch one more cache line than it fills.
    straddles: bool,
}

impl<'t, S: Simd, T: Real, E: Stored<Real = T>, const H: usize, const K: usize> Tiles<'t, S, E, H, K> {
    const LEN: usize = H * K * Lanes::<S, T>::COUNT;

    /// How many edges ahead to prefetch. Narrow tiles go by so fast that they need a longer lead.
    #[inline(always)]
    pub fn lookahead(&self) -> usize {
        (PREFETCHED_LINES / (Self::LEN * size_of::<E>()).div_ceil(LINE_BYTES)).min(MAX_LOOKAHEAD)
    }

    /// What to prefetch at each edge of a span.
    ///
    /// A second pass finds its own rows in cache. If the table comes from memory, it prefetches those of the next span,
    /// so that memory is not idle while it computes.
    #[inline(always)]
    pub fn upcoming(&self, span: Span<'t>, is_second_pass: bool) -> Upcoming<'t, S, E, H, K> {
        let is_cached = self.columns.rows * self.columns.stride * size_of::<E>() <= CACHED_BYTES;
        let first_lines_only = Self::LEN * size_of::<E>() > LINE_BYTES && span.prefetch == Prefetch::FirstLines;
        let distance = if is_second_pass && !is_cached {
            span.num_edges().min(MAX_LOOKAHEAD)
        } else if first_lines_only {
            if Self::LEN * size_of::<E>() < 4 * LINE_BYTES { 2 * FIRST_LINES_AHEAD } else { FIRST_LINES_AHEAD }
        } else {
            self.lookahead()
        };
        Upcoming { rows: &span.upcoming(distance)[..span.num_edges()], tiles: *self, first_lines_only }
    }

    /// Lanes past the tile's length hold whatever follows in the table.
    #[inline(always)]
    pub fn load(&self, row: usize) -> [[Lanes<S, T>; K]; H] {
        let start = self.columns.row(row).as_ptr();
        each!(self.shape.zeros(), |head| {
            // SAFETY: `Heads::tiles` checked that this lies within a row and its slack.
            let values = unsafe { slice::from_raw_parts(start.add(head * self.step), K * Lanes::<S, T>::COUNT) };
            self.shape.tile.load_whole(values)
        })
    }

    /// Starts fetching only the first cache line of a row's tile.
    #[inline(always)]
    pub fn prefetch_start(&self, row: usize) {
        self.columns.prefetch(row, 1);
    }

    /// Starts fetching the tile of a row, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        let Columns { values, stride, .. } = self.columns;
        for at in (0..Self::LEN).step_by(LINE_BYTES / size_of::<E>()) {
            prefetch(values, row * stride + at, 1);
        }
        // A second prefetch of the same line is far from free.
        if self.straddles {
            prefetch(values, row * stride + Self::LEN - 1, 1);
        }
    }
}

/// The tiles that later edges will gather.
pub(crate) struct Upcoming<'t, S, E, const H: usize, const K: usize> {
    /// For each edge of a span, the row to prefetch.
    pub rows: &'t [u32],
    tiles: Tiles<'t, S, E, H, K>,
    first_lines_only: bool,
}

impl<S: Simd, T: Real, E: Stored<Real = T>, const H: usize, const K: usize> Upcoming<'_, S, E, H, K> {
    #[inline(always)]
    pub fn prefetch(&self, edge: usize) {
        let row = self.rows[edge] as usize;
        if self.first_lines_only { self.tiles.prefetch_start(row) } else { self.tiles.prefetch(row) }
    }
}
