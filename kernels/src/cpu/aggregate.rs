//! Sum, max and min of the messages into each row.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    epilogue::BoundEpilogue,
    runtime::{
        lanes::{Lanes, update},
        level::FewLevels,
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::{RowKernel, reduce_to},
        span::Span,
        stored::Stored,
        tile::for_tiles,
        unroll::each,
    },
    slabs,
    spmv::Spmv,
    sum::Sum,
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
            let sum = Sum { column_scales, row_scales, loops, epilogue, ..Sum::plain(walk, x) };
            return match walk.width() {
                1 => reduce_to::<E>(walk.csr, output, &Spmv::of(&sum)),
                _ if slabs::suits(&walk, x) => slabs::sum(&sum, output),
                _ => reduce_to::<E>(walk.csr, output, &sum),
            };
        }
    };
    reduce_to::<E>(walk.csr, output, &Extreme { walk, x, sign, epilogue })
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

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (_, edges, state) in span.rows_with(states) {
            let walk = self.walk;
            for (head, state) in state.chunks_exact_mut(walk.channels).enumerate() {
                let x = walk.head(self.x, head);
                for_tiles!(simd, T, walk.channels, [8, 4, 2, 1], |tile| {
                    let mut best = tile.splat(T::neg_infinity());
                    walk.for_each_edge(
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
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        if self.sign < T::zero() {
            update(
                simd,
                states,
                [],
                #[inline(always)]
                |best, []| best * best.constant(-1.0),
            );
        }
        for (row, state) in rows.clone().zip(states.chunks_exact_mut(self.walk.width())) {
            if self.walk.csr.row(row).is_empty() {
                state.fill(T::zero());
            }
        }
        self.epilogue.apply(simd, rows, states);
    }
}
