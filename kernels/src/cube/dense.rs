//! Tall matrix products, on Burn's own product.
//!
//! Burn compiles another variant for each way that a size divides, which would stall a run whenever
//! a batch brings a new one. So it gets whole blocks of rows, and a plain kernel takes the rest.

use std::ops::Range;

use burn::{backend::ops::FloatTensorOps, tensor::Shape};
use burn_cubecl::{
    CubeBackend,
    kernel::{
        cast,
        matmul::{MatmulStrategy, matmul},
        untile,
    },
    ops::numeric::zeros,
    tensor::CubeTensor,
};
use burn_std::Metadata;
use cubecl::prelude::*;

use super::{
    epilogue,
    launch::{Launcher, arg, by_rows, dims, load, owned, store},
    math::splat,
};
use crate::{
    spec::{Dense, Finish, Gram},
    storage::{Output, working_dtype},
};

const BLOCK_ROWS: usize = 256;
/// A sum over more rows than this is split. Its output is too small to occupy a GPU otherwise.
const PART_ROWS: usize = 2048;
/// The rows that one unit adds up in a round of column sums, or after the last whole part.
const ROUND_ROWS: usize = 256;

pub(super) fn run(kernel: Dense<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let x = match dims(&kernel.x) {
        [_, 0] => zeros(kernel.x.device, output.shape.into(), output.dtype),
        _ => tall_product(untile(kernel.x), untile(kernel.weight), output),
    };
    let x = kernel.addend.into_iter().fold(x, |x, addend| {
        CubeBackend::float_add(x, cast(addend, output.dtype))
    });
    if kernel.epilogue.is_none() {
        x
    } else {
        epilogue::finish(
            Finish {
                x,
                epilogue: kernel.epilogue,
            },
            output,
        )
    }
}

fn tall_product(
    x: CubeTensor,
    weight: CubeTensor,
    Output {
        shape: [rows, width],
        dtype,
    }: Output,
) -> CubeTensor {
    let (launcher, depth, whole) = (
        Launcher::new(1, [&x], dtype),
        dims(&x)[1],
        rows / BLOCK_ROWS * BLOCK_ROWS,
    );
    let out = launcher.output([rows, width]);
    if whole > 0 {
        multiply(
            view(&x, [whole, depth], strides(&x)),
            weight.clone(),
            view(&out, [whole, width], [width, 1]),
        );
    }
    multiply_rest(
        &launcher,
        [&x, &weight],
        whole..rows,
        0..depth,
        depth,
        (&out, whole * width),
    );
    out
}

pub(super) fn gram(
    kernel: Gram<CubeTensor, CubeTensor>,
    Output { shape, dtype }: Output,
) -> CubeTensor {
    let (grad, rows) = (untile(kernel.grad.clone()), dims(&kernel.grad)[0]);
    if rows == 0 {
        return zeros(grad.device, shape.into(), dtype);
    }
    let Some(x) = kernel.x.map(untile) else {
        return cast(column_sums(grad), dtype);
    };
    let ([inputs, outputs], parts, [x_row, x_column], [grad_row, grad_column]) =
        (shape, rows / PART_ROWS, strides(&x), strides(&grad));
    let (launcher, rest) = (
        Launcher::new(1, [&x], working_dtype(dtype)),
        parts * PART_ROWS..rows,
    );
    let products = launcher.output([parts + rest.len().div_ceil(ROUND_ROWS), inputs * outputs]);
    if parts > 0 {
        multiply(
            view(
                &x,
                [parts, inputs, PART_ROWS],
                [PART_ROWS * x_row, x_column, x_row],
            ),
            view(
                &grad,
                [parts, PART_ROWS, outputs],
                [PART_ROWS * grad_row, grad_row, grad_column],
            ),
            view(
                &products,
                [parts, inputs, outputs],
                [inputs * outputs, outputs, 1],
            ),
        );
    }
    let transposed = view(&x, [inputs, rows], [x_column, x_row]);
    multiply_rest(
        &launcher,
        [&transposed, &grad],
        0..inputs,
        rest,
        ROUND_ROWS,
        (&products, parts * inputs * outputs),
    );
    cast(
        CubeBackend::float_reshape(column_sums(products), shape.into()),
        dtype,
    )
}

