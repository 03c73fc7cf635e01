//! The SpMM of one span, which sums and attention share.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::runtime::{
    buffer::LINE_BYTES,
    heads::{GROUP, HeadTile, for_head_tiles},
    lanes::Lanes,
    real::Real,
    span::{Span, prefetch_stream},
    stored::Stored,
    table::{Table, Tiles},
    unroll::each,
};

/// Above this mean degree, one prefetch for each row misses most cache lines of the columns and weights, so there is one
/// for each line.
const LONG_ROW_EDGES: usize = 32;

/// For each row and each head of a group, the sum of `weights[edge] * x[column]`, times the row's scale.
pub(super) struct Spmm<'a, E: Stored> {
    pub span: Span<'a>,
    pub heads: Range<usize>,
    pub channels: usize,
    /// A [`PerHead`](super::runtime::heads::PerHead) for each edge, or one value if there is only one head.
    pub weights: &'a [E::Real],
    pub x: &'a Table<'a, E>,
    /// Whether an earlier pass over the span has gathered the same rows of `x`.
    pub is_second_pass: bool,
    /// Whether to leave out the edges whose column is their row.
    pub skips_loops: bool,
    /// Indexed by the rows of the CSR.
    pub row_scales: Option<&'a [E::Real]>,
    /// What to overwrite, from the first head of the first row on, and the distance between its rows.
    pub out: (&'a mut [E::Real], usize),
}

impl<T: Real, E: Stored<Real = T>> Spmm<'_, E> {
    /// Not inlined, so that its loops are compiled once for all kernels. It borrows its fields, because a copy of what was
    /// just written waits for those stores.
    #[inline(never)]
    pub fn run<S: Simd>(&mut self, simd: S) {
        simd.vectorize(self);
    }

    #[inline(always)]
    fn write_tile<S: Simd, const H: usize, const K: usize>(&mut self, shape: HeadTile<S, H, K>) {
        let Self { span, channels, row_scales, out: (ref mut out, stride), .. } = *self;
        let (x, simd) = (self.x.heads_from(self.heads.start, channels).tiles(shape), shape.tile.simd);
        let (columns, len) = (span.columns(), span.num_edges());
        let upcoming = x.upcoming(span, self.is_second_pass);
        let step = if H > 1 || self.weights.len() > len { GROUP } else { 1 };
        assert!(self.weights.len() == len * step && (len == 0 || shape.head + H <= step));
        if const { H * K == 1 } && step == 1 && stride == shape.tile.len {
            let rows =
                NarrowRows { span, weights: self.weights, x, upcoming: upcoming.rows, row_scales, out: (out, stride) };
            return if self.skips_loops { rows.run::<true>(simd) } else { rows.run::<false>(simd) };
        }
        // The weights of several heads are a copy, which is in cache.
        let has_long_rows = H == 1 && len > LONG_ROW_EDGES * span.num_rows();
        let mut weights = self.weights.as_ptr().wrapping_add(shape.head);
        for ((row, edges), out) in span.rows().zip(out.chunks_mut(stride)) {
            assert!(edges.end <= len);
            prefetch_stream(columns, edges.start);
            prefetch_stream(self.weights, edges.start);
            // No column has all bits set.
            let skipped = if self.skips_loops { row as u32 } else { u32::MAX };
            let mut sums = shape.zeros();
            for edge in edges {
                if has_long_rows && edge.is_multiple_of(LINE_BYTES / size_of::<T>()) {
                    prefetch_stream(columns, edge);
                    prefetch_stream(self.weights, edge);
                }
                upcoming.prefetch(edge);
                let (column, own_weights) = (columns[edge], weights);
                weights = weights.wrapping_add(step);
                if column == skipped {
                    std::hint::cold_path();
                    continue;
                }
                let values = x.load(column as usize);
                sums = each!(sums, |head| {
                    // SAFETY: the rows take each edge once, and the assertion keeps the heads within its weights.
                    let weight = Lanes::splat(simd, unsafe { *own_weights.add(head) });
                    each!(sums[head], |k| values[head][k].mul_add(weight, sums[head][k]))
                });
            }
            let scale = Lanes::splat(simd, row_scales.map_or(T::one(), |scales| scales[row]));
            for (head, sums) in (shape.head..).zip(sums) {
                shape.tile.store(each!(sums, |k| sums[k] * scale), &mut out[head * channels..]);
            }
        }
    }
}

/// An [`Spmm`] of one head whose rows fit one register, so `H` and `K` are 1.
///
/// Such rows wait for instructions rather than for memory. In a function of its own, their loop keeps all its values in
/// registers. It computes the same bits as the general loop.
struct NarrowRows<'a, S, E: Stored, const H: usize, const K: usize> {
    span: Span<'a>,
    weights: &'a [E::Real],
    x: Tiles<'a, S, E, H, K>,
    upcoming: &'a [u32],
    row_scales: Option<&'a [E::Real]>,
    out: (&'a mut [E::Real], usize),
}

impl<S: Simd, T: Real, E: Stored<Real = T>, const H: usize, const K: usize> NarrowRows<'_, S, E, H, K> {
    #[inline(never)]
    fn run<const SKIPS_LOOPS: bool>(self, simd: S) {
        simd.vectorize(
            #[inline(always)]
            move || self.write::<SKIPS_LOOPS>(simd),
        );
    }

    #[inline(always)]
    fn write<const SKIPS_LOOPS: bool>(self, simd: S) {
        let Self { span, weights, x, upcoming, row_scales, out: (out, width) } = self;
        let (columns, out) = (span.columns(), &mut out[..span.num_rows() * width]);
        let len = columns.len().min(upcoming.len()).min(weights.len());
        let mut at = 0;
        for (row, edges) in span.rows() {
            assert!(edges.end <= len);
            prefetch_stream(columns, edges.start);
            prefetch_stream(weights, edges.start);
            let mut sum = Lanes::splat(simd, T::zero());
            for edge in edges {
                // SAFETY: the assertion keeps the edge within all three slices.
                let (later, column, weight) = unsafe {
                    (*upcoming.get_unchecked(edge), *columns.get_unchecked(edge), *weights.get_unchecked(edge))
                };
                x.prefetch_start(later as usize);
                if SKIPS_LOOPS && column as usize == row {
                    std::hint::cold_path();
                    continue;
                }
                sum = x.load(column as usize)[0][0].mul_add(Lanes::splat(simd, weight), sum);
            }
            if let Some(scales) = row_scales {
                sum = sum * Lanes::splat(simd, scales[row]);
            }
            // A store of part of a register is slow, so this one runs on into the next row, which is written later.
            sum.store(&mut out[at..]);
            at += width;
        }
    }
}

impl<T: Real, E: Stored<Real = T>> WithSimd for &mut Spmm<'_, E> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (heads, channels) = (self.heads.len(), self.channels);
        for_head_tiles!(simd, T, heads, channels, [16, 8, 7, 5, 4, 3, 2, 1], |shape| self.write_tile(shape));
    }
}
