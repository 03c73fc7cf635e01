//! A chunk's rows, added into a large matrix.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    aggregate,
    launch::{Launcher, arg, by_rows, dims, load, owned, store},
};
use crate::{spec::AddRows, storage::Output};

pub(super) fn run(kernel: AddRows<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let rows = match kernel.messages {
        Some(messages) => aggregate::plain_sum(messages, kernel.rows, output.dtype),
        None => kernel.rows,
    };
    let [total, rows] = [kernel.total, rows].map(by_rows);
    let total = if total.can_mut() && total.is_nonoverlapping() {
        total
    } else {
        total.copy()
    };
    let (launcher, [count, width]) = (
        Launcher::new(dims(&rows)[1], [&rows, &total], output.dtype),
        dims(&rows),
    );
    if count > 0 {
        let (cubes, dim) = launcher.grid(count * width / launcher.vector);
        add::launch(
            launcher.client(),
            cubes,
            dim,
            launcher.vector,
            arg(&rows),
            arg(&kernel.ids),
            arg(&total),
            launcher.types(),
        );
    }
    total
}

#[cube(launch)]
fn add<F: Float, E: Float, O: Float, N: Size>(
    rows: &Tensor<Vector<E, N>>,
    ids: &Tensor<u32>,
    total: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = owned(rows);
    if row >= rows.shape(0) {
        terminate!();
    }
    let id = ids[row] as usize;
    let sum = load::<F, O, N>(&*total, id, lane) + load::<F, E, N>(rows, row, lane);
    store(total, id, lane, sum);
}
