//! Max and min of the messages into each row. The backward pass finds the winners again instead of storing them,
//! by source here and by target in `winners.rs`.

mod winners;

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use self::winners::ToWinners;
use super::{
    epilogue::BoundEpilogue,
    runtime::{
        column::Column,
        heads::HeadTile,
        lanes::{Lanes, update, update_from},
        level::FewLevels,
        matrix::{Matrix, dims},
        messages::Walk,
        real::Real,
        rows::{RowKernel, reduce_to},
        span::{Span, prefetch_stream},
        stored::Stored,
        table::Table,
        tile::for_tiles,
        unroll::each,
    },
    slabs::by_slabs,
};
use crate::{
    spec::{ExtremeBackward, TieShares},
    storage::Output,
};

/// About how many elements ahead the rows' own values are prefetched.
const PREFETCHED_ELEMENTS: usize = 512;

/// `sign` is 1 for the maximum, and -1 for the minimum.
pub(super) fn forward<T: Real, E: Stored<Real = T>>(
    walk: Walk<E>,
    x: Matrix<E>,
    sign: T,
    epilogue: BoundEpilogue<T>,
    output: Output,
) -> FlexTensor {
    by_slabs((walk, None), x, output, |slab, x| {
        let kernel = Extreme { walk: slab.walk, x: Table::new(x), sign, epilogue: epilogue.onwards(slab.first) };
        slab.reduce(&kernel)
    })
}

pub(super) fn tie_shares<T: Real, E: Stored<Real = T>>(
    mut kernel: TieShares<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let [x, extreme, grad] = [&mut kernel.x, &mut kernel.extreme, &mut kernel.grad].map(Matrix::of);
    by_slabs((walk, None), x, output, |slab, x| {
        let kernel =
            Ties { walk: slab.walk, x: Table::new(x), extreme: slab.columns(extreme), grad: slab.columns(grad) };
        slab.reduce(&kernel)
    })
}

pub(super) fn backward<T: Real, E: Stored<Real = T>>(
    kernel: ExtremeBackward<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let ExtremeBackward { by_target, mut by_source, mut x, mut extreme, mut grad } = kernel;
    if let Some(mut messages) = by_target {
        if !E::IS_HALF {
            let [x, extreme, grad] = [&mut x, &mut extreme, &mut grad].map(Matrix::of);
            let direct = ToWinners::<T> { walk: Walk::of(&mut messages), x, extreme, grad };
            if direct.is_faster() {
                return direct.run(output);
            }
        }
        let shares = Output { shape: dims(&grad), ..output };
        grad = tie_shares::<T, E>(TieShares { messages, x: x.clone(), extreme: extreme.clone(), grad }, shares);
    }
    let walk = Walk::<E>::of(&mut by_source);
    let [x, extreme, shares] = [&mut x, &mut extreme, &mut grad].map(Matrix::of);
    // Slabs of both results do not fit in the cache together.
    reduce_to::<E>(walk.csr, output, &Winnings { walk, x, results: [extreme, shares].map(Table::new) })
}

/// What one register of a row's state gets from an edge.
struct Step<S: Simd, T: Real, const N: usize> {
    weight: Lanes<S, T>,
    /// The row's degree plus the edge's number within the row.
    code: Lanes<S, T>,
    at_row: Lanes<S, T>,
    at_column: [Lanes<S, T>; N],
}

