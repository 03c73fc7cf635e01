//! Copies of rows, picked by id.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::buffer,
    launch::{Launcher, by_rows},
    math::splat,
    matrix::Matrix,
    optional::Optional,
};
use crate::{spec::Gather, storage::Output};

pub(super) fn run(kernel: Gather<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (x, winners) = (by_rows(kernel.x), kernel.winners.map(|pair| pair.map(by_rows)));
    let shape = output.shape;
    let launcher = &Launcher::new(shape[1], [&x].into_iter().chain(winners.iter().flatten()), output.dtype);
    let out = launcher.output(shape);
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    let winners = winners.map(|[input, output]| WinnersLaunch::new(launcher.bind(&input), launcher.bind(&output)));
    gather::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        launcher.bind(&x),
        buffer(&kernel.ids),
        winners.into(),
        launcher.bind(&out),
        launcher.types(),
    );
    out
}

#[derive(CubeType, CubeLaunch)]
struct Winners<E: Float, N: Size> {
    input: Matrix<E, N>,
    output: Matrix<E, N>,
}

#[cube(launch)]
fn gather<F: Float, E: Float, O: Float, N: Size>(
    x: &Matrix<E, N>,
    ids: &[u32],
    winners: &Optional<Winners<E, N>>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let id = ids[row] as usize;
    let mut value = x.load::<F>(id, lane);
    #[comptime]
    if let ComptimeOption::Some(winners) = &winners.given {
        let input = winners.input.load::<F>(row, lane);
        let won = input.equal(&winners.output.load::<F>(id, lane));
        value = select_many(won, value, splat::<F, N>(0.0f32));
    }
    out.store::<F>(row, lane, value);
}
