//! Sums of one number per node, as in degrees, label propagation and PageRank.
//!
//! An edge is so little work that the passes which prepare an SpMM's weights would take most of the time.

use std::{borrow::Cow, hint::select_unpredictable, ops::Range};

use pulp::Simd;

use super::{
    runtime::{
        real::Real,
        rows::RowKernel,
        span::{Span, prefetch_stream},
        stored::Stored,
    },
    sum::Sum,
};

pub(super) struct Spmv<'a, E: Stored> {
    sum: &'a Sum<'a, E>,
    /// The nodes' values, times their scales as columns.
    x: Cow<'a, [E::Real]>,
}

impl<'a, T: Real, E: Stored<Real = T>> Spmv<'a, E> {
    pub fn of(sum: &'a Sum<'a, E>) -> Self {
        let x = sum.x.matrix;
        let x = match sum.column_scales {
            None if !E::IS_HALF && x.stride == 1 => Cow::Borrowed(bytemuck::cast_slice(&x.values[..x.rows])),
            scales => (0..x.rows)
                .map(|node| x.row(node)[0].widen() * scales.map_or(T::one(), |all| all[node]))
                .collect(),
        };
        Self { sum, x }
    }

    /// `weight` gets an edge's number within the span.
    #[inline(always)]
    fn write<const SKIPS_LOOPS: bool>(&self, span: Span, weight: impl Fn(usize) -> T, states: &mut [T]) {
        let (x, columns) = (&*self.x, span.columns());
        let weights = self.sum.walk.weights_in_order(span).unwrap_or(x);
        for ((row, edges), state) in span.rows().zip(states) {
            assert!(edges.end <= columns.len());
            prefetch_stream(columns, edges.start);
            prefetch_stream(weights, edges.start);
            let term = |edge: usize| {
                let column = columns[edge] as usize;
                select_unpredictable(SKIPS_LOOPS && column == row, T::zero(), weight(edge) * x[column])
            };
            // Two sums, so that no addition waits for the one before.
            let (mut sums, mut edge) = ([T::zero(); 2], edges.start);
            while edge + 1 < edges.end {
                sums = [sums[0] + term(edge), sums[1] + term(edge + 1)];
                edge += 2;
            }
            *state = sums[0] + sums[1] + if edge < edges.end { term(edge) } else { T::zero() };
        }
    }
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Spmv<'_, E> {
    type Levels = E;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, _: S, span: Span, states: &mut [T], _: &mut [T]) {
        let (walk, first) = (&self.sum.walk, span.in_order().expect("no self-loop is changed").start);
        let any = |edge| walk.weight(first + edge, 0);
        match (walk.weights_in_order(span), walk.weights.is_some(), walk.skip_loops) {
            (Some(weights), _, false) => {
                let weights = &weights[..span.num_edges()];
                self.write::<false>(span, |edge| weights[edge], states);
            }
            (_, false, false) => self.write::<false>(span, |_| T::one(), states),
            (_, false, true) => self.write::<true>(span, |_| T::one(), states),
            (_, true, false) => self.write::<false>(span, any, states),
            (_, true, true) => self.write::<true>(span, any, states),
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        if let Some(loops) = self.sum.loops {
            // On the transpose of a block, the later rows have no counterpart to loop from.
            for (row, state) in (rows.start..self.x.len()).zip(&mut *states) {
                *state = *state + loops.weights[row] * self.x[row];
            }
        }
        if let Some(scales) = self.sum.row_scales {
            states
                .iter_mut()
                .zip(&scales[rows.clone()])
                .for_each(|(state, &scale)| *state = *state * scale);
        }
        self.sum.epilogue.apply(simd, rows, states);
    }
}
