//! Tall matrix products and their weights' gradients.

use burn::{backend::ops::FloatTensorOps, tensor::DType};
use burn_cubecl::{
    CubeBackend,
    kernel::{
        matmul::{MatmulStrategy, matmul},
        untile,
    },
    tensor::CubeTensor,
};
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims},
    columns::{column_sums, split_column_sums},
    epilogue,
    epilogue::BoundEpilogue,
    launch::{Launcher, by_rows},
    matrix::{Matrix, Single, Strided, StridedLaunch, strided, transposed},
    product::{STAGED, TILE_UNITS, Tiles, column_of, multiply_tile, row_of, store_tile, tiles},
    rewrite::{Earlier, Rewrite},
    rows::AHEAD,
};
use crate::{
    spec::{Dense, Gram},
    storage::Output,
};

/// About how many cubes occupy a large GPU.
const BUSY_CUBES: usize = 512;
/// The fewest and the most rows in one part of a sum over rows.
const PART_ROWS: [usize; 2] = [128, 1 << 15];

pub(super) fn run(kernel: Dense<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [x, mut weight] = [kernel.x, kernel.weight].map(untile);
    if kernel.transposed {
        weight = CubeBackend::float_swap_dims(weight, 0, 1);
    }
    let epilogue = kernel.epilogue.map(&by_rows, &|seed| seed);
    let ([rows, width], depth) = (output.shape, dims(&x)[1]);
    let launcher = &Launcher::new(1, [&x], output.dtype);
    let addend = kernel.addend.map(by_rows);
    // A deep, narrow product has few tiles, so its depth is split. The rule ignores the number of
    // rows, which would otherwise change each row's bits.
    let part_depth = (4 * width).max(256).next_multiple_of(STAGED);
    let parts = if depth == 0 {
        launcher.scratch([0, width])
    } else if kernel.allows_tf32 && x.dtype != DType::F64 {
        let product = matmul(x, weight, None, MatmulStrategy::default(), output.dtype);
        let product = product.expect("Burn has a product for every shape");
        if addend.is_none() && epilogue.is_none() {
            return product;
        }
        by_rows(product)
    } else if depth >= 4 * part_depth {
        let sides = (strided(&x), transposed(&weight));
        partial_products(launcher, sides, [rows, depth, width], part_depth, false)
    } else {
        let result = Rewrite::of(addend, output.shape, launcher);
        let (tiles, count) = tiles([rows, depth, width], x.dtype);
        let (count, dim) = launcher.cubes(count, TILE_UNITS);
        product::launch(
            &launcher.client,
            count,
            dim,
            strided(&x),
            transposed(&weight),
            tiles,
            result.bind(launcher),
            epilogue::bind(&epilogue, launcher),
            launcher.bind(&result.out),
            launcher.types(),
        );
        return result.out;
    };
    let result = Rewrite::of(addend, output.shape, launcher);
    let (count, dim) = launcher.grid(rows * width);
    finish_parts::launch(
        &launcher.client,
        count,
        dim,
        launcher.bind(&parts),
        result.bind(launcher),
        epilogue::bind(&epilogue, launcher),
        launcher.bind(&result.out),
        launcher.types_with(&Some(parts)),
    );
    result.out
}

#[cube(launch)]
fn product<F: Float, E: Float, O: Float>(
    x: &Strided<E>,
    weight: &Strided<E>,
    tiles: &Tiles,
    addend: &Earlier<E, Single>,
    epilogue: &BoundEpilogue<F, Single>,
    out: &mut Matrix<O, Single>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    if tiles.product() > 0 {
        terminate!();
    }
    let shape = comptime![tiles.shape];
    let (rows, columns) = (tiles.row_strip(0usize), tiles.column_strip(0usize));
    let sums = multiply_tile::<F, E>(x, weight, &rows, &columns, 0usize, tiles.depth, shape, false);
    let width = comptime![shape.unit_columns()];
    #[unroll]
    for at in 0..comptime![shape.unit_rows() * width] {
        let row = row_of(&rows, comptime![at / width], shape);
        let column = column_of(&columns, comptime![at % width], shape);
        if row < rows.end && column < columns.end {
            let sum = Vector::new(sums[at]) + addend.load::<F, O>(&*out, row, column);
            out.store::<F>(row, column, epilogue.apply(sum, row, column));
        }
    }
}

