//! The weighted sum of the messages into each row, with its scale factors, self-loops and epilogue.

use std::ops::{Mul, Range};

use pulp::Simd;

use super::{
    epilogue::BoundEpilogue,
    rowwise::add_scaled,
    runtime::{
        column::Column,
        heads::{PerHead, groups},
        level::SimdLevel,
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::RowKernel,
        span::{LOOKAHEAD, Span},
        stored::Stored,
        table::Table,
        tile::prefetch,
    },
    shared,
    spmm::Spmm,
};

/// The self-loops that a sum adds.
#[derive(Clone, Copy)]
pub(super) struct Loops<'a, T> {
    pub weights: &'a [T],
    /// They need these even in a slab, whose edge weights include them.
    pub column_scales: Option<&'a [T]>,
}

pub(super) struct Sum<'a, E: Stored> {
    pub walk: Walk<'a, E>,
    pub x: Table<'a, E>,
    pub column_scales: Option<&'a [E::Real]>,
    pub row_scales: Option<&'a [E::Real]>,
    pub loops: Option<Loops<'a, E::Real>>,
    pub epilogue: BoundEpilogue<'a, E::Real>,
}

impl<'a, T: Real, E: Stored<Real = T>> Sum<'a, E> {
    pub fn plain(walk: Walk<'a, E>, x: Matrix<'a, E>) -> Self {
        let x = Table::new(x);
        Self { walk, x, column_scales: None, row_scales: None, loops: None, epilogue: BoundEpilogue::NONE }
    }

    /// Multiplies every weight by its column's scale.
    #[inline(always)]
    fn normalise<X: Copy + Mul<Output = X>>(&self, span: Span, weights: &mut [X], splat: impl Fn(T) -> X) {
        if let Some(scales) = self.column_scales {
            for ((weight, &column), &upcoming) in weights.iter_mut().zip(span.columns()).zip(span.upcoming(LOOKAHEAD)) {
                prefetch(scales, upcoming as usize, 1);
                *weight = *weight * splat(scales[column as usize]);
            }
        }
    }

    #[inline(always)]
    fn add_self_loops<S: Simd>(&self, simd: S, loops: Loops<T>, rows: Range<usize>, states: &mut [T]) {
        let (walk, x) = (self.walk, self.x.matrix);
        // On the transpose of a block, the later rows have no counterpart to loop from.
        for (row, state) in (rows.start..x.rows).zip(states.chunks_exact_mut(walk.width())) {
            let scale = |scales: Option<&[T]>| scales.map_or(T::one(), |scales| scales[row]);
            let weight = loops.weights[row] * scale(loops.column_scales) * scale(self.row_scales);
            for (head, state) in state.chunks_exact_mut(walk.channels).enumerate() {
                add_scaled(simd, state, walk.head(x, head).onwards(row), weight);
            }
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sum<'_, E> {
    type Levels = E;

    const OVERWRITES: bool = true;

    fn level(&self, widest: SimdLevel) -> SimdLevel {
        widest.for_rows_of(self.walk.channels * size_of::<T>())
    }

    fn has_one_pass(&self) -> bool {
        self.walk.heads == 1
    }

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        let Self { walk, row_scales, .. } = *self;
        if shared::suits(&walk, self.x.matrix) && self.column_scales.is_none() {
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
                let weights = walk.head_weights(span, 0, &mut single_space);
                self.normalise(span, weights, |weight| weight);
                weights
            } else {
                let weights = walk.group_weights(span, heads.clone(), &mut group_space);
                self.normalise(span, weights, PerHead::splat);
                bytemuck::cast_slice(weights)
            };
            let out = (&mut states[heads.start * walk.channels..], walk.width());
            Spmm {
                span,
                heads,
                channels: walk.channels,
                weights,
                x: &self.x,
                is_second_pass: false,
                skips_loops: walk.skip_loops,
                row_scales,
                out,
            }
            .run(simd);
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        if let Some(loops) = self.loops {
            self.add_self_loops(simd, loops, rows.clone(), states);
        }
        self.epilogue.apply(simd, rows, states);
    }
}
