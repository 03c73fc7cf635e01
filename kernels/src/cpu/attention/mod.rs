//! Attention, as an SDDMM, a softmax and an SpMM on each span of rows.
//!
//! A span's scores stay on the stack, and the rows that its first pass gathers stay in cache for the later ones.

mod backward;
mod forward;
mod gatv2;
mod values;

use std::ops::Range;

pub(super) use backward::backward;
use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;
pub(super) use forward::forward;
use pulp::Simd;

use super::{
    epilogue::Mask,
    runtime::{
        column::Column,
        heads::PerHead,
        lanes::{Lanes, update},
        matrix::{Matrix, csr, words},
        real::Real,
        span::{LOOKAHEAD, SelfLoops, Span},
        stored::Stored,
        table::Table,
        tile::Tile,
    },
    sddmm::Sddmm,
};
use crate::spec::{Attention, Score};

/// The edges, by the end that the rows stand for.
#[derive(Clone, Copy)]
struct Side<'a> {
    csr: CsrView<'a>,
    order: Option<&'a [u32]>,
}

/// Scores are symmetric in the query and the key, so they are computed alike from either end.
struct Scorer<'a, E: Stored> {
    by_target: Side<'a>,
    heads: usize,
    score: Score,
    loops: SelfLoops,
    queries: Table<'a, E>,
    keys: Table<'a, E>,
    values: Table<'a, E>,
    vector: Option<Table<'a, E>>,
    channels: usize,
    key_channels: usize,
    mask: Option<Mask>,
}

impl<'a, T: Real, E: Stored<Real = T>> Scorer<'a, E> {
    fn of(attention: &'a mut Attention<FlexTensor, FlexTensor>) -> Self {
        let table = |tensor| Table::new(Matrix::of(tensor));
        let [queries, keys, values] = [&mut attention.queries, &mut attention.keys, &mut attention.values].map(table);
        Self {
            by_target: Side { csr: csr(&attention.adjacency), order: attention.order.as_ref().map(words) },
            heads: attention.heads,
            score: attention.score,
            loops: SelfLoops {
                are_skipped: attention.self_loops,
                added: if attention.self_loops { queries.matrix.rows } else { 0 },
            },
            channels: values.matrix.width / attention.heads,
            key_channels: keys.matrix.width / attention.heads,
            queries,
            keys,
            values,
            vector: attention.vector.as_mut().map(table),
            mask: attention.dropout.as_ref().map(Mask::of),
        }
    }

    #[inline(always)]
    fn vector(&self) -> &Table<'a, E> {
        self.vector.as_ref().expect("the score has one")
    }

    /// The scores of a group of heads, from the queries and the keys with those of the rows first.
    #[inline(always)]
    fn scores<'s, S: Simd>(
        &self,
        simd: S,
        (span, heads): (Span, Range<usize>),
        [at_rows, at_columns]: [&Table<E>; 2],
        space: &'s mut Column<PerHead<T>>,
    ) -> &'s mut [PerHead<T>] {
        let sddmm = Sddmm { span, heads: heads.clone(), channels: self.key_channels, at_rows, at_columns };
        match self.score {
            Score::Additive(slope) => {
                let (at_rows, at_columns) = (at_rows.columns_from(heads.start), at_columns.columns_from(heads.start));
                let (columns, upcoming) = (span.columns(), &span.upcoming(LOOKAHEAD)[..span.num_edges()]);
                let slope = PerHead::splat(T::of(slope));
                let scores = space.arbitrary(columns.len());
                for (row, edges) in span.rows() {
                    assert!(edges.end <= columns.len());
                    let own = at_rows.per_head(simd, row);
                    for edge in edges {
                        at_columns.prefetch(upcoming[edge] as usize, 1);
                        scores[edge] = additive_score(own, at_columns.per_head(simd, columns[edge] as usize), slope);
                    }
                }
                scores
            }
            Score::Gatv2(slope) => sddmm.gatv2_scores(simd, (self.vector(), T::of(slope)), space),
            Score::Dot(scale) => {
                let scores = sddmm.dots(simd, space);
                scores.iter_mut().for_each(|score| *score = *score * PerHead::splat(T::of(scale)));
                scores
            }
        }
    }

    #[inline(always)]
    fn drop_out(&self, side: Side, (span, first_head): (Span, usize), values: &mut [PerHead<T>]) {
        let Some(mask) = self.mask else { return };
        for (edge, (value, &column)) in values.iter_mut().zip(span.columns()).enumerate() {
            let id = match (span.position(edge), side.order) {
                (None, _) => side.csr.columns.len() + column as usize,
                (Some(position), Some(order)) => order[position] as usize,
                (Some(position), None) => position,
            };
            mask.apply(id, first_head, value.values_mut());
        }
    }
}

#[inline(always)]
fn additive_score<T: Real>(query: PerHead<T>, key: PerHead<T>, slope: PerHead<T>) -> PerHead<T> {
    let sum = query + key;
    sum.if_greater(PerHead::splat(T::zero()), sum, sum * slope)
}

/// Replaces scores by their exponentials. No score may be positive, since this computes `exp(-|score|)`, so subtract
/// each row's greatest first.
///
/// Each is one long chain of dependent instructions, so several registers take its steps in turn.
#[inline(never)]
fn exponentiate<S: Simd, T: Real>(simd: S, scores: &mut [PerHead<T>]) {
    const REGISTERS: usize = 4;
    simd.vectorize(
        #[inline(always)]
        || {
            let tile = Tile::<S, REGISTERS> { simd, start: 0, len: REGISTERS * Lanes::<S, T>::COUNT };
            let mut chunks = bytemuck::cast_slice_mut::<_, T>(scores).chunks_exact_mut(tile.len);
            for chunk in &mut chunks {
                tile.store(Lanes::decay(tile.load_whole(chunk)), chunk);
            }
            update(
                simd,
                chunks.into_remainder(),
                [],
                #[inline(always)]
                |score, []| Lanes::decay([score])[0],
            );
        },
    );
}
