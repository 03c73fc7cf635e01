//! Sums of one number per node, as in degrees, label propagation and PageRank.
//!
//! An edge is so little work that a loop over each row's edges would spend most of its time on the mispredicted branch
//! that ends it. So one loop gathers all messages of a span, and each row then adds a fixed number of them under a mask.

use std::{borrow::Cow, mem::MaybeUninit, ops::Range};

use pulp::Simd;

use super::{
    runtime::{
        buffer::{LINE_BYTES, arbitrary},
        lanes::Lanes,
        level::SimdLevel,
        real::Real,
        rows::RowKernel,
        span::{MAX_EDGES, Span, prefetch_stream},
        stored::Stored,
        tile::Tile,
        unroll::each,
    },
    sum::Sum,
};

/// The registers of messages that a row adds at once. Most rows need no second turn.
const REGISTERS: usize = 4;
/// The most values that those registers hold, since this kernel uses none of more than eight lanes.
const RUN: usize = 8 * REGISTERS;
/// The edges whose columns fill a cache line.
const LINE_EDGES: usize = LINE_BYTES / size_of::<u32>();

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

    /// Overwrites `messages` with those of a span's edges.
    #[inline(always)]
    fn gather(&self, span: Span, messages: &mut [T]) {
        let (walk, x, columns) = (&self.sum.walk, &*self.x, span.columns());
        let weights = walk.weights_in_order(span);
        let (lines, rest) = columns.as_chunks::<LINE_EDGES>();
        for (line, (columns_of_line, messages)) in lines.iter().zip(messages.as_chunks_mut().0).enumerate() {
            prefetch_stream(columns, line * LINE_EDGES);
            prefetch_stream(weights.unwrap_or(x), line * LINE_EDGES);
            *messages = each!([T::zero(); LINE_EDGES], |edge| x[columns_of_line[edge] as usize]);
        }
        for (message, &column) in messages[columns.len() - rest.len()..].iter_mut().zip(rest) {
            *message = x[column as usize];
        }
        if let Some(weights) = weights {
            messages
                .iter_mut()
                .zip(weights)
                .for_each(|(message, &weight)| *message = *message * weight);
        } else if walk.weights.is_some() {
            for (message, position) in messages.iter_mut().zip(span.in_order().expect("no self-loop is changed")) {
                *message = *message * walk.weight(position, 0);
            }
        }
    }
}

/// Copies the messages, with zeros for self-loops. In place, this would compile to masked stores, which are slow.
#[inline(always)]
fn without_self_loops<'o, T: Real>(span: Span, messages: &[T], out: &'o mut [T]) -> &'o [T] {
    let mut rows = [0; MAX_EDGES + RUN];
    for (row, edges) in span.rows() {
        // What is written beyond the row's edges is overwritten by the next rows.
        edges.step_by(RUN).for_each(|start| rows[start..start + RUN].fill(row as u32));
    }
    for ((out, &message), (column, row)) in out.iter_mut().zip(messages).zip(span.columns().iter().zip(&rows)) {
        *out = if column == row { T::zero() } else { message };
    }
    out
}

/// The sum of a row's messages. At least [`RUN`] values must follow them, which may be anything.
#[inline(always)]
fn total<S: Simd, T: Real>(simd: S, messages: &[T], edges: Range<usize>) -> T {
    let lanes = Lanes::<S, T>::COUNT;
    let tile = Tile::<S, REGISTERS> { simd, start: 0, len: REGISTERS * lanes };
    let (mut sum, lane_numbers) = (Lanes::splat(simd, T::zero()), Lanes::load_whole(simd, &T::LANE_NUMBERS));
    let mut start = edges.start;
    while start < edges.end {
        let values = tile.load_whole(&messages[start..start + tile.len]);
        let left = Lanes::splat(simd, T::of((edges.end - start) as i32 as f64));
        let [a, b, c, d] =
            each!(values, |k| left.only_if_greater(lane_numbers + left.constant((k * lanes) as f64), values[k]));
        sum = sum + ((a + b) + (c + d));
        start += tile.len;
    }
    sum.sum()
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Spmv<'_, E> {
    type Levels = E;

    const OVERWRITES: bool = true;

    fn level(&self, widest: SimdLevel) -> SimdLevel {
        widest.for_rows_of(size_of::<T>())
    }

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        let mut spaces = [[MaybeUninit::uninit(); MAX_EDGES + RUN]; 2];
        let [messages, spare] = spaces.each_mut().map(|space| arbitrary(space));
        self.gather(span, &mut messages[..span.num_edges()]);
        let messages = if self.sum.walk.skip_loops { without_self_loops(span, messages, spare) } else { messages };
        for ((_, edges), state) in span.rows().zip(states) {
            *state = total(simd, messages, edges);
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
