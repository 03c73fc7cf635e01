//! Products by segment. The tasks of the segments are their table of tiles, so none spans two.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, strides},
    launch::by_rows,
    product::{self, Tiles, Tiling, multiply_tile, store_tile, zero_sums},
    rows::{Reduction, Results, Rows, first_round, rounds},
    side::{Layout, Side, Strip},
};
use crate::{
    spec::{SegmentDense, SegmentGram},
    storage::Output,
};

pub(super) fn dense(kernel: SegmentDense<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [x, matrices] = [kernel.x, kernel.matrices].map(by_rows);
    // A tile reads the right side as columns by depth.
    let block = Layout::of_block(&matrices, [kernel.shape.inputs, kernel.shape.outputs]);
    let (shape, block) =
        if kernel.transposed { (kernel.shape.transposed(), block) } else { (kernel.shape, block.transposed()) };
    let (left, matrix_stride) = (Layout::of(&x), strides(&matrices)[0]);
    let launcher = &product::launcher([left, block], [shape.inputs, shape.outputs, matrix_stride], output.dtype);
    let (round, out) = (first_round(&kernel.groups), launcher.output(output.shape));
    let longest = output.shape[0].min(kernel.groups.schedule.limit as usize);
    let tiling = Tiling::of([longest, shape.inputs, shape.outputs], x.dtype);
    let (count, dim) = tiling.grid(round.tasks() * shape.blocks, launcher);
    segment_product::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        round.bind(),
        left.bind(),
        block.bind(),
        matrix_stride,
        shape.blocks,
        tiling.bind(),
        buffer(&out),
        launcher.types(),
    );
    out
}

#[cube(launch)]
fn segment_product<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    x: &Side<E, N>,
    matrices: &Side<E, N>,
    matrix_stride: usize,
    blocks: usize,
    tiles: &Tiles,
    out: &mut [Vector<O, N>],
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (task, block) = (tiles.product() / blocks, tiles.product() % blocks);
    let span = groups.task(task.min(groups.tasks - 1));
    let rows = Strip { offset: block * tiles.depth, first: span.start + tiles.row_strip(0usize).first, end: span.end };
    if task >= groups.tasks || rows.first >= rows.end {
        terminate!();
    }
    let shape = comptime![tiles.shape];
    let columns = tiles.column_strip(span.row * matrix_stride + block * tiles.depth * tiles.columns);
    let mut sums = zero_sums::<F>(shape);
    multiply_tile::<F, E, N>(x, matrices, &rows, &columns, 0usize, tiles.depth, &mut sums, shape, false);
    let (offset, stride) = (block * tiles.columns, blocks * tiles.columns);
    store_tile::<F, O, N>(&sums, &rows, &columns, out, offset, stride, shape);
}

pub(super) fn gram(kernel: SegmentGram<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let ([x, grad], shape) = ([kernel.x, kernel.grad].map(by_rows), kernel.shape);
    let [left, right] = [&x, &grad].map(|side| Layout::of(side).transposed());
    let launcher = &product::launcher([left, right], [shape.inputs, shape.outputs], output.dtype);
    let reduction = Reduction::new(launcher, &kernel.groups, shape.size());
    let round = first_round(&kernel.groups);
    let tiling = Tiling::of([shape.inputs, 0, shape.outputs], x.dtype);
    let (count, dim) = tiling.grid(round.tasks() * shape.blocks, launcher);
    segment_parts::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        round.bind(),
        left.bind(),
        right.bind(),
        shape.blocks,
        tiling.bind(),
        buffer(&reduction.out),
        buffer(&reduction.pieces),
        launcher.types(),
    );
    let [working, _, written] = launcher.types();
    for round in rounds(&kernel.groups).skip(1) {
        let (count, dim) = launcher.grid(round.tasks() * shape.size() / launcher.vector);
        let (client, results) = (&launcher.client, reduction.bind());
        merge::launch(client, count, dim, launcher.vector, round.bind(), results, [working, written]);
    }
    reduction.out
}

#[cube(launch)]
fn segment_parts<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    x: &Side<E, N>,
    grad: &Side<E, N>,
    blocks: usize,
    tiles: &Tiles,
    out: &mut [Vector<O, N>],
    pieces: &mut [Vector<F, N>],
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (task, block) = (tiles.product() / blocks, tiles.product() % blocks);
    if task >= groups.tasks {
        terminate!();
    }
    let (span, shape) = (groups.task(task), comptime![tiles.shape]);
    let rows = tiles.row_strip(block * tiles.rows);
    let columns = tiles.column_strip(block * tiles.columns);
    let mut sums = zero_sums::<F>(shape);
    multiply_tile::<F, E, N>(x, grad, &rows, &columns, span.start, span.end, &mut sums, shape, false);
    let slot = select(span.is_whole, span.row, span.piece);
    let offset = (slot * blocks + block) * tiles.rows * tiles.columns;
    if span.is_whole {
        store_tile::<F, O, N>(&sums, &rows, &columns, out, offset, tiles.columns, shape);
    } else {
        store_tile::<F, F, N>(&sums, &rows, &columns, pieces, offset, tiles.columns, shape);
    }
}

#[cube(launch)]
fn merge<F: Float, O: Float, N: Size>(
    groups: &Rows,
    results: &mut Results<F, O, N>,
    #[define(F, O)] _types: [ElemType; 2],
) {
    let lanes = results.out.lanes;
    if !groups.has_work(lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(lanes), ABSOLUTE_POS % lanes);
    let sum = results.sum_of_pieces(&span, lane);
    results.store(&span, lane, sum);
}
