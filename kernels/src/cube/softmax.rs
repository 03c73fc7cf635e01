//! Softmax within groups of rows: statistics per group, then one pass over the rows.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::buffer,
    launch::{Launcher, by_rows},
    math::{exp, greatest, splat},
    matrix::Matrix,
    optional::Optional,
    rows::{AHEAD, Reduction, Results, Rows},
};
use crate::{spec::Softmax, storage::Output};

pub(super) fn run(kernel: Softmax<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (x, grad) = (by_rows(kernel.x), kernel.grad.map(by_rows));
    let [rows, width] = output.shape;
    let launcher = &Launcher::new(width, [&x].into_iter().chain(&grad), output.dtype);
    let (client, vector, wide) = (&launcher.client, launcher.vector, &launcher.wide());
    let lanes = width / vector;
    let statistics = match &grad {
        None => Reduction::new(wide, &kernel.groups, 2 * width).run(lanes, |count, dim, groups, results| {
            let x = launcher.bind(&x);
            max_and_sum::launch(client, count, dim, vector, groups, x, results, wide.types());
        }),
        Some(grad) => Reduction::new(wide, &kernel.groups, width).run(lanes, |count, dim, groups, results| {
            mean_gradient::launch(
                client,
                count,
                dim,
                vector,
                groups,
                launcher.bind(&x),
                launcher.bind(grad),
                results,
                wide.types(),
            );
        }),
    };
    let out = launcher.output(output.shape);
    let (count, dim) = launcher.grid(rows * lanes);
    normalise::launch(
        client,
        count,
        dim,
        vector,
        launcher.bind(&x),
        launcher.maybe_bind(grad.as_ref()),
        buffer(&kernel.ids),
        launcher.bind(&statistics),
        launcher.bind(&out),
        launcher.types(),
    );
    out
}

/// `exp(score - max)`, and zero for a score of -inf even if `max` is -inf too.
#[cube]
pub(super) fn shifted_exp<F: Float, N: Size>(score: Vector<F, N>, max: Vector<F, N>) -> Vector<F, N> {
    let zero = splat::<F, N>(0.0f32);
    let masked = score.is_inf().vec_and(score.less_than(&zero));
    select_many(masked, zero, exp(select_many(masked, zero, score - max)))
}

/// Writes the greatest score of each column, then the sum of `exp(score - greatest)`.
#[cube(launch)]
fn max_and_sum<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    x: &Matrix<E, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    if !groups.has_work(x.lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(x.lanes), ABSOLUTE_POS % x.lanes);
    let mut max = splat::<F, N>(0.0f32);
    let mut sum = splat::<F, N>(0.0f32);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let score = x.load::<F>(groups.column((first + k).min(span.end - 1)), lane);
            max = select(first + k == span.start, score, greatest(max, score));
        }
    }
    for first in range_stepped(span.first_piece, span.end_piece, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let score = results.piece(&span, first + k, lane);
            max = select(first + k == span.first_piece, score, greatest(max, score));
        }
    }
    // The loops above have brought these into the cache.
    for position in span.start..span.end {
        sum += shifted_exp(x.load::<F>(groups.column(position), lane), max);
    }
    for piece in span.first_piece..span.end_piece {
        sum += results.piece(&span, piece, x.lanes + lane) * shifted_exp(results.piece(&span, piece, lane), max);
    }
    results.store(&span, lane, max);
    results.store(&span, x.lanes + lane, sum);
}

/// The sum of `output * grad` over each group.
#[cube(launch)]
fn mean_gradient<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    output: &Matrix<E, N>,
    grad: &Matrix<E, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    if !groups.has_work(output.lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(output.lanes), ABSOLUTE_POS % output.lanes);
    let mut sum = results.sum_of_pieces(&span, lane);
    // Each member takes two loads.
    let ahead = comptime![AHEAD / 2];
    for first in range_stepped(span.start, span.end, ahead) {
        #[unroll]
        for k in 0..ahead {
            let member = groups.column((first + k).min(span.end - 1));
            let term = output.load::<F>(member, lane) * grad.load::<F>(member, lane);
            sum = select(first + k < span.end, sum + term, sum);
        }
    }
    results.store(&span, lane, sum);
}

#[cube(launch)]
fn normalise<F: Float, E: Float, O: Float, N: Size>(
    x: &Matrix<E, N>,
    grad: &Optional<Matrix<E, N>>,
    ids: &[u32],
    statistics: &Matrix<F, N>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let (value, group) = (x.load::<F>(row, lane), ids[row] as usize);
    let first = statistics.load::<F>(group, lane);
    #[comptime]
    let result = match &grad.given {
        ComptimeOption::Some(grad) => value * (grad.load::<F>(row, lane) - first),
        ComptimeOption::None => {
            // A sum is at least 1 unless the whole group is masked, which then gives zeros.
            let sum = statistics.load::<F>(group, x.lanes + lane);
            shifted_exp(value, first) / greatest(splat::<F, N>(1.0f32), sum)
        }
    };
    out.store::<F>(row, lane, result);
}