fn strides(matrix: &CubeTensor) -> [usize; 2] {
    [0, 1].map(|axis| matrix.meta.strides()[axis])
}

/// The start of the tensor's buffer in another layout.
fn view<const D: usize>(tensor: &CubeTensor, shape: [usize; D], strides: [usize; D]) -> CubeTensor {
    CubeTensor::new(
        tensor.client.clone(),
        tensor.handle.clone(),
        Metadata::new(Shape::from(shape), strides),
        tensor.device.clone(),
        tensor.dtype,
    )
}

/// Burn's product adds up half precision in f32.
fn multiply(left: CubeTensor, right: CubeTensor, out: CubeTensor) {
    let dtype = out.dtype;
    matmul(left, right, Some(out), MatmulStrategy::default(), dtype)
        .expect("Burn has a product for every shape");
}

/// Some rows of a product, once for each `run` of the `depths`, one after the other from an element of `out`.
fn multiply_rest(
    launcher: &Launcher,
    [left, right]: [&CubeTensor; 2],
    rows: Range<usize>,
    depths: Range<usize>,
    run: usize,
    (out, first): (&CubeTensor, usize),
) {
    let units = depths.len().div_ceil(run) * rows.len() * dims(right)[1];
    if units > 0 {
        let ((count, dim), rest) = (
            launcher.grid(units),
            RestLaunch::new(units, first, rows.start, rows.len(), depths.start, run),
        );
        plain_product::launch(
            launcher.client(),
            count,
            dim,
            arg(left),
            arg(right),
            rest,
            arg(out),
            launcher.types(),
        );
    }
}

#[derive(CubeType, CubeLaunch)]
struct Rest {
    units: usize,
    first_element: usize,
    first_row: usize,
    rows: usize,
    first_depth: usize,
    run: usize,
}

#[cube(launch)]
fn plain_product<F: Float, E: Float, O: Float>(
    left: &Tensor<E>,
    right: &Tensor<E>,
    rest: &Rest,
    out: &mut Tensor<O>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    if ABSOLUTE_POS >= rest.units {
        terminate!();
    }
    let (line, column) = (ABSOLUTE_POS / right.shape(1), ABSOLUTE_POS % right.shape(1));
    let (row, start) = (
        rest.first_row + line % rest.rows,
        rest.first_depth + line / rest.rows * rest.run,
    );
    let mut sum = F::new(0.0f32);
    for depth in start..left.shape(1).min(start + rest.run) {
        sum += F::cast_from(left[row * left.stride(0) + depth * left.stride(1)])
            * F::cast_from(right[depth * right.stride(0) + column * right.stride(1)]);
    }
    out[rest.first_element + ABSOLUTE_POS] = O::cast_from(sum);
}

/// In the working dtype, unless there is only one row.
fn column_sums(mut matrix: CubeTensor) -> CubeTensor {
    while dims(&matrix)[0] > 1 {
        let [rows, width] = dims(&matrix);
        let input = by_rows(matrix);
        let launcher = Launcher::new(width, [&input], working_dtype(input.dtype));
        let parts = rows.div_ceil(ROUND_ROWS);
        matrix = launcher.output([parts, width]);
        let (count, dim) = launcher.grid(parts * width / launcher.vector);
        sum_round::launch(
            launcher.client(),
            count,
            dim,
            launcher.vector,
            arg(&input),
            arg(&matrix),
            launcher.types(),
        );
    }
    matrix
}

#[cube(launch)]
fn sum_round<F: Float, E: Float, O: Float, N: Size>(
    input: &Tensor<Vector<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (part, lane) = owned(&*out);
    if part >= out.shape(0) {
        terminate!();
    }
    let mut sum = splat::<F, N>(0.0f32);
    for row in part * ROUND_ROWS..input.shape(0).min((part + 1) * ROUND_ROWS) {
        sum += load::<F, E, N>(input, row, lane);
    }
    store(out, part, lane, sum);
}
