//! The gradients of GATv2's score, `vector . leaky_relu(query + key)`.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::cpu::runtime::{
    heads::{GROUP, HeadTile, PerHead, for_head_tiles},
    lanes::Lanes,
    real::Real,
    span::Span,
    stored::Stored,
    table::Table,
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
    /// The gradient of the vector. It gets the terms that are linear in the rows' features, so it is complete after a
    /// walk from each end.
    pub of_vector: &'a mut [E::Real],
}

impl<T: Real, E: Stored<Real = T>> ScoreGradients<'_, E> {
    #[inline(never)]
    pub fn run<S: Simd>(self, simd: S) {
        simd.vectorize(self);
    }

    /// The derivative of the leaky ReLU is `slope + (1 - slope) * (input > 0)`, so only the second term needs a loop
    /// over edges and features.
    #[inline(always)]
    fn add_tile<S: Simd, const H: usize, const K: usize>(&mut self, shape: HeadTile<S, H, K>) {
        let Self { span, channels, ends: [at_rows, at_columns], .. } = *self;
        let (tile, first, width) = (shape.tile, (self.heads.start + shape.head) * channels, at_rows.matrix.width);
        let at_rows = at_rows.heads_from(self.heads.start, channels).tiles(shape);
        let at_columns = at_columns.heads_from(self.heads.start, channels).tiles(shape);
        let vector = self.vector.heads_from(self.heads.start, channels).tiles(shape).load(0);
        let (columns, len) = (span.columns(), span.num_edges());
        let of_scores = &bytemuck::cast_slice::<_, [T; GROUP]>(self.of_scores)[..len];
        let upcoming = at_columns.upcoming(span, true);
        let slope = Lanes::splat(tile.simd, self.negative_slope);
        let (zero, rest, mut of_vector) = (slope.constant(0.0), slope.constant(1.0) - slope, shape.zeros());
        for (at, (row, edges)) in span.rows().enumerate() {
            assert!(edges.end <= len);
            // The features of a node without edges must not reach the vector's gradient, even if they are NaN.
            if edges.is_empty() {
                continue;
            }
            let (own, mut sums) = (at_rows.load(row), shape.zeros());
            let limits = each!(own, |head| each!(own[head], |k| zero - own[head][k]));
            for edge in edges.clone() {
                upcoming.prefetch(edge);
                let other = at_columns.load(columns[edge] as usize);
                sums = each!(sums, |head| {
                    let grad = Lanes::splat(tile.simd, of_scores[edge][shape.place(head)]);
                    each!(sums[head], |k| sums[head][k] + other[head][k].only_if_greater(limits[head][k], grad))
                });
            }
            let totals = PerHead::total(&self.of_scores[edges]).values();
            for head in 0..H {
                let total = Lanes::splat(tile.simd, totals[shape.place(head)]) * slope;
                let grads = each!(sums[head], |k| sums[head][k].mul_add(rest, total));
                of_vector[head] = each!(grads, |k| grads[k].mul_add(own[head][k], of_vector[head][k]));
                let out = &mut self.of_rows[at * width + first + head * channels..];
                let before = tile.load(out, 0);
                tile.store(each!(grads, |k| grads[k].mul_add(vector[head][k], before[k])), out);
            }
        }
        for (head, of_vector) in of_vector.into_iter().enumerate() {
            let out = &mut self.of_vector[first + head * channels..];
            let before = tile.load(out, 0);
            tile.store(each!(before, |k| before[k] + of_vector[k]), out);
        }
    }
}

impl<T: Real, E: Stored<Real = T>> WithSimd for ScoreGradients<'_, E> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for_head_tiles!(simd, T, self.heads.len(), self.channels, [4, 2, 1], |shape| self.add_tile(shape));
    }
}
