//! The dot product of each head of each row with a vector, as in GAT's scores.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims},
    columns::{Columns, Cover},
    launch::{Launcher, by_rows},
    math::splat,
    matrix::{Matrix, Strided, strided},
    rewrite::{Earlier, Rewrite},
    rows::AHEAD,
    team::{stays, team_for, team_sum},
};
use crate::{
    spec::{HeadDots, HeadDotsBackward},
    storage::Output,
};

pub(super) fn forward(kernel: HeadDots<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [x, vectors] = [kernel.x, kernel.vectors].map(by_rows);
    let ([rows, heads], channels) = (output.shape, dims(&vectors)[1]);
    let launcher = &Launcher::new(channels, [&x, &vectors], output.dtype);
    let team = team_for(&launcher.client, channels / launcher.vector);
    let out = launcher.output(output.shape);
    let (count, dim) = launcher.grid(rows * heads * team);
    head_dots::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        launcher.bind(&x),
        launcher.bind(&vectors),
        buffer(&out),
        team,
        launcher.types(),
    );
    out
}

#[cube(launch)]
fn head_dots<F: Float, E: Float, O: Float, N: Size>(
    x: &Matrix<E, N>,
    vectors: &Matrix<E, N>,
    out: &mut [O],
    #[comptime] team: usize,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (at, member) = (ABSOLUTE_POS / team, ABSOLUTE_POS % team);
    let (row, head) = (at / vectors.rows, at % vectors.rows);
    if !stays(row < x.rows, team) {
        terminate!();
    }
    let mut sum = splat::<F, N>(0.0f32);
    for turn in range_stepped(0usize, vectors.lanes, team) {
        let lane = (turn + member).min(vectors.lanes - 1);
        let own = x.load::<F>(row.min(x.rows - 1), head * vectors.lanes + lane);
        let product = own * vectors.load::<F>(head, lane);
        sum = select(turn + member < vectors.lanes, sum + product, sum);
    }
    let dot = team_sum::<F>(sum.vector_sum(), team);
    if row < x.rows && member == 0 {
        out[at] = O::cast_from(dot);
    }
}

pub(super) fn backward(kernel: HeadDotsBackward<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let [x, vectors, grad] = [kernel.dots.x, kernel.dots.vectors, kernel.grad].map(by_rows);
    let (Output { shape, dtype }, addend) = (outputs[0], kernel.addend.map(by_rows));
    let matrices = [&x, &vectors].into_iter().chain(&addend);
    let launcher = &Launcher::new(dims(&vectors)[1], matrices, dtype);
    let (of_x, cover) = (Rewrite::of(addend, shape, launcher), Cover::of(shape, launcher));
    let of_vectors = launcher.scratch([cover.runs, shape[1]]);
    let (count, dim) = cover.grid(launcher);
    head_slopes::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        cover.bind(),
        launcher.bind(&x),
        launcher.bind(&vectors),
        strided(&grad),
        of_x.bind(launcher),
        launcher.bind(&of_x.out),
        launcher.bind(&of_vectors),
        launcher.types(),
    );
    vec![of_x.out, cover.total(of_vectors)]
}

#[cube(launch)]
fn head_slopes<F: Float, E: Float, O: Float, N: Size>(
    columns: &Columns,
    x: &Matrix<E, N>,
    vectors: &Matrix<E, N>,
    grad: &Strided<E>,
    addend: &Earlier<E, N>,
    of_x: &mut Matrix<O, N>,
    of_vectors: &mut Matrix<F, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let share = columns.share();
    let lane = share.lane.min(x.lanes - 1);
    let head = lane / vectors.lanes;
    let vector = vectors.load::<F>(head, lane % vectors.lanes);
    let mut sum = splat::<F, N>(0.0f32);
    for start in range_stepped(share.start, share.end, AHEAD * share.step) {
        // A load cannot pass a store, so all loads come first.
        let mut slopes = Array::<Vector<F, N>>::new(AHEAD);
        #[unroll]
        for k in 0..AHEAD {
            let is_inside = start + k * share.step < share.end;
            let row = select(is_inside, start + k * share.step, start);
            let factor = Vector::new(grad.at::<F>(row, head));
            sum = select(is_inside, sum + x.load::<F>(row, lane) * factor, sum);
            slopes[k] = addend.load::<F, O>(&*of_x, row, lane) + vector * factor;
        }
        #[unroll]
        for k in 0..AHEAD {
            if start + k * share.step < share.end {
                of_x.store::<F>(start + k * share.step, lane, slopes[k]);
            }
        }
    }
    let total = columns.add_up::<F, N>(sum);
    if share.stores {
        of_vectors.store::<F>(share.run, lane, total);
    }
}
