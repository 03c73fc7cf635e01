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
    buffer::{buffer, dims, strides},
    columns::{column_sums, split_column_sums},
    epilogue,
    epilogue::BoundEpilogue,
    launch::{Launcher, by_rows},
    matrix::{Matrix, Single},
    product::{self as tile, Tiles, Tiling, multiply_tile, place, store_tile, vector_at, zero_sums},
    rewrite::{Earlier, Rewrite},
    rows::AHEAD,
    side::{Layout, STAGED, Side},
};
use crate::{
    spec::{Dense, Gram},
    storage::Output,
};

/// About how many units of a product occupy a large GPU.
const BUSY_UNITS: usize = 1 << 17;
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
    let sides @ [left, right] = [Layout::of(&x), Layout::of(&weight).transposed()];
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
        partial_products(sides, [rows, depth, width], part_depth, false)
    } else {
        let runs = addend.iter().map(|addend| strides(addend)[0]).chain([width]);
        let launcher = &tile::launcher(sides, runs, output.dtype);
        let (result, tiling) = (Rewrite::of(addend, output.shape, launcher), Tiling::of([rows, depth, width], x.dtype));
        let (count, dim) = tiling.grid(1, launcher);
        product::launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            left.bind(),
            right.bind(),
            tiling.bind(),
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
fn product<F: Float, E: Float, O: Float, N: Size>(
    x: &Side<E, N>,
    weight: &Side<E, N>,
    tiles: &Tiles,
    addend: &Earlier<E, N>,
    epilogue: &BoundEpilogue<F, N>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    if tiles.product() > 0 {
        terminate!();
    }
    let (shape, vector) = (comptime![tiles.shape], N::value());
    let (rows, columns) = (tiles.row_strip(0usize), tiles.column_strip(0usize));
    // The sums start from the addend. Loaded after the product, each part of it would wait for the previous store.
    let mut sums = zero_sums::<F>(shape);
    #[unroll]
    for number in 0..comptime![shape.unit_len() / vector] {
        let (row, column) = place(&rows, &columns, comptime![number * vector], shape);
        let start = addend.load::<F, O>(&*out, row.min(out.rows - 1), (column / vector).min(out.lanes - 1));
        #[unroll]
        for k in 0..vector {
            sums[comptime![number * vector + k]] = start.extract(k);
        }
    }
    multiply_tile::<F, E, N>(x, weight, &rows, &columns, 0usize, tiles.depth, &mut sums, shape, false);
    #[unroll]
    for number in 0..comptime![shape.unit_len() / vector] {
        let at = comptime![number * vector];
        let (row, column) = place(&rows, &columns, at, shape);
        if row < rows.end && column < columns.end {
            out.store::<F>(row, column / vector, epilogue.apply(vector_at::<F, N>(&sums, at), row, column / vector));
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
    let sizes = [inputs, dims(&grad)[0], width];
    let parts = BUSY_UNITS.div_ceil(Tiling::of(sizes, grad.dtype).units());
    let part_rows = (sizes[1].div_ceil(parts)).clamp(PART_ROWS[0], PART_ROWS[1]).next_multiple_of(STAGED);
    let sides = [&x, &grad].map(|side| Layout::of(side).transposed());
    let parts = partial_products(sides, sizes, part_rows, kernel.sums_columns);
    let size: usize = outputs.iter().map(|output| output.shape[0] * width).sum();
    let shape = [dims(&parts)[0] * width / size, size];
    split_column_sums(CubeBackend::float_reshape(parts, shape.into()), outputs)
}

/// `left * transpose(right)` for each run of `part_depth` steps, one below the other, in the working
/// dtype. With `sums_right`, each has one more row: the sums of `right` over its run.
fn partial_products(
    sides @ [left, right]: [Layout; 2],
    sizes @ [rows, depth, width]: [usize; 3],
    part_depth: usize,
    sums_right: bool,
) -> CubeTensor {
    let dtype = left.tensor.dtype;
    let launcher = &tile::launcher(sides, [width], dtype);
    let (count, tiling) = (depth.div_ceil(part_depth).max(1), Tiling::of(sizes, dtype));
    let out = launcher.scratch([count * (rows + usize::from(sums_right)), width]);
    let (cubes, dim) = tiling.grid(count, launcher);
    let [working, read, _] = launcher.types();
    parts::launch(
        &launcher.client,
        cubes,
        dim,
        launcher.vector,
        left.bind(),
        right.bind(),
        tiling.bind(),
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
fn parts<F: Float, E: Float, N: Size>(
    left: &Side<E, N>,
    right: &Side<E, N>,
    tiles: &Tiles,
    count: usize,
    part_depth: usize,
    out: &mut [Vector<F, N>],
    #[comptime] sums_right: bool,
    #[define(F, E)] _types: [ElemType; 2],
) {
    let part = tiles.product();
    if part >= count {
        terminate!();
    }
    let (shape, vector) = (comptime![tiles.shape], N::value());
    let (rows, columns) = (tiles.row_strip(0usize), tiles.column_strip(0usize));
    let start = part * part_depth;
    let end = tiles.depth.min(start + part_depth);
    let mut sums = zero_sums::<F>(shape);
    let of_right = multiply_tile::<F, E, N>(left, right, &rows, &columns, start, end, &mut sums, shape, sums_right);
    let offset = part * (tiles.rows + comptime![usize::from(sums_right)]) * tiles.columns;
    store_tile::<F, F, N>(&sums, &rows, &columns, out, offset, tiles.columns, shape);
    if sums_right {
        let own = UNIT_POS as usize * vector;
        if rows.first == 0 && own < comptime![shape.columns()] && columns.first + own < columns.end {
            out[(offset + tiles.rows * tiles.columns + columns.first + own) / vector] = of_right;
        }
    }
}
