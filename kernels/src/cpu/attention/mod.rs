//! Attention, on batches of a row's edges.
//!
//! Each edge has one register, with a lane for each head of a group, so that a softmax is a few
//! instructions an edge whatever the number of heads.

mod backward;
mod forward;

pub(super) use backward::backward;
use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;
use pulp::Simd;

use super::{
    epilogue::Mask,
    runtime::{
        batch::{Batch, Head},
        column::Column,
        lanes::Lanes,
        level::staged,
        matrix::{Matrix, csr, words},
        real::Real,
        stored::Stored,
        table::{Rows, Table, Tiles},
        tile::Tile,
    },
};
use crate::spec::{Attention, Score};

pub(super) use forward::forward;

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
    /// The number of nodes with a self-loop, if those replace the graph's.
    loops: Option<usize>,
    queries: Table<'a, E>,
    keys: Table<'a, E>,
    values: Table<'a, E>,
    vector: Option<Table<'a, E>>,
    channels: usize,
    key_channels: usize,
    mask: Option<Mask>,
}

/// The heads that share a register, on one batch.
#[derive(Clone, Copy)]
struct Group<'b, S> {
    tile: Tile<S, 1>,
    batch: &'b Batch<'b>,
}

impl<'b, S: Simd> Group<'b, S> {
    /// Visits each head, which has `channels` features.
    #[inline(always)]
    fn for_each_head(self, channels: usize, mut visit: impl FnMut(Head<'b, S>)) {
        staged(
            self.tile.simd,
            #[inline(always)]
            move || {
                for lane in 0..self.tile.len {
                    visit(Head {
                        simd: self.tile.simd,
                        batch: self.batch,
                        index: self.tile.start + lane,
                        lane,
                        channels,
                    });
                }
            },
        );
    }

    #[inline(always)]
    fn zeros<T: Real>(self, space: &mut Column<Lanes<S, T>>) -> &mut [Lanes<S, T>] {
        let [zero] = self.tile.splat(T::zero());
        space.refill(self.batch.len(), |_| zero)
    }
}

impl<'a, T: Real, E: Stored<Real = T>> Scorer<'a, E> {
    fn of(attention: &'a mut Attention<FlexTensor, FlexTensor>) -> Self {
        let table = |tensor| Table::new(Matrix::of(tensor));
        let [queries, keys, values] = [&mut attention.queries, &mut attention.keys, &mut attention.values].map(table);
        Self {
            by_target: Side { csr: csr(&attention.adjacency), order: attention.order.as_ref().map(words) },
            heads: attention.heads,
            score: attention.score,
            loops: attention.self_loops.then_some(queries.matrix.rows),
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
    fn vector(&self) -> &[E] {
        self.vector.as_ref().expect("the score has one").padded(0)
    }

    /// Fetches what later rows read of their own, and of their added self-loops.
    #[inline(always)]
    fn prefetch_after<const N: usize>(&self, row: usize, own: [&Table<E>; N], looped: [&Table<E>; 2]) {
        for table in own {
            table.matrix.prefetch_after(row);
        }
        if self.loops.is_some() {
            for table in looped {
                table.matrix.prefetch_after(row);
            }
        }
    }

    /// From the query or key of the row, and the keys or queries of the columns.
    #[inline(always)]
    fn scores<'s, S: Simd>(
        &self,
        group: Group<S>,
        (own, others): (&[E], Rows<E>),
        space: &'s mut Column<Lanes<S, T>>,
    ) -> &'s mut [Lanes<S, T>] {
        let parameter = match self.score {
            Score::Additive(slope) => {
                return additive_scores(group, (own, others.tiles(group.tile, 0)), slope, space);
            }
            Score::Gatv2(parameter) | Score::Dot(parameter) => group.tile.splat(T::of(parameter))[0],
        };
        let scores = group.zeros(space);
        if let Score::Dot(_) = self.score {
            group.for_each_head(
                self.key_channels,
                #[inline(always)]
                |head| {
                    head.add_dots(own, (others, true), scores);
                },
            );
            for score in scores.iter_mut() {
                *score = *score * parameter;
            }
            return scores;
        }
        group.for_each_head(
            self.channels,
            #[inline(always)]
            |head| {
                head.sweep(
                    ([own, self.vector()], others, true),
                    None,
                    [],
                    Some(&mut *scores),
                    #[inline(always)]
                    |at| [at.own[1], (at.own[0] + at.other).leaky_relu(parameter)],
                );
            },
        );
        scores
    }

    #[inline(always)]
    fn drop_out<S: Simd>(&self, side: Side, group: Group<S>, values: &mut [Lanes<S, T>]) {
        let Some(mask) = self.mask else { return };
        let mut positions = group.batch.positions(side.csr);
        for value in values {
            let edge = match (positions.next(), side.order) {
                (None, _) => side.csr.columns.len() + group.batch.row,
                (Some(position), Some(order)) => order[position] as usize,
                (Some(position), None) => position,
            };
            mask.apply_from(edge, group.tile.start as u32, value.as_mut_slice());
        }
    }
}

#[inline(always)]
fn additive_scores<'s, S: Simd, T: Real, E: Stored<Real = T>, X: Stored<Real = T>>(
    Group { tile, batch }: Group<S>,
    (own, others): (&[E], Tiles<S, X, 1>),
    slope: f64,
    space: &'s mut Column<Lanes<S, T>>,
) -> &'s mut [Lanes<S, T>] {
    let ([own], others) = (tile.load(own, 0), others.first(batch.len()));
    let (slope, upcoming) = (own.constant(slope), &batch.upcoming[..batch.len()]);
    space.refill(
        batch.len(),
        #[inline(always)]
        |edge| {
            others.prefetch(upcoming[edge]);
            (own + others.load(edge)[0]).leaky_relu(slope)
        },
    )
}
