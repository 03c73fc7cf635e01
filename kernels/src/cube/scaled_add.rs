//! A matrix times a factor for each row, added to another.

use burn_cubecl::{kernel::untile, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    buffer::{dims, strides},
    launch::{Launcher, by_rows},
    matrix::{Matrix, Strided, with_strides},
    optional::Optional,
    rewrite::{Earlier, Rewrite},
};
use crate::{spec::ScaledAdd, storage::Output};

pub(super) fn run(kernel: ScaledAdd<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (x, addend) = (by_rows(kernel.x), kernel.addend.map(by_rows));
    let [rows, width] = output.shape;
    let launcher = &Launcher::new(width, [&x].into_iter().chain(&addend), output.dtype);
    let result = Rewrite::of(addend, output.shape, launcher);
    let factors = kernel.factors.map(untile).map(|factors| {
        let is_shared = dims(&factors)[0] == 1;
        let stride = if is_shared { 0 } else { strides(&factors)[0] };
        with_strides(&factors, [stride, 0])
    });
    let (count, dim) = launcher.grid(rows * width / launcher.vector);
    scaled_add::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        launcher.bind(&x),
        factors.into(),
        launcher.scalar(kernel.offset),
        result.bind(launcher),
        launcher.bind(&result.out),
        launcher.types(),
    );
    result.out
}

#[cube(launch)]
fn scaled_add<F: Float, E: Float, O: Float, N: Size>(
    x: &Matrix<E, N>,
    factors: &Optional<Strided<F>>,
    offset: InputScalar,
    addend: &Earlier<E, N>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let mut factor = offset.get::<F>();
    #[comptime]
    if let ComptimeOption::Some(factors) = &factors.given {
        factor += factors.at::<F>(row, 0usize);
    }
    let sum = addend.load::<F, O>(&*out, row, lane) + x.load::<F>(row, lane) * Vector::new(factor);
    out.store::<F>(row, lane, sum);
}
