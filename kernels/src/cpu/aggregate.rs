//! Sum, max and min of the messages into each row.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    epilogue::Finisher,
    lanes::{Lanes, update, update_from},
    matrix::Matrix,
    messages::{Edge, STREAM_EDGES, Walk},
    real::Real,
    rows::{RowKernel, reduce_to},
    shared,
    stored::Stored,
    tile::{for_tiles, prefetch},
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
    let finisher = Finisher::of(&mut kernel.epilogue);
    let sign = match kernel.combine {
        Combine::Max => T::one(),
        Combine::Min => -T::one(),
        Combine::Sum => {
            let [column_scales, row_scales, loops] =
                kernel.scales.as_mut().map_or([None; 3], |scales| {
                    let values = Matrix::<T>::of(&mut scales.values);
                    [scales.columns, scales.rows, scales.loops].map(|kind| Some(values.row(kind?)))
                });
            let sum = Sum {
                walk,
                x,
                column_scales,
                row_scales,
                loops,
                finisher,
            };
            return reduce_to::<E>(walk.csr, output, &sum);
        }
    };
    reduce_to::<E>(
        walk.csr,
        output,
        &Extreme {
            walk,
            x,
            sign,
            finisher,
        },
    )
}

pub(super) struct Sum<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    column_scales: Option<&'a [E::Real]>,
    row_scales: Option<&'a [E::Real]>,
    loops: Option<&'a [E::Real]>,
    finisher: Finisher<'a, E::Real>,
}

impl<'a, T: Real, E: Stored<Real = T>> Sum<'a, E> {
    pub fn plain(walk: Walk<'a, E>, x: Matrix<'a, E>) -> Self {
        Self {
            walk,
            x,
            column_scales: None,
            row_scales: None,
            loops: None,
            finisher: Finisher::NONE,
        }
    }

    #[inline(always)]
    fn scaled(&self, weight: T, column: usize) -> T {
        match self.column_scales {
            Some(scales) => weight * scales[column],
            None => weight,
        }
    }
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
    if let [out] = out {
        let mut sum = T::zero();
        walk.for_each_edge(
            row,
            edges,
            #[inline(always)]
            |edge| {
                sum = sum + weight(edge) * x.values[edge.column * x.stride].widen();
            },
        );
        return *out = sum;
    }
    for_tiles!(simd, T, out.len(), [8, 5, 4, 2, 1], |tile| {
        let mut sums = tile.splat(T::zero());
        walk.for_each_edge(
            row,
            edges.clone(),
            #[inline(always)]
            |edge| {
                tile.prefetch(x.values, edge.upcoming * x.stride);
                let weight = Lanes::splat(simd, weight(edge));
                for (sum, value) in sums
                    .iter_mut()
                    .zip(tile.load(x.values, edge.column * x.stride))
                {
                    *sum = value.mul_add(weight, *sum);
                }
            },
        );
        tile.store(sums, out);
    });
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sum<'_, E> {
    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, row: usize, edges: Range<usize>, state: &mut [T]) {
        let walk = &self.walk;
        if shared::suits(walk, self.x) && self.column_scales.is_none() {
            return shared::sum(simd, walk, edges, self.x, state);
        }
        if self.loops.is_some() {
            self.x.prefetch_after(row);
        }
        for (head, out) in state.chunks_exact_mut(walk.channels).enumerate() {
            let (span, x) = ((walk, row, edges.clone()), walk.head(self.x, head));
            // The two common cases get loops of their own, with no choice left inside.
            match (walk.weights_in_order(head), self.column_scales) {
                (Some(weights), None) => weighted_sum(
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
            for (head, state) in state.chunks_exact_mut(self.walk.channels).enumerate() {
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
        self.finisher.apply(simd, row, state);
    }
}

/// The maximum of `sign * message`, times `sign`. Negation is exact, so this is the minimum too.
struct Extreme<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    sign: E::Real,
    finisher: Finisher<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Extreme<'_, E> {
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
                        for (best, value) in best
                            .iter_mut()
                            .zip(tile.load(x.values, edge.column * x.stride))
                        {
                            *best = best.max(value * weight);
                        }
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
        self.finisher.apply(simd, row, state);
    }
}
