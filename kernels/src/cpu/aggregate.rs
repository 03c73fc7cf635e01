//! Sum, max and min of the messages into each row.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;
use rayon::prelude::*;

use super::{
    epilogue::BoundEpilogue,
    runtime::{
        lanes::{Lanes, update, update_from},
        level::FewLevels,
        matrix::Matrix,
        messages::{Edge, STREAM_EDGES, Walk},
        real::Real,
        rows::{RowKernel, reduce_to},
        stored::Stored,
        tile::{for_tiles, prefetch},
        unroll::each,
    },
    shared,
};
use crate::{
    spec::{Aggregate, Combine},
    storage::Output,
};

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: Aggregate<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let x = Matrix::of(&mut kernel.x);
    let epilogue = BoundEpilogue::of(&mut kernel.epilogue);
    let sign = match kernel.combine {
        Combine::Max => T::one(),
        Combine::Min => -T::one(),
        Combine::Sum => {
            let [column_scales, row_scales, loops] = kernel.scales.as_mut().map_or([None; 3], |scales| {
                let values = Matrix::<T>::of(&mut scales.values);
                [scales.columns, scales.rows, scales.loops].map(|kind| Some(values.row(kind?)))
            });
            let by_edge = column_scales.and_then(|scales| scales_by_edge(&walk, x, scales));
            let sum = Sum { walk, x, column_scales, by_edge: by_edge.as_deref(), row_scales, loops, epilogue };
            return reduce_to::<E>(walk.csr, output, &sum);
        }
    };
    reduce_to::<E>(walk.csr, output, &Extreme { walk, x, sign, epilogue })
}

/// Rows that stream from memory push the scales out of cache, so each would cost a miss of its own.
/// Looked up beforehand they do not. That is done only if they take a small share of the rows' bytes.
fn scales_by_edge<T: Real, E: Stored<Real = T>>(walk: &Walk<E>, x: Matrix<E>, scales: &[T]) -> Option<Vec<T>> {
    const CACHED_BYTES: usize = 16 << 20;
    let (columns, bytes) = (walk.csr.columns, x.rows * x.width * size_of::<E>());
    let pays = bytes > CACHED_BYTES.max(8 * columns.len() * size_of::<T>());
    (pays && !walk.is_weighted()).then(|| {
        let columns = columns.par_iter().with_min_len(1 << 14);
        columns.map(|&column| scales[column as usize]).collect()
    })
}

pub(super) struct Sum<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    column_scales: Option<&'a [E::Real]>,
    /// The same by position, if there are no weights.
    by_edge: Option<&'a [E::Real]>,
    row_scales: Option<&'a [E::Real]>,
    loops: Option<&'a [E::Real]>,
    epilogue: BoundEpilogue<'a, E::Real>,
}

impl<'a, T: Real, E: Stored<Real = T>> Sum<'a, E> {
    pub fn plain(walk: Walk<'a, E>, x: Matrix<'a, E>) -> Self {
        Self {
            walk,
            x,
            column_scales: None,
            by_edge: None,
            row_scales: None,
            loops: None,
            epilogue: BoundEpilogue::NONE,
        }
    }

    #[inline(always)]
    fn scaled(&self, weight: T, column: usize) -> T {
        match self.column_scales {
            Some(scales) => weight * scales[column],
            None => weight,
        }
    }

    /// The sum of one number per edge, with as little as can be in the loop.
    #[inline(always)]
    fn narrow_sum(&self, row: usize, edges: Range<usize>, head: usize) -> T {
        let (walk, x) = (&self.walk, self.walk.head(self.x, head));
        let columns = &walk.csr.columns[edges.clone()];
        let skipped = if walk.skip_loops { row } else { usize::MAX };
        let value = |column: usize| x.values[column * x.stride].widen();
        let span = (columns, skipped);
        match (walk.weights_in_order(head), self.column_scales) {
            (Some(weights), None) => {
                let weights = &weights[edges];
                interleaved_sum(
                    span,
                    #[inline(always)]
                    |at, column| weights[at] * value(column),
                )
            }
            (_, Some(scales)) if !walk.is_weighted() => interleaved_sum(
                span,
                #[inline(always)]
                |_, column| scales[column] * value(column),
            ),
            _ if !walk.is_weighted() => interleaved_sum(
                span,
                #[inline(always)]
                |_, column| value(column),
            ),
            _ => interleaved_sum(
                span,
                #[inline(always)]
                |at, column| {
                    let edge = Edge { position: edges.start + at, column, upcoming: column };
                    self.scaled(walk.weight(edge, head), column) * value(column)
                },
            ),
        }
    }
}

/// The sum of `term(at, column)` but for one column. Two sums take turns, so that no addition waits
/// for the one before.
#[inline(always)]
fn interleaved_sum<T: Real>((columns, skipped): (&[u32], usize), term: impl Fn(usize, usize) -> T) -> T {
    let mut sums = [T::zero(); 2];
    for (at, &column) in columns.iter().enumerate() {
        if column as usize != skipped {
            sums = [sums[1], sums[0] + term(at, column as usize)];
        }
    }
    sums[0] + sums[1]
}

