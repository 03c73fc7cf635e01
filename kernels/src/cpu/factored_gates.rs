//! Sums of sigmoid gates whose exponentials are taken once for each node, instead of once for each edge.
//!
//! Without edge features, `exp(z)` is `exp(sources[source]) * exp(targets[target])`. That product could overflow where
//! `z` is moderate, so the exponential of a large term is replaced by NaN. The caller computes the rows that come out
//! as NaN again, with its plain loop. A row's result therefore still depends on its own neighbours alone.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{
    gates::ln_1p,
    runtime::{
        blocks::{BlockKernel, Blocks},
        buffer::Buffer,
        heads::HeadTile,
        lanes::{Lanes, update_from},
        matrix::Matrix,
        real::Real,
        span::Span,
        stored::Stored,
        table::{SLACK, Table},
        tile::{Tile, for_tiles},
        unroll::each,
    },
};

/// The largest magnitude of a term. The exponential of twice this is within the range of f32.
const LARGEST_TERM: f64 = 40.0;

/// One end's factors: `exp(-term)` for the sigmoid's half of `z`, and `exp(term)` for the other half if that passes
/// through a softplus. Otherwise the other half is unchanged.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a, E> {
    pub terms: Matrix<'a, E>,
    pub has_softplus: bool,
}

impl<T: Real, E: Stored<Real = T>> Factors<'_, E> {
    pub fn of_all_nodes(&self) -> Buffer<T> {
        Blocks::even(self.terms.rows, self.terms.width).build(self.terms.width, self)
    }
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Factors<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let width = self.terms.width / 2;
        for (row, out) in rows.zip(out.chunks_exact_mut(2 * width)) {
            for (half, (out, sign)) in out.chunks_exact_mut(width).zip([-1.0, 1.0]).enumerate() {
                let terms = &self.terms.onwards(row)[half * width..];
                if half == 1 && !self.has_softplus {
                    E::widen_all(&terms[..width], out);
                    continue;
                }
                update_from(
                    simd,
                    out,
                    [terms],
                    [],
                    #[inline(always)]
                    |_, [term], []| {
                        let (limit, nan) = (term.constant(LARGEST_TERM * LARGEST_TERM), term.constant(f64::NAN));
                        (term * term).if_greater(limit, nan, (term * term.constant(sign)).exp())
                    },
                );
            }
        }
    }
}

/// For each row of a span, the sum of its messages or, with `grad`, of the gradients of their `z`.
pub(super) struct FactoredSum<'a, E: Stored> {
    pub at_rows: Factors<'a, E>,
    /// The [`Factors`] of all nodes at the columns.
    pub at_columns: Table<'a, E::Real>,
    pub grad: Option<Table<'a, E>>,
    pub by_source: bool,
}

impl<T: Real, E: Stored<Real = T>> FactoredSum<'_, E> {
    #[inline(never)]
    pub fn write<S: Simd>(&self, simd: S, span: Span, states: &mut [T]) {
        struct Rows<'a, E: Stored>(&'a FactoredSum<'a, E>, Span<'a>, &'a mut [E::Real]);
        impl<T: Real, E: Stored<Real = T>> WithSimd for Rows<'_, E> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                let Self(sum, span, states) = self;
                let inner = sum.at_rows.terms.width;
                let mut own = vec![T::zero(); span.num_rows() * inner + SLACK];
                sum.at_rows.run(simd, span.first_row..span.first_row + span.num_rows(), &mut own);
                for_tiles!(simd, T, inner / 2, [4, 1], |tile| match sum.grad {
                    Some(_) => sum.write_tile::<S, _, true>(tile, span, &own, states),
                    None => sum.write_tile::<S, _, false>(tile, span, &own, states),
                });
            }
        }
        simd.vectorize(Rows(self, span, states));
    }

    /// `own` has the factors of the span's rows.
    #[inline(always)]
    fn write_tile<S: Simd, const K: usize, const IS_BACKWARD: bool>(
        &self,
        tile: Tile<S, K>,
        span: Span,
        own: &[T],
        states: &mut [T],
    ) {
        let (width, has_softplus) = (self.at_rows.terms.width / 2, self.at_rows.has_softplus);
        let [first_half, second_half] = [0, 1].map(|head| HeadTile::<S, 1, K> { tile, head });
        let halves = self.at_columns.heads_from(0, width);
        let (gates, values) = (halves.tiles(first_half), halves.tiles(second_half));
        let grad = match &self.grad {
            Some(grad) if IS_BACKWARD => Some(grad.heads_from(0, width).tiles(first_half)),
            _ => None,
        };
        let (columns, upcoming) = (span.columns(), span.upcoming(gates.lookahead() / 2));
        let one = Lanes::splat(tile.simd, T::one());
        let states = states.chunks_exact_mut(states.len() / span.num_rows());
        for (at, ((row, edges), state)) in span.rows().zip(states).enumerate() {
            let (own_gate, own_value) = (tile.load(own, 2 * at * width), tile.load(own, (2 * at + 1) * width));
            let mut sums = [tile.splat(T::zero()); 2];
            for (&column, &upcoming) in columns[edges.clone()].iter().zip(&upcoming[edges]) {
                gates.prefetch(upcoming as usize);
                values.prefetch(upcoming as usize);
                let ([other_gate], [other_value]) = (gates.load(column as usize), values.load(column as usize));
                let odds = each!(own_gate, |k| own_gate[k] * other_gate[k]);
                let gate = each!(odds, |k| one / (one + odds[k]));
                let (value, value_slope) = if has_softplus {
                    let grown = each!(own_value, |k| own_value[k] * other_value[k]);
                    (ln_1p(grown), each!(grown, |k| grown[k] / (one + grown[k])))
                } else {
                    (each!(own_value, |k| own_value[k] + other_value[k]), [one; K])
                };
                let Some(grad) = &grad else {
                    sums[0] = each!(value, |k| value[k].mul_add(gate[k], sums[0][k]));
                    continue;
                };
                if self.by_source {
                    grad.prefetch(upcoming as usize);
                }
                let [grad] = grad.load(if self.by_source { column as usize } else { row });
                for k in 0..K {
                    let gated = grad[k] * gate[k];
                    sums[0][k] = (odds[k] * gate[k] * value[k]).mul_add(gated, sums[0][k]);
                    sums[1][k] = value_slope[k].mul_add(gated, sums[1][k]);
                }
            }
            for (half, sums) in state.chunks_exact_mut(width).zip(sums) {
                tile.store(sums, half);
            }
        }
    }
}
