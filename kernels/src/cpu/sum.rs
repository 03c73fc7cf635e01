//! The weighted sum of the messages into each row, with its scale factors, self-loops and epilogue.

use std::ops::{Mul, Range};

use pulp::Simd;

use super::{
    epilogue::BoundEpilogue,
    runtime::{
        column::Column,
        heads::{PerHead, groups},
        matrix::Matrix,
        messages::Walk,
        real::Real,
        rows::RowKernel,
        span::{LOOKAHEAD, SelfLoops, Span},
        stored::Stored,
        table::Table,
        tile::prefetch,
    },
    shared,
    spmm::Spmm,
};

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