/// The loop of all these kernels. Each element of a row's state begins as `start`, and each edge replaces it by the
/// result of `step`.
#[inline(always)]
fn fold_edges<S: Simd, T: Real, E: Stored<Real = T>, const N: usize>(
    simd: S,
    (walk, span): (&Walk<E>, Span),
    (at_rows, at_columns): (Option<Matrix<E>>, [&Table<E>; N]),
    (start, states): (T, &mut [T]),
    step: impl Fn(Lanes<S, T>, Step<S, T, N>) -> Lanes<S, T>,
) {
    let (mut space, columns) = (Column::new(), span.columns());
    let rows_ahead = PREFETCHED_ELEMENTS.div_ceil(walk.width());
    let first_position = span.in_order().expect("no self-loop is changed").start;
    for head in 0..walk.heads {
        let weights = walk.weights_in_order(span).unwrap_or_else(|| walk.head_weights(span, head, &mut space));
        let at_rows = at_rows.map(|matrix| walk.head(matrix, head));
        for_tiles!(simd, T, walk.channels, [8, 4, 2, 1], |tile| {
            let shape = HeadTile::<S, 1, _> { tile, head: 0 };
            let first = at_columns[0].heads_from(head, walk.channels).tiles(shape);
            let tables = each!([first; N], |at| at_columns[at].heads_from(head, walk.channels).tiles(shape));
            let upcoming = span.upcoming(first.lookahead() / N);
            for ((row, edges), state) in span.rows().zip(states.chunks_exact_mut(walk.width())) {
                prefetch_stream(columns, edges.start);
                let (mut folded, mut own) = (tile.splat(start), tile.splat(start));
                if let Some(at_rows) = at_rows {
                    tile.prefetch(at_rows.values, (row + rows_ahead) * at_rows.stride);
                    own = tile.load(at_rows.values, row * at_rows.stride);
                }
                // It cannot panic, so the compiler drops it from the kernels that use no codes.
                let (offsets, position) = (walk.csr.offsets, (first_position + edges.start) as u32);
                let [start, end] = [row, row + 1].map(|at| offsets.get(at).copied().unwrap_or_default());
                let mut code = Lanes::splat(simd, T::of(((end - start) + (position - start)).into()));
                let (columns, weights) = (&columns[edges.clone()], &weights[edges.clone()]);
                for ((&column, &weight), &upcoming) in columns.iter().zip(weights).zip(&upcoming[edges]) {
                    let gathered = each!([own; N], |at| {
                        tables[at].prefetch(upcoming as usize);
                        tables[at].load(column as usize)[0]
                    });
                    let weight = Lanes::splat(simd, weight);
                    folded = each!(folded, |k| {
                        let at_column = each!([weight; N], |at| gathered[at][k]);
                        step(folded[k], Step { weight, code, at_row: own[k], at_column })
                    });
                    code = code + code.constant(1.0);
                }
                tile.store(folded, &mut state[head * walk.channels..]);
            }
        });
    }
}

/// The maximum of `sign * message`, times `sign`. Negation is exact, so this is the minimum too.
struct Extreme<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Table<'a, E>,
    sign: E::Real,
    epilogue: BoundEpilogue<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Extreme<'_, E> {
    type Levels = FewLevels<E>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        let sign = Lanes::splat(simd, self.sign);
        fold_edges(
            simd,
            (&self.walk, span),
            (None, [&self.x]),
            (T::neg_infinity(), states),
            #[inline(always)]
            |best, Step { weight, at_column: [x], .. }| best.max(x * (sign * weight)),
        );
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

struct Ties<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Table<'a, E>,
    extreme: Matrix<'a, E>,
    grad: Matrix<'a, E>,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Ties<'_, E> {
    type Levels = FewLevels<E>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        fold_edges(
            simd,
            (&self.walk, span),
            (Some(self.extreme), [&self.x]),
            (T::zero(), states),
            #[inline(always)]
            |count, Step { weight, at_row: extreme, at_column: [x], .. }| {
                (x * weight).if_equal(extreme, count + x.constant(1.0), count)
            },
        );
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, rows: Range<usize>, states: &mut [T]) {
        // A slab's rows are too far apart for the processor to fetch them by itself.
        let ahead = PREFETCHED_ELEMENTS.div_ceil(self.grad.width);
        for (row, state) in rows.zip(states.chunks_exact_mut(self.walk.width())) {
            self.grad.prefetch_row(row + ahead);
            update_from(
                simd,
                state,
                [self.grad.onwards(row)],
                [],
                #[inline(always)]
                |count, [grad], []| grad / count.max(count.constant(1.0)),
            );
        }
    }
}

struct Winnings<'a, E: Stored> {
    walk: Walk<'a, E>,
    x: Matrix<'a, E>,
    /// The output of the forward pass, and the shares of its gradient.
    results: [Table<'a, E>; 2],
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Winnings<'_, E> {
    type Levels = FewLevels<E>;

    const OVERWRITES: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        fold_edges(
            simd,
            (&self.walk, span),
            (Some(self.x), self.results.each_ref()),
            (T::zero(), states),
            #[inline(always)]
            |sum, Step { weight, at_row: x, at_column: [extreme, share], .. }| {
                (x * weight).if_equal(extreme, share.mul_add(weight, sum), sum)
            },
        );
    }
}
