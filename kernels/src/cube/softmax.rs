//! Softmax within groups of rows: statistics per group, then one pass over the rows.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, load, maybe_arg, owned, store},
    math::{exp, greatest, splat},
    rows::{Rows, load_piece, reduce},
};
use crate::{spec::Softmax, storage::Output};

pub(super) fn run(kernel: Softmax<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (x, grad) = (by_rows(kernel.x), kernel.grad.map(by_rows));
    let shape = output.shape;
    let launcher = Launcher::new(shape[1], [&x].into_iter().chain(&grad), output.dtype);
    let (client, vector, types) = (launcher.client(), launcher.vector, launcher.types());
    let lanes = shape[1] / vector;
    let statistics = match &grad {
        None => reduce(
            &launcher.wide(),
            &kernel.groups,
            [2 * shape[1], lanes],
            |launcher, count, dim, groups, out| {
                max_and_sum::launch(
                    client,
                    count,
                    dim,
                    vector,
                    groups,
                    arg(&x),
                    out,
                    launcher.types(),
                );
            },
        ),
        Some(grad) => reduce(
            &launcher.wide(),
            &kernel.groups,
            [shape[1], lanes],
            |launcher, count, dim, groups, out| {
                mean_gradient::launch(
                    client,
                    count,
                    dim,
                    vector,
                    groups,
                    arg(&x),
                    arg(grad),
                    out,
                    launcher.types(),
                );
            },
        ),
    };
    let out = launcher.output(shape);
    let (count, dim) = launcher.grid(shape[0] * lanes);
    normalise::launch(
        client,
        count,
        dim,
        vector,
        arg(&x),
        maybe_arg(grad.as_ref()),
        arg(&kernel.ids),
        arg(&statistics),
        arg(&out),
        types,
    );
    out
}

/// `exp(score - max)`, and zero for a score of -inf even if `max` is -inf too.
#[cube]
pub(super) fn shifted_exp<F: Float, N: Size>(
    score: Vector<F, N>,
    max: Vector<F, N>,
) -> Vector<F, N> {
    let zero = splat::<F, N>(0.0f32);
    let masked = score.is_inf().vec_and(score.less_than(&zero));
    select_many(masked, zero, exp(select_many(masked, zero, score - max)))
}

/// Writes the greatest score of each column, then the sum of `exp(score - greatest)`.
#[cube(launch)]
fn max_and_sum<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    x: &Tensor<Vector<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let lanes = x.shape(1) / N::value();
    if !groups.has_work(lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(lanes), ABSOLUTE_POS % lanes);
    let mut max = splat::<F, N>(0.0f32);
    let mut sum = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let score = load::<F, E, N>(x, groups.column(position), lane);
        max = select(position == span.start, score, greatest(max, score));
    }
    for piece in span.first_piece..span.end_piece {
        let score = load_piece::<F, O, N>(groups, &*out, piece, lane);
        max = select(piece == span.first_piece, score, greatest(max, score));
    }
    for position in span.start..span.end {
        sum += shifted_exp(load::<F, E, N>(x, groups.column(position), lane), max);
    }
    for piece in span.first_piece..span.end_piece {
        sum += load_piece::<F, O, N>(groups, &*out, piece, lanes + lane)
            * shifted_exp(load_piece::<F, O, N>(groups, &*out, piece, lane), max);
    }
    store(out, span.place, lane, max);
    store(out, span.place, lanes + lane, sum);
}

/// The sum of `output * grad` over each group.
#[cube(launch)]
fn mean_gradient<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    output: &Tensor<Vector<E, N>>,
    grad: &Tensor<Vector<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let lanes = output.shape(1) / N::value();
    if !groups.has_work(lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(lanes), ABSOLUTE_POS % lanes);
    let mut sum = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let member = groups.column(position);
        sum += load::<F, E, N>(output, member, lane) * load::<F, E, N>(grad, member, lane);
    }
    for piece in span.first_piece..span.end_piece {
        sum += load_piece::<F, O, N>(groups, &*out, piece, lane);
    }
    store(out, span.place, lane, sum);
}

#[cube(launch)]
fn normalise<F: Float, E: Float, O: Float, N: Size>(
    x: &Tensor<Vector<E, N>>,
    grad: ComptimeOption<&Tensor<Vector<E, N>>>,
    ids: &Tensor<u32>,
    statistics: &Tensor<Vector<F, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = owned(&*out);
    if row >= out.shape(0) {
        terminate!();
    }
    let (value, group) = (load::<F, E, N>(x, row, lane), ids[row] as usize);
    let first = load::<F, F, N>(statistics, group, lane);
    #[comptime]
    let result = match grad {
        ComptimeOption::Some(grad) => value * (load::<F, E, N>(grad, row, lane) - first),
        ComptimeOption::None => {
            // A sum is at least 1 unless the whole group is masked, which then gives zeros.
            let sum = load::<F, F, N>(statistics, group, x.shape(1) / N::value() + lane);
            shifted_exp(value, first) / greatest(splat::<F, N>(1.0f32), sum)
        }
    };
    store(out, row, lane, result);
}