/// `epilogue(the sum of the parts + addend)`, where the parts lie one below the other.
#[cube(launch)]
fn finish_parts<F: Float, E: Float, O: Float, P: Float>(
    parts: &Matrix<P, Single>,
    addend: &Earlier<E, Single>,
    epilogue: &BoundEpilogue<F, Single>,
    out: &mut Matrix<O, Single>,
    #[define(F, E, O, P)] _types: [ElemType; 4],
) {
    let (row, column) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let (mut sum, count) = (addend.load::<F, O>(&*out, row, column), parts.rows / out.rows);
    for first in range_stepped(0usize, count, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let part = parts.load::<F>((first + k).min(count - 1) * out.rows + row, column);
            sum = select(first + k < count, sum + part, sum);
        }
    }
    out.store::<F>(row, column, epilogue.apply(sum, row, column));
}

pub(super) fn gram(kernel: Gram<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let Some(x) = kernel.x.map(untile) else {
        return vec![column_sums(kernel.grad, outputs[0].dtype)];
    };
    let (grad, [inputs, width]) = (untile(kernel.grad), outputs[0].shape);
    let launcher = &Launcher::new(1, [&grad], outputs[0].dtype);
    let sizes = [inputs, dims(&grad)[0], width];
    let parts = BUSY_CUBES.div_ceil(tiles(sizes, grad.dtype).1);
    let part_rows = (sizes[1].div_ceil(parts)).clamp(PART_ROWS[0], PART_ROWS[1]);
    let parts = partial_products(
        launcher,
        (transposed(&x), transposed(&grad)),
        sizes,
        part_rows.next_multiple_of(STAGED),
        kernel.sums_columns,
    );
    let size: usize = outputs.iter().map(|output| output.shape[0] * width).sum();
    let shape = [dims(&parts)[0] * width / size, size];
    split_column_sums(CubeBackend::float_reshape(parts, shape.into()), outputs)
}

/// `left * transpose(right)` for each run of `part_depth` steps, one below the other, in the working
/// dtype. With `sums_right`, each has one more row: the sums of `right` over its run.
fn partial_products(
    launcher: &Launcher,
    (left, right): (StridedLaunch<parts::E>, StridedLaunch<parts::E>),
    sizes @ [rows, depth, width]: [usize; 3],
    part_depth: usize,
    sums_right: bool,
) -> CubeTensor {
    let count = depth.div_ceil(part_depth).max(1);
    let out = launcher.scratch([count * (rows + usize::from(sums_right)), width]);
    let (tiles, each) = tiles(sizes, launcher.written);
    let (cubes, dim) = launcher.cubes(count * each, TILE_UNITS);
    let [working, read, _] = launcher.types();
    parts::launch(
        &launcher.client,
        cubes,
        dim,
        left,
        right,
        tiles,
        count,
        part_depth,
        buffer(&out),
        sums_right,
        [working, read],
    );
    out
}

#[allow(clippy::collapsible_if, reason = "the outer condition is settled at compile time")]
#[cube(launch)]
fn parts<F: Float, E: Float>(
    left: &Strided<E>,
    right: &Strided<E>,
    tiles: &Tiles,
    count: usize,
    part_depth: usize,
    out: &mut [F],
    #[comptime] sums_right: bool,
    #[define(F, E)] _types: [ElemType; 2],
) {
    let part = tiles.product();
    if part >= count {
        terminate!();
    }
    let shape = comptime![tiles.shape];
    let (rows, columns) = (tiles.row_strip(0usize), tiles.column_strip(0usize));
    let start = part * part_depth;
    let end = tiles.depth.min(start + part_depth);
    let sums = multiply_tile::<F, E>(left, right, &rows, &columns, start, end, shape, sums_right);
    let offset = part * (tiles.rows + comptime![usize::from(sums_right)]) * tiles.columns;
    store_tile::<F, F>(&sums, &rows, &columns, out, offset, tiles.columns, shape);
    if sums_right {
        if row_of(&rows, 0usize, shape) == 0 {
            let width = comptime![shape.unit_columns()];
            #[unroll]
            for own in 0..width {
                let column = column_of(&columns, own, shape);
                if column < columns.end {
                    out[offset + tiles.rows * tiles.columns + column] =
                        sums[comptime![shape.unit_rows() * width + own]];
                }
            }
        }
    }
}
