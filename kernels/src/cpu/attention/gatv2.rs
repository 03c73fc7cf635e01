//! The gradients of GATv2's score, `vector . leaky_relu(query + key)`.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::cpu::runtime::{
    heads::{GROUP, HeadTile, PerHead},
    lanes::Lanes,
    real::Real,
    span::Span,
    stored::Stored,
    table::Table,
    tile::for_tiles,
    unroll::each,
};

/// Adds to the gradient of each row's query or key, for a group of heads.
pub(super) struct ScoreGradients<'a, E: Stored> {
    pub span: Span<'a>,
    pub heads: Range<usize>,
    pub channels: usize,
    /// The queries and the keys, with those of the rows first.
    pub ends: [&'a Table<'a, E>; 2],
    pub vector: &'a Table<'a, E>,
    pub negative_slope: E::Real,
    pub of_scores: &'a [PerHead<E::Real>],
    /// As wide as the queries, and with a row for each of the span's.
    pub of_rows: &'a mut [E::Real],
    /// The gradient of the vector, which is added to as well unless it is empty.
    pub of_vector: &'a mut [E::Real],
}

impl<T: Real, E: Stored<Real = T>> ScoreGradients<'_, E> {
    #[inline(never)]
    pub fn run<S: Simd>(self, simd: S) {
        simd.vectorize(self);
    }

    #[inline(always)]
    fn add_tile<S: Simd, const K: usize, const HAS_VECTOR: bool>(&mut self, shape: HeadTile<S, 1, K>) {
        let Self { span, channels, ends: [at_rows, at_columns], .. } = *self;
        let (tile, first, width) = (shape.tile, (self.heads.start + shape.head) * channels, at_rows.matrix.width);
        let at_rows = at_rows.heads_from(self.heads.start, channels).tiles(shape);
        let at_columns = at_columns.heads_from(self.heads.start, channels).tiles(shape);
        let vector = self.vector.heads_from(self.heads.start, channels).tiles(shape);
        let (columns, len) = (span.columns(), span.num_edges());
        let (of_scores, slope) = (&self.of_scores[..len], Lanes::splat(tile.simd, self.negative_slope));
        let (zero, mut of_vector) = (slope.constant(0.0), tile.splat(T::zero()));
        for (at, (row, edges)) in span.rows().enumerate() {
            assert!(edges.end <= len);
            let ([own], mut sums) = (at_rows.load(row), tile.splat(T::zero()));
            for edge in edges {
                let [other] = at_columns.load(columns[edge] as usize);
                let positive =
                    Lanes::splat(tile.simd, bytemuck::cast_ref::<_, [T; GROUP]>(&of_scores[edge])[shape.place(0)]);
                let negative = positive * slope;
                for k in 0..K {
                    let input = own[k] + other[k];
                    let grad = input.if_greater(zero, positive, negative);
                    sums[k] = sums[k] + grad;
                    if HAS_VECTOR {
                        of_vector[k] = grad.mul_add(input, of_vector[k]);
                    }
                }
            }
            let out = &mut self.of_rows[at * width + first..];
            let (before, [vector]) = (tile.load(out, 0), vector.load(0));
            tile.store(each!(sums, |k| sums[k].mul_add(vector[k], before[k])), out);
        }
        if HAS_VECTOR {
            let before = tile.load(self.of_vector, first);
            tile.store(each!(before, |k| before[k] + of_vector[k]), &mut self.of_vector[first..]);
        }
    }
}

impl<T: Real, E: Stored<Real = T>> WithSimd for ScoreGradients<'_, E> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for head in 0..self.heads.len() {
            for_tiles!(simd, T, self.channels, [4, 2, 1], |tile| match self.of_vector.is_empty() {
                true => self.add_tile::<S, _, false>(HeadTile { tile, head }),
                false => self.add_tile::<S, _, true>(HeadTile { tile, head }),
            });
        }
    }
}
