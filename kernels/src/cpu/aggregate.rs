//! Sum, max and min of the messages into each row.

use std::ops::{Mul, Range};

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    epilogue::BoundEpilogue,
    runtime::{
        column::Column,
        heads::{PerHead, groups},
        lanes::{Lanes, update},
        level::FewLevels,
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::{RowKernel, reduce_to},
        span::{LOOKAHEAD, SelfLoops, Span},
        stored::Stored,
        table::Table,
        tile::{for_tiles, prefetch},
        unroll::each,
    },
    shared, slabs,
    spmm::Spmm,
    spmv::Spmv,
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

pub(super) struct Sum<'a, E: Stored> {
    pub walk: Walk<'a, E>,
    pub x: Table<'a, E>,
    pub column_scales: Option<&'a [E::Real]>,
    pub row_scales: Option<&'a [E::Real]>,
    /// The weights of the self-loops to add.
    pub loops: Option<&'a [E::Real]>,
    pub epilogue: BoundEpilogue<'a, E::Real>,
}

impl<'a, T: Real, E: Stored<Real = T>> Sum<'a, E> {
    pub fn plain(walk: Walk<'a, E>, x: Matrix<'a, E>) -> Self {
        let x = Table::new(x);
        Self { walk, x, column_scales: None, row_scales: None, loops: None, epilogue: BoundEpilogue::NONE }
    }

    /// This sum of one head, on some columns of its features and without its epilogue.
    pub fn of_columns(&self, x: Matrix<'a, E>) -> Self {
        let walk = Walk { channels: x.width, ..self.walk };
        Self { walk, x: Table::new(x), epilogue: BoundEpilogue::NONE, ..*self }
    }

    /// Gives the added self-loops their weights, and multiplies every weight by its column's scale.
    #[inline(always)]
    fn normalise<X: Copy + Mul<Output = X>>(&self, span: Span, weights: &mut [X], splat: impl Fn(T) -> X) {
        if let Some(loops) = self.loops {
            for (row, edges) in span.rows() {
                if let Some(last) = edges.last().filter(|&last| span.position(last).is_none()) {
                    weights[last] = splat(loops[row]);
                }
            }
        }
        if let Some(scales) = self.column_scales {
            for ((weight, &column), &upcoming) in weights.iter_mut().zip(span.columns()).zip(span.upcoming(LOOKAHEAD)) {
                prefetch(scales, upcoming as usize, 1);
                *weight = *weight * splat(scales[column as usize]);
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sum<'_, E> {
    type Levels = E;

    const OVERWRITES: bool = true;

    fn self_loops(&self) -> SelfLoops {
        // On the transpose of a block, the later rows have no counterpart to loop from.
        SelfLoops { are_skipped: self.walk.skip_loops, added: self.loops.map_or(0, |_| self.x.matrix.rows) }
    }

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        let Self { walk, row_scales, .. } = *self;
        if shared::suits(&walk, self.x.matrix) && self.column_scales.is_none() && self.loops.is_none() {
            for (row, edges, state) in span.rows_with(states) {
                shared::sum(simd, &walk, edges, self.x.matrix, state);
                if let Some(scale) = row_scales.map(|scales| scales[row]) {
                    state.iter_mut().for_each(|sum| *sum = *sum * scale);
                }
            }
            return;
        }
        let (mut single_space, mut group_space) = (Column::new(), Column::new());
        for heads in groups(walk.heads) {
            let weights = if let (Some(weights), None) = (walk.weights_in_order(span), self.column_scales) {
                weights
            } else if walk.heads == 1 {
                let weights = walk.single_weights(span, &mut single_space);
                self.normalise(span, weights, |weight| weight);
                weights
            } else {
                let weights = walk.group_weights(span, heads.clone(), &mut group_space);
                self.normalise(span, weights, PerHead::splat);
                bytemuck::cast_slice(weights)
            };
            let out = (&mut states[heads.start * walk.channels..], walk.width());
            Spmm { span, heads, channels: walk.channels, weights, x: &self.x, row_scales, out }.run(simd);
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        self.epilogue.apply(simd, rows, states);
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
