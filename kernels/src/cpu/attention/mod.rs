//! Attention, on batches of a row's edges.
//!
//! For each head a batch's scores come first, so that their exponentials fill registers.

mod backward;
mod forward;

pub(super) use backward::backward;
use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;
pub(super) use forward::forward;
use pulp::Simd;

use super::{
    batch::{BATCH, Batch, Column},
    epilogue::Mask,
    lanes::{Lanes, update},
    matrix::{Matrix, csr, words},
    real::Real,
    stored::Stored,
    tile::prefetch,
};
use crate::spec::{Attention, Score};

/// Scores are symmetric in the query and the key, so they are computed alike from either end.
struct Scorer<'a, E: Stored> {
    csr: CsrView<'a>,
    order: Option<&'a [u32]>,
    heads: usize,
    score: Score,
    /// The number of nodes with a self-loop, if those replace the graph's.
    loops: Option<usize>,
    at_rows: Matrix<'a, E>,
    at_columns: Matrix<'a, E>,
    values: Matrix<'a, E>,
    vector: &'a [E],
    channels: usize,
    key_channels: usize,
    mask: Option<Mask>,
}

impl<'a, T: Real, E: Stored<Real = T>> Scorer<'a, E> {
    fn of(attention: &'a mut Attention<FlexTensor, FlexTensor>, by_source: bool) -> Self {
        let (queries, keys) = (
            Matrix::of(&mut attention.queries),
            Matrix::of(&mut attention.keys),
        );
        let (at_rows, at_columns) = if by_source {
            (keys, queries)
        } else {
            (queries, keys)
        };
        let values = Matrix::of(&mut attention.values);
        Self {
            csr: csr(&attention.adjacency),
            order: attention.order.as_ref().map(words),
            heads: attention.heads,
            score: attention.score,
            loops: attention.self_loops.then_some(queries.rows),
            at_rows,
            at_columns,
            values,
            vector: attention
                .vector
                .as_mut()
                .map_or(&[], |vector| Matrix::of(vector).row(0)),
            channels: values.width / attention.heads,
            key_channels: keys.width / attention.heads,
            mask: attention.dropout.as_ref().map(Mask::of),
        }
    }

    /// One head's scores, and `-inf` after them.
    #[inline(always)]
    fn scores<S: Simd>(&self, simd: S, batch: &Batch, head: usize) -> Column<T> {
        let own = self
            .at_rows
            .head(head, self.key_channels)
            .onwards(batch.row);
        let others = self.at_columns.head(head, self.key_channels);
        let mut scores = [T::neg_infinity(); BATCH];
        match self.score {
            Score::Additive(slope) => {
                let (own, slope) = (own[0].widen(), T::of(slope));
                for (score, (column, upcoming)) in scores.iter_mut().zip(batch.edges()) {
                    prefetch(others.values, upcoming * others.stride, 1);
                    *score = own + others.values[column * others.stride].widen();
                }
                update(
                    simd,
                    batch.lanes_of::<S, T>(&mut scores),
                    [],
                    #[inline(always)]
                    |sum, []| sum.leaky_relu(Lanes::splat(simd, slope)),
                );
                // With a slope of zero the padding has become NaN.
                if slope == T::zero() {
                    scores[batch.len..].fill(T::neg_infinity());
                }
            }
            Score::Gatv2(slope) => {
                let (own, slope) = (
                    [own, &self.vector[head * self.channels..]],
                    Lanes::splat(simd, T::of(slope)),
                );
                batch.dots(
                    simd,
                    own,
                    others,
                    &mut scores,
                    #[inline(always)]
                    |[own, vector], other| [vector, (own + other).leaky_relu(slope)],
                );
            }
            Score::Dot(scale) => {
                let scale = Lanes::splat(simd, T::of(scale));
                batch.dots(
                    simd,
                    [own],
                    others,
                    &mut scores,
                    #[inline(always)]
                    |[own], other| [own, other],
                );
                update(
                    simd,
                    &mut scores[..batch.len.next_multiple_of(Lanes::<S, T>::COUNT)],
                    [],
                    #[inline(always)]
                    |score, []| score * scale,
                );
            }
        }
        scores
    }

    #[inline(always)]
    fn drop_out(&self, batch: &Batch, head: usize, values: &mut Column<T>) {
        let Some(mask) = self.mask else { return };
        for (value, position) in values.iter_mut().zip(batch.positions()) {
            let edge = match (position, self.order) {
                (None, _) => self.csr.columns.len() + batch.row,
                (Some(position), Some(order)) => order[position] as usize,
                (Some(position), None) => position,
            };
            *value = *value * mask.factor(edge, head);
        }
    }
}
