//! Copies of rows, picked by id.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, load, owned, store},
    math::splat,
};
use crate::{spec::Gather, storage::Output};

pub(super) fn run(kernel: Gather<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (x, winners) = (
        by_rows(kernel.x),
        kernel.winners.map(|pair| pair.map(by_rows)),
    );
    let shape = output.shape;
    let launcher = Launcher::new(
        shape[1],
        [&x].into_iter().chain(winners.iter().flatten()),
        output.dtype,
    );
    let out = launcher.output(shape);
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    let winners = winners.map(|[input, output]| WinnersLaunch::new(arg(&input), arg(&output)));
    gather::launch(
        launcher.client(),
        count,
        dim,
        launcher.vector,
        arg(&x),
        arg(&kernel.ids),
        winners.into(),
        arg(&out),
        launcher.types(),
    );
    out
}

#[derive(CubeType, CubeLaunch)]
struct Winners<E: Float, N: Size> {
    input: OwnedTensor<Vector<E, N>>,
    output: OwnedTensor<Vector<E, N>>,
}

#[cube(launch)]
fn gather<F: Float, E: Float, O: Float, N: Size>(
    x: &Tensor<Vector<E, N>>,
    ids: &Tensor<u32>,
    winners: &ComptimeOption<Winners<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = owned(&*out);
    if row >= out.shape(0) {
        terminate!();
    }
    let id = ids[row] as usize;
    let mut value = load::<F, E, N>(x, id, lane);
    #[comptime]
    if let ComptimeOption::Some(winners) = winners {
        let won = load::<F, E, N>(&winners.input, row, lane).equal(&load::<F, E, N>(
            &winners.output,
            id,
            lane,
        ));
        value = select_many(won, value, splat::<F, N>(0.0f32));
    }
    store(out, row, lane, value);
}
