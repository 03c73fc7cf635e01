//! Batch normalisation. The variance, and in the backward pass the covariance with the gradient, are summed around
//! the means, in a pass of their own. Otherwise a large mean would swamp them.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    columns::{Columns, Cover, column_sums},
    epilogue,
    epilogue::BoundEpilogue,
    launch::{Launcher, by_rows},
    math::splat,
    matrix::Matrix,
    rewrite::{Earlier, Rewrite},
    rows::AHEAD,
};
use crate::{
    spec::{BatchNorm, BatchNormBackward},
    storage::Output,
};

pub(super) fn forward(kernel: BatchNorm<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let kernel = kernel.map(&by_rows, &|seed| seed);
    let (x, Output { shape, dtype }) = (&kernel.x, outputs[0]);
    let launcher = &Launcher::new(shape[1], [x], dtype);
    let sums = column_sums(x.clone(), outputs[1].dtype);
    let cover = Cover::of(shape, launcher);
    let squares = launcher.scratch([cover.runs, shape[1]]);
    let ((count, dim), [working, read, _]) = (cover.grid(launcher), launcher.types());
    sum_squares::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        cover.bind(),
        launcher.bind(x),
        launcher.bind(&sums),
        launcher.bind(&squares),
        [working, read],
    );
    let out = launcher.output(shape);
    let [statistics, mean, variance] = [1, 2, 3].map(|at| launcher.scratch(outputs[at].shape));
    let running = RunningLaunch::new(
        launcher.bind(&kernel.running[0]),
        launcher.bind(&kernel.running[1]),
        launcher.scalar(kernel.momentum),
    );
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    normalise_batch::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        launcher.bind(x),
        launcher.bind(&sums),
        launcher.bind(&cover.total(squares)),
        launcher.bind(&kernel.gamma),
        launcher.scalar(kernel.epsilon),
        running,
        epilogue::bind(&kernel.epilogue, launcher),
        launcher.bind(&out),
        launcher.bind(&statistics),
        launcher.bind(&mean),
        launcher.bind(&variance),
        launcher.types(),
    );
    vec![out, statistics, mean, variance]
}

/// The mean of one lane, from its sum over `rows`.
#[cube]
fn mean_of<F: Float, N: Size>(sums: &Matrix<F, N>, lane: usize, rows: usize) -> Vector<F, N> {
    sums.load::<F>(0usize, lane) / Vector::new(F::cast_from(rows as u32))
}

#[cube(launch)]
fn sum_squares<F: Float, E: Float, N: Size>(
    columns: &Columns,
    x: &Matrix<E, N>,
    sums: &Matrix<F, N>,
    squares: &mut Matrix<F, N>,
    #[define(F, E)] _types: [ElemType; 2],
) {
    let share = columns.share();
    let lane = share.lane.min(x.lanes - 1);
    let mean = mean_of::<F, N>(sums, lane, x.rows);
    let mut sum = splat::<F, N>(0.0f32);
    for start in range_stepped(share.start, share.end, AHEAD * share.step) {
        #[unroll]
        for k in 0..AHEAD {
            let row = start + k * share.step;
            let offset = x.load::<F>(row.min(share.end - 1), lane) - mean;
            sum = select(row < share.end, sum + offset * offset, sum);
        }
    }
    let total = columns.add_up::<F, N>(sum);
    if share.stores {
        squares.store::<F>(share.run, lane, total);
    }
}

#[derive(CubeType, CubeLaunch)]
struct Running<F: Float, N: Size> {
    mean: Matrix<F, N>,
    variance: Matrix<F, N>,
    momentum: InputScalar,
}

