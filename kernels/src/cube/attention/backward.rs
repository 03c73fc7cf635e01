//! The gradients at either end of the edges, from scores that are computed again.

use cubecl::prelude::*;

use super::scorer::{Kind, Scorer, fetch, put, zeros};
use crate::cube::{
    launch::load,
    math::splat,
    rows::{Rows, Span},
    team::{stays, team_sum},
};

/// Adds a hub's pieces to a unit's sums, and stores those from column `first`.
#[cube]
fn store_sums<F: Float, N: Size>(
    out: &mut Tensor<F>,
    span: &Span,
    first: usize,
    sums: &mut Array<Vector<F, N>>,
    #[comptime] lanes: usize,
    #[comptime] team: usize,
) {
    let width = out.stride(0);
    for piece in span.first_piece..span.end_piece {
        #[unroll]
        for lane in 0..lanes {
            sums[lane] += fetch::<F, N>(&*out, piece * width + first + lane * team * N::value());
        }
    }
    #[unroll]
    for lane in 0..lanes {
        put(
            out,
            span.slot * width + first + lane * team * N::value(),
            sums[lane],
        );
    }
}

#[cube(launch)]
pub(super) fn to_targets<F: Float, E: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    grad: &Tensor<Vector<E, N>>,
    statistics: &Tensor<F>,
    output: &Tensor<Vector<E, N>>,
    out: &mut Tensor<F>,
    #[define(F, E)] _types: [ElemType; 2],
) {
    if !stays(rows.has_work(scorer.units()), scorer.team) {
        terminate!();
    }
    let (span, head) = (rows.span(scorer.units()), scorer.head());
    let mut product = splat::<F, N>(0.0f32);
    #[unroll]
    for lane in 0..scorer.lanes {
        let at = scorer.lane(lane);
        product += load::<F, E, N>(grad, span.row, at) * load::<F, E, N>(output, span.row, at);
    }
    let mean = team_sum::<F>(product.vector_sum(), scorer.team);
    let mut of_query = zeros::<F, M>(scorer.key_lanes);
    let mut of_vector = zeros::<F, M>(scorer.key_lanes);
    for position in span.start..scorer.end(rows, &span) {
        let edge = scorer.edge(rows, &span, position, false);
        let slope = scorer
            .weight_and_slope(rows, &edge, grad, statistics, mean)
            .1;
        if edge.counts {
            #[unroll]
            for lane in 0..scorer.key_lanes {
                of_query[lane] += scorer.score_slope(&edge, lane, false) * Vector::new(slope);
                if comptime![scorer.kind == Kind::Gatv2] {
                    of_vector[lane] += scorer.activated(&edge, lane) * Vector::new(slope);
                }
            }
        }
    }
    let (first, key_width) = (scorer.key_lane(0) * M::value(), scorer.keys.shape(1));
    store_sums(
        out,
        &span,
        first,
        &mut of_query,
        scorer.key_lanes,
        scorer.key_team,
    );
    if comptime![scorer.kind == Kind::Gatv2] {
        store_sums(
            out,
            &span,
            key_width + 3 * scorer.heads + first,
            &mut of_vector,
            scorer.key_lanes,
            scorer.key_team,
        );
    }
    let (from, to) = (
        span.row * statistics.stride(0) + head,
        span.slot * out.stride(0) + key_width + head,
    );
    out[to] = statistics[from];
    out[to + scorer.heads] = statistics[from + scorer.heads];
    out[to + 2 * scorer.heads] = mean;
}

#[cube(launch)]
pub(super) fn to_sources<F: Float, E: Float, N: Size, M: Size>(
    rows: &Rows,
    scorer: &Scorer<F, E, N, M>,
    grad: &Tensor<Vector<E, N>>,
    statistics: &Tensor<F>,
    out: &mut Tensor<F>,
    #[define(F, E)] _types: [ElemType; 2],
) {
    if !stays(rows.has_work(scorer.units()), scorer.team) {
        terminate!();
    }
    let (span, head) = (rows.span(scorer.units()), scorer.head());
    let mut of_value = zeros::<F, N>(scorer.lanes);
    let mut of_key = zeros::<F, M>(scorer.key_lanes);
    for position in span.start..scorer.end(rows, &span) {
        let edge = scorer.edge(rows, &span, position, true);
        let mean = statistics[edge.target * statistics.stride(0) + 2 * scorer.heads + head];
        let (weight, slope) = scorer.weight_and_slope(rows, &edge, grad, statistics, mean);
        if edge.counts {
            #[unroll]
            for lane in 0..scorer.lanes {
                of_value[lane] +=
                    load::<F, E, N>(grad, edge.target, scorer.lane(lane)) * Vector::new(weight);
            }
            #[unroll]
            for lane in 0..scorer.key_lanes {
                of_key[lane] += scorer.score_slope(&edge, lane, true) * Vector::new(slope);
            }
        }
    }
    store_sums(
        out,
        &span,
        scorer.lane(0) * N::value(),
        &mut of_value,
        scorer.lanes,
        scorer.team,
    );
    let first = scorer.values.shape(1) + scorer.key_lane(0) * M::value();
    store_sums(
        out,
        &span,
        first,
        &mut of_key,
        scorer.key_lanes,
        scorer.key_team,
    );
}
