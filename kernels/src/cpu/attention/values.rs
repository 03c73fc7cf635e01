//! The two results that the backward pass takes from the output's gradient, in one pass over the rows that it gathers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::cpu::{
    runtime::{
        heads::{GROUP, HeadTile, PerHead, for_head_tiles},
        lanes::Lanes,
        real::Real,
        span::Span,
        stored::Stored,
        table::Table,
        unroll::each,
    },
    sddmm::{ROWS_AHEAD, add_dots},
};

/// For a span of sources and a group of heads, an SpMM that gives the gradient of the values and an SDDMM that gives
/// the gradient of the attention weights.
pub(super) struct ValueGradients<'a, E: Stored> {
    pub span: Span<'a>,
    pub heads: Range<usize>,
    pub channels: usize,
    pub values: &'a Table<'a, E>,
    pub grad: &'a Table<'a, E>,
    pub weights: &'a [PerHead<E::Real>],
    /// It is added to.
    pub of_weights: &'a mut [PerHead<E::Real>],
    /// What to overwrite, from the first head of the first row on, and the distance between its rows.
    pub of_values: (&'a mut [E::Real], usize),
}

impl<T: Real, E: Stored<Real = T>> ValueGradients<'_, E> {
    #[inline(never)]
    pub fn run<S: Simd>(self, simd: S) {
        simd.vectorize(self);
    }

    #[inline(always)]
    fn write_tile<S: Simd, const H: usize, const K: usize>(&mut self, shape: HeadTile<S, H, K>) {
        let Self { span, channels, of_values: (ref mut out, stride), .. } = *self;
        let values = self.values.heads_from(self.heads.start, channels).tiles(shape);
        let grad = self.grad.heads_from(self.heads.start, channels).tiles(shape);
        let (columns, len) = (span.columns(), span.num_edges());
        let (upcoming, inside) = (grad.upcoming(span, false), shape.tile.inside::<T>());
        let weights = &bytemuck::cast_slice::<_, [T; GROUP]>(self.weights)[..len];
        let of_weights = &mut self.of_weights[..len];
        for ((row, edges), out) in span.rows().zip(out.chunks_mut(stride)) {
            assert!(edges.end <= len);
            values.prefetch(row + ROWS_AHEAD);
            let (own, mut sums) = (values.load(row), shape.zeros());
            for edge in edges {
                upcoming.prefetch(edge);
                let other = grad.load(columns[edge] as usize);
                sums = each!(sums, |head| {
                    let weight = Lanes::splat(shape.tile.simd, weights[edge][shape.place(head)]);
                    each!(sums[head], |k| other[head][k].mul_add(weight, sums[head][k]))
                });
                add_dots(
                    shape,
                    inside,
                    [own, other],
                    &mut of_weights[edge],
                    #[inline(always)]
                    |_, own, other| [own, other],
                );
            }
            for (head, sums) in (shape.head..).zip(sums) {
                shape.tile.store(sums, &mut out[head * channels..]);
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> WithSimd for ValueGradients<'_, E> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for_head_tiles!(simd, T, self.heads.len(), self.channels, [4, 2, 1], |shape| self.write_tile(shape));
    }
}
