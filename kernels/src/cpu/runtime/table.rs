//! Rows whose bounds are checked once, for loops that read them many times.

use std::{marker::PhantomData, slice};

use pulp::Simd;

use super::{column::Column, lanes::Lanes, matrix::Matrix, real::Real, stored::Stored, tile::Tile};

/// The most lanes in a register.
pub(crate) const SLACK: usize = 16;

/// A matrix in which a whole register can be loaded at any element.
pub(crate) struct Table<'a, E> {
    pub matrix: Matrix<'a, E>,
    /// The rows that have slack after them in the matrix's own buffer.
    roomy: usize,
    /// A copy of the others, with slack.
    tail: Vec<E>,
}

/// The start of a row of a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Row<'t, E>(*const E, PhantomData<&'t [E]>);

impl<'a, T: Real, E: Stored<Real = T>> Table<'a, E> {
    pub fn new(matrix: Matrix<'a, E>) -> Self {
        let Matrix { values, stride, rows, width } = matrix;
        let roomy = values
            .len()
            .checked_sub(width + SLACK)
            .map_or(0, |room| room.checked_div(stride).map_or(rows, |last| last + 1));
        let (roomy, mut tail) = (roomy.min(rows), Vec::new());
        if roomy < rows {
            tail.extend_from_slice(&values[roomy * stride..]);
            tail.resize(tail.len() + SLACK, bytemuck::Zeroable::zeroed());
        }
        Self { matrix, roomy, tail }
    }

    /// The row with its slack.
    #[inline(always)]
    pub fn padded(&self, row: usize) -> &[E] {
        let Matrix { values, stride, width, .. } = self.matrix;
        if row < self.roomy {
            // SAFETY: `new` counted the rows for which this is inside the buffer.
            return unsafe { slice::from_raw_parts(values.as_ptr().add(row * stride), width + SLACK) };
        }
        std::hint::cold_path();
        &self.tail[(row - self.roomy) * stride..][..width + SLACK]
    }

    /// Finds these rows, and notes where they start in `space`.
    #[inline(always)]
    pub fn locate<'t>(&'t self, rows: &[u32], space: &'t mut Column<Row<'t, E>>) -> Rows<'t, E> {
        let starts = space.refill(
            rows.len(),
            #[inline(always)]
            |at| Row(self.padded(rows[at] as usize).as_ptr(), PhantomData),
        );
        Rows { starts, matrix: self.matrix }
    }

    /// The same for one row, `count` times.
    #[inline(always)]
    pub fn repeat<'t>(&'t self, row: usize, count: usize, space: &'t mut Column<Row<'t, E>>) -> Rows<'t, E> {
        let start = Row(self.padded(row).as_ptr(), PhantomData);
        Rows { starts: space.refill(count, |_| start), matrix: self.matrix }
    }
}

/// Some rows of one [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Rows<'t, E> {
    starts: &'t [Row<'t, E>],
    matrix: Matrix<'t, E>,
}

impl<'t, T: Real, E: Stored<Real = T>> Rows<'t, E> {
    /// The same tile, counted from column `first`, of each row.
    #[inline(always)]
    pub fn tiles<S: Simd, const K: usize>(self, tile: Tile<S, K>, first: usize) -> Tiles<'t, S, E, K> {
        let first = first + tile.start;
        assert!(first + K * Lanes::<S, T>::COUNT <= self.matrix.width + SLACK);
        Tiles { tile: Tile { start: 0, ..tile }, first, rows: self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tiles<'t, S, E, const K: usize> {
    tile: Tile<S, K>,
    first: usize,
    rows: Rows<'t, E>,
}

impl<S: Simd, T: Real, E: Stored<Real = T>, const K: usize> Tiles<'_, S, E, K> {
    /// The first rows. A loop over as many then checks no index.
    #[inline(always)]
    pub fn first(mut self, len: usize) -> Self {
        self.rows.starts = &self.rows.starts[..len];
        self
    }

    #[inline(always)]
    pub fn load(&self, at: usize) -> [Lanes<S, T>; K] {
        let (start, len) = (self.rows.starts[at].0, K * Lanes::<S, T>::COUNT);
        // SAFETY: `tiles` checked that this lies within a row and its slack.
        let values = unsafe { slice::from_raw_parts(start.add(self.first), len) };
        self.tile.load_whole(values)
    }

    /// Starts fetching the same tile of any row of the table.
    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        let Matrix { values, stride, .. } = self.rows.matrix;
        self.tile.prefetch_lines(values, row as usize * stride + self.first);
    }
}