#[cube(launch)]
fn normalise_batch<F: Float, E: Float, O: Float, N: Size>(
    x: &Matrix<E, N>,
    sums: &Matrix<F, N>,
    squares: &Matrix<F, N>,
    gamma: &Matrix<F, N>,
    epsilon: InputScalar,
    running: &Running<F, N>,
    epilogue: &BoundEpilogue<F, N>,
    out: &mut Matrix<O, N>,
    statistics: &mut Matrix<F, N>,
    new_mean: &mut Matrix<F, N>,
    new_variance: &mut Matrix<F, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let mean = mean_of::<F, N>(sums, lane, x.rows);
    let variance = mean_of::<F, N>(squares, lane, x.rows);
    let one = splat::<F, N>(1.0f32);
    let scale = one / (variance + Vector::new(epsilon.get::<F>())).sqrt();
    let normal = (x.load::<F>(row, lane) - mean) * (scale * gamma.load::<F>(0usize, lane));
    out.store::<F>(row, lane, epilogue.apply(normal, row, lane));
    if row == 0 {
        statistics.store::<F>(0usize, lane, mean);
        statistics.store::<F>(1usize, lane, scale);
        let share = Vector::<F, N>::new(running.momentum.get::<F>());
        let kept_mean = running.mean.load::<F>(0usize, lane) * (one - share);
        let kept_variance = running.variance.load::<F>(0usize, lane) * (one - share);
        new_mean.store::<F>(0usize, lane, kept_mean + mean * share);
        new_variance.store::<F>(0usize, lane, kept_variance + variance * share);
    }
}

pub(super) fn backward(kernel: BatchNormBackward<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let BatchNormBackward { grad, x, gamma, statistics, .. } = kernel.map(&by_rows, &|ids| ids);
    let Output { shape, dtype } = outputs[0];
    let launcher = &Launcher::new(shape[1], [&grad, &x, &statistics], dtype);
    let cover = Cover::of(shape, launcher);
    let of_beta = column_sums(grad.clone(), outputs[2].dtype);
    let products = launcher.scratch([cover.runs, shape[1]]);
    let ((count, dim), [working, read, _]) = (cover.grid(launcher), launcher.types());
    sum_products::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        cover.bind(),
        launcher.bind(&grad),
        launcher.bind(&x),
        launcher.bind(&statistics),
        launcher.bind(&of_beta),
        launcher.bind(&products),
        [working, read],
    );
    let of_gamma = cover.total(products);
    let of_x = Rewrite::of(Some(grad), shape, launcher);
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    batch_slopes::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        of_x.bind(launcher),
        launcher.bind(&x),
        launcher.bind(&gamma),
        launcher.bind(&statistics),
        launcher.bind(&of_gamma),
        launcher.bind(&of_beta),
        launcher.bind(&of_x.out),
        launcher.types(),
    );
    vec![of_x.out, of_gamma, of_beta]
}

#[cube(launch)]
fn sum_products<F: Float, E: Float, N: Size>(
    columns: &Columns,
    grad: &Matrix<E, N>,
    x: &Matrix<E, N>,
    statistics: &Matrix<F, N>,
    of_beta: &Matrix<F, N>,
    of_gamma: &mut Matrix<F, N>,
    #[define(F, E)] _types: [ElemType; 2],
) {
    let share = columns.share();
    let lane = share.lane.min(x.lanes - 1);
    let mean = statistics.load::<F>(0usize, lane);
    let grad_mean = mean_of::<F, N>(of_beta, lane, x.rows);
    let mut products = splat::<F, N>(0.0f32);
    // Each row takes two loads.
    let ahead = comptime![AHEAD / 2];
    for start in range_stepped(share.start, share.end, ahead * share.step) {
        #[unroll]
        for k in 0..ahead {
            let is_inside = start + k * share.step < share.end;
            let row = select(is_inside, start + k * share.step, start);
            let product = (grad.load::<F>(row, lane) - grad_mean) * (x.load::<F>(row, lane) - mean);
            products = select(is_inside, products + product, products);
        }
    }
    let all_products = columns.add_up::<F, N>(products) * statistics.load::<F>(1usize, lane);
    if share.stores {
        of_gamma.store::<F>(share.run, lane, all_products);
    }
}

#[cube(launch)]
fn batch_slopes<F: Float, E: Float, O: Float, N: Size>(
    grad: &Earlier<E, N>,
    x: &Matrix<E, N>,
    gamma: &Matrix<F, N>,
    statistics: &Matrix<F, N>,
    of_gamma: &Matrix<F, N>,
    of_beta: &Matrix<F, N>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let scale = statistics.load::<F>(1usize, lane);
    let normal = (x.load::<F>(row, lane) - statistics.load::<F>(0usize, lane)) * scale;
    let centred = grad.load::<F, O>(&*out, row, lane)
        - mean_of::<F, N>(of_beta, lane, x.rows)
        - normal * mean_of::<F, N>(of_gamma, lane, x.rows);
    out.store::<F>(row, lane, centred * (scale * gamma.load::<F>(0usize, lane)));
}