/// Writes the sum of `weight(edge) * x[column]` over some of a row's edges.
#[inline(always)]
fn weighted_sum<S: Simd, T: Real, E: Stored<Real = T>>(
    simd: S,
    (walk, row, edges): (&Walk<E>, usize, Range<usize>),
    x: Matrix<E>,
    weight: impl Fn(Edge) -> T,
    out: &mut [T],
) {
    for_tiles!(simd, T, out.len(), [8, 5, 4, 2, 1], |tile| {
        let mut sums = tile.splat(T::zero());
        walk.for_each_edge(
            row,
            edges.clone(),
            #[inline(always)]
            |edge| {
                tile.prefetch(x.values, edge.upcoming * x.stride);
                let weight = Lanes::splat(simd, weight(edge));
                let values = tile.load(x.values, edge.column * x.stride);
                sums = each!(sums, |k| values[k].mul_add(weight, sums[k]));
            },
        );
        tile.store(sums, out);
    });
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sum<'_, E> {
    type Levels = E;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let walk = &self.walk;
        if shared::suits(walk, self.x) && self.column_scales.is_none() {
            return shared::sum(simd, walk, edges, self.x, state);
        }
        if walk.channels == 1 {
            for (head, out) in state.iter_mut().enumerate() {
                *out = self.narrow_sum(row, edges.clone(), head);
            }
            return;
        }
        if self.loops.is_some() {
            self.x.prefetch_after(row);
        }
        for head in 0..walk.heads {
            let out = &mut state[head * walk.channels..][..walk.channels];
            let (span, x) = ((walk, row, edges.clone()), walk.head(self.x, head));
            // The two common cases get loops of their own, with no choice left inside.
            let weights = walk.weights_in_order(head).filter(|_| self.column_scales.is_none());
            match (weights.or(self.by_edge), self.column_scales) {
                (Some(weights), _) => weighted_sum(
                    simd,
                    span,
                    x,
                    #[inline(always)]
                    |edge| {
                        prefetch(weights, edge.position + STREAM_EDGES, 1);
                        weights[edge.position]
                    },
                    out,
                ),
                (_, Some(scales)) if !walk.is_weighted() => {
                    weighted_sum(
                        simd,
                        span,
                        x,
                        #[inline(always)]
                        |edge| {
                            prefetch(scales, edge.upcoming, 1);
                            scales[edge.column]
                        },
                        out,
                    );
                }
                _ => weighted_sum(
                    simd,
                    span,
                    x,
                    #[inline(always)]
                    |edge| self.scaled(walk.weight(edge, head), edge.column),
                    out,
                ),
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, row: usize, state: &mut [T]) {
        // On the transpose of a block, the later rows have no counterpart to loop from.
        if let Some(loops) = self.loops
            && row < self.x.rows
        {
            let weight = Lanes::splat(simd, self.scaled(loops[row], row));
            for head in 0..self.walk.heads {
                let state = &mut state[head * self.walk.channels..][..self.walk.channels];
                let own = self.walk.head(self.x, head).onwards(row);
                update_from(
                    simd,
                    state,
                    [own],
                    [],
                    #[inline(always)]
                    |sum, [own], []| own.mul_add(weight, sum),
                );
            }
        }
        if let Some(scales) = self.row_scales {
            let scale = Lanes::splat(simd, scales[row]);
            update(
                simd,
                state,
                [],
                #[inline(always)]
                |sum, []| sum * scale,
            );
        }
        self.epilogue.apply(simd, row, state);
    }
}

/// The maximum of `sign * message`, times `sign`. Negation is exact, so this is the minimum too.
struct Extreme<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    sign: E::Real,
    epilogue: BoundEpilogue<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Extreme<'_, E> {
    type Levels = FewLevels<E>;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let walk = self.walk;
        for (head, state) in state.chunks_exact_mut(walk.channels).enumerate() {
            let x = walk.head(self.x, head);
            for_tiles!(simd, T, walk.channels, [8, 4, 2, 1], |tile| {
                let mut best = tile.splat(T::neg_infinity());
                walk.for_each_edge(
                    row,
                    edges.clone(),
                    #[inline(always)]
                    |edge| {
                        tile.prefetch(x.values, edge.upcoming * x.stride);
                        let weight = Lanes::splat(simd, self.sign * walk.weight(edge, head));
                        let values = tile.load(x.values, edge.column * x.stride);
                        best = each!(best, |k| best[k].max(values[k] * weight));
                    },
                );
                tile.store(best, state);
            });
        }
    }

    #[inline(always)]
    fn merge<S: Simd>(&self, simd: S, state: &mut [T], piece: &[T]) {
        update(
            simd,
            state,
            [piece],
            #[inline(always)]
            |best, [piece]| best.max(piece),
        );
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, row: usize, state: &mut [T]) {
        if self.walk.csr.row(row).is_empty() {
            state.fill(T::zero());
        } else if self.sign < T::zero() {
            update(
                simd,
                state,
                [],
                #[inline(always)]
                |best, []| best * best.constant(-1.0),
            );
        }
        self.epilogue.apply(simd, row, state);
    }
}
