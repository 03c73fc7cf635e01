//! The SDDMM of one span, which `edge_dot` and attention share.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::runtime::{
    column::Column,
    heads::{HeadTile, PerHead, for_head_tiles},
    lanes::Lanes,
    real::Real,
    span::Span,
    stored::Stored,
    table::Table,
    unroll::each,
};

/// How many rows ahead the features of the rows themselves are prefetched.
pub(super) const ROWS_AHEAD: usize = 4;

/// For each edge and each head of a group, a sum over the features of the edge's two ends.
pub(super) struct Sddmm<'a, E> {
    pub span: Span<'a>,
    pub heads: Range<usize>,
    pub channels: usize,
    pub at_rows: &'a Table<'a, E>,
    pub at_columns: &'a Table<'a, E>,
}

/// The methods are not inlined, so that their loops are compiled once for all kernels.
impl<T: Real, E: Stored<Real = T>> Sddmm<'_, E> {
    /// `at_rows[row] . at_columns[column]`.
    #[inline(never)]
    pub fn dots<S: Simd>(self, simd: S, space: &mut Column<PerHead<T>>) -> &mut [PerHead<T>] {
        struct Dots<'a, 's, E: Stored>(Sddmm<'a, E>, &'s mut Column<PerHead<E::Real>>);
        impl<'s, T: Real, E: Stored<Real = T>> WithSimd for Dots<'_, 's, E> {
            type Output = &'s mut [PerHead<T>];

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
                let Self(sddmm, space) = self;
                let sums = space.refill(sddmm.span.num_edges(), |_| PerHead::splat(T::zero()));
                for_head_tiles!(simd, T, sddmm.heads.len(), sddmm.channels, [8, 4, 2, 1], |shape| sddmm.add_tile(
                    shape,
                    sums,
                    #[inline(always)]
                    |_, own, other| [own, other]
                ));
                sums
            }
        }
        simd.vectorize(Dots(self, space))
    }

    /// GATv2's score, `vector . leaky_relu(at_rows[row] + at_columns[column])`.
    #[inline(never)]
    pub fn gatv2_scores<'s, S: Simd>(
        self,
        simd: S,
        (vector, slope): (&Table<E>, T),
        space: &'s mut Column<PerHead<T>>,
    ) -> &'s mut [PerHead<T>] {
        struct Scores<'a, 's, E: Stored>(Sddmm<'a, E>, &'a Table<'a, E>, E::Real, &'s mut Column<PerHead<E::Real>>);
        impl<'s, T: Real, E: Stored<Real = T>> WithSimd for Scores<'_, 's, E> {
            type Output = &'s mut [PerHead<T>];

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
                let Self(sddmm, vector, slope, space) = self;
                let sums = space.refill(sddmm.span.num_edges(), |_| PerHead::splat(T::zero()));
                let (vector, slope) = (vector.heads_from(sddmm.heads.start, sddmm.channels), Lanes::splat(simd, slope));
                for_head_tiles!(simd, T, sddmm.heads.len(), sddmm.channels, [4, 2, 1], |shape| {
                    let vector = vector.tiles(shape).load(0);
                    sddmm.add_tile(
                        shape,
                        sums,
                        #[inline(always)]
                        |[head, k], own, other| [vector[head][k], (own + other).leaky_relu(slope)],
                    )
                });
                sums
            }
        }
        simd.vectorize(Scores(self, vector, slope, space))
    }

    /// Adds the products of the two `factors` that each register of a tile gives.
    #[inline(always)]
    fn add_tile<S: Simd, const H: usize, const K: usize>(
        &self,
        shape: HeadTile<S, H, K>,
        sums: &mut [PerHead<T>],
        factors: impl Fn([usize; 2], Lanes<S, T>, Lanes<S, T>) -> [Lanes<S, T>; 2] + Copy,
    ) {
        let Self { span, channels, .. } = *self;
        let at_rows = self.at_rows.heads_from(self.heads.start, channels).tiles(shape);
        let at_columns = self.at_columns.heads_from(self.heads.start, channels).tiles(shape);
        let (columns, len) = (span.columns(), span.num_edges());
        let (sums, upcoming) = (&mut sums[..len], at_columns.upcoming(span, false));
        let inside = shape.tile.inside::<T>();
        for (row, edges) in span.rows() {
            assert!(edges.end <= len);
            at_rows.prefetch(row + ROWS_AHEAD);
            let own = at_rows.load(row);
            for edge in edges {
                upcoming.prefetch(edge);
                add_dots(shape, inside, [own, at_columns.load(columns[edge] as usize)], &mut sums[edge], factors);
            }
        }
    }
}

/// Adds to one edge's sum for each head of a tile. `inside` is that of the tile.
#[inline(always)]
pub(super) fn add_dots<S: Simd, T: Real, const H: usize, const K: usize>(
    shape: HeadTile<S, H, K>,
    inside: Lanes<S, T>,
    [own, other]: [[[Lanes<S, T>; K]; H]; 2],
    sums: &mut PerHead<T>,
    factors: impl Fn([usize; 2], Lanes<S, T>, Lanes<S, T>) -> [Lanes<S, T>; 2],
) {
    let zero = inside.constant(0.0);
    let dots = Lanes::sums(each!([zero; H], |head| {
        let [left, right] = factors([head, K - 1], own[head][K - 1], other[head][K - 1]);
        let mut dot = inside.only_if_greater(zero, left * right);
        for k in 0..K - 1 {
            let [left, right] = factors([head, k], own[head][k], other[head][k]);
            dot = left.mul_add(right, dot);
        }
        dot
    }));
    if let Some(&dots) = dots.first_chunk() {
        *sums = *sums + PerHead::new(dots);
        return;
    }
    for (head, dot) in dots.into_iter().enumerate() {
        let sum = &mut sums.values_mut()[shape.place(head)];
        *sum = *sum + dot;
    }
}
