//! Products by segment. The tasks of the segments are their table of tiles, so none spans two.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, strides},
    launch::{Launcher, by_rows},
    matrix::{Strided, strided, transposed, with_strides},
    product::{Strip, TILE_UNITS, Tiles, multiply_tile, store_tile, tiles},
    rows::{Reduction, Results, Rows, first_round, rounds},
};
use crate::{
    spec::{SegmentDense, SegmentGram},
    storage::Output,
};

pub(super) fn dense(kernel: SegmentDense<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [x, matrices] = [kernel.x, kernel.matrices].map(by_rows);
    // A tile reads the right side as columns by depth.
    let (shape, block_strides) = if kernel.transposed {
        (kernel.shape.transposed(), [kernel.shape.outputs, 1])
    } else {
        (kernel.shape, [1, kernel.shape.outputs])
    };
    let launcher = &Launcher::new(1, [&x], output.dtype);
    let (round, out) = (first_round(&kernel.groups), launcher.output(output.shape));
    let longest = output.shape[0].min(kernel.groups.schedule.limit as usize);
    let (tiles, each) = tiles([longest, shape.inputs, shape.outputs], x.dtype);
    let (count, dim) = launcher.cubes(round.tasks() * shape.blocks * each, TILE_UNITS);
    segment_product::launch(
        &launcher.client,
        count,
        dim,
        round.bind(),
        strided(&x),
        with_strides(&matrices, block_strides),
        strides(&matrices)[0],
        shape.blocks,
        tiles,
        buffer(&out),
        launcher.types(),
    );
    out
}

#[cube(launch)]
fn segment_product<F: Float, E: Float, O: Float>(
    groups: &Rows,
    x: &Strided<E>,
    matrices: &Strided<E>,
    matrix_stride: usize,
    blocks: usize,
    tiles: &Tiles,
    out: &mut [O],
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
    let sums = multiply_tile::<F, E>(x, matrices, &rows, &columns, 0usize, tiles.depth, shape, false);
    let (offset, stride) = (block * tiles.columns, blocks * tiles.columns);
    store_tile::<F, O>(&sums, &rows, &columns, out, offset, stride, shape);
}

pub(super) fn gram(kernel: SegmentGram<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let ([x, grad], shape) = ([kernel.x, kernel.grad].map(by_rows), kernel.shape);
    let launcher = &Launcher::new(1, [&grad], output.dtype);
    let reduction = Reduction::new(launcher, &kernel.groups, shape.size());
    let round = first_round(&kernel.groups);
    let (tiles, each) = tiles([shape.inputs, 0, shape.outputs], x.dtype);
    let (count, dim) = launcher.cubes(round.tasks() * shape.blocks * each, TILE_UNITS);
    segment_parts::launch(
        &launcher.client,
        count,
        dim,
        round.bind(),
        transposed(&x),
        transposed(&grad),
        shape.blocks,
        tiles,
        buffer(&reduction.out),
        buffer(&reduction.pieces),
        launcher.types(),
    );
    let [working, _, written] = launcher.types();
    for round in rounds(&kernel.groups).skip(1) {
        let (count, dim) = launcher.grid(round.tasks() * shape.size());
        let (client, results) = (&launcher.client, reduction.bind());
        merge::launch(client, count, dim, 1, round.bind(), results, [working, written]);
    }
    reduction.out
}

#[cube(launch)]
fn segment_parts<F: Float, E: Float, O: Float>(
    groups: &Rows,
    x: &Strided<E>,
    grad: &Strided<E>,
    blocks: usize,
    tiles: &Tiles,
    out: &mut [O],
    pieces: &mut [F],
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (task, block) = (tiles.product() / blocks, tiles.product() % blocks);
    if task >= groups.tasks {
        terminate!();
    }
    let (span, shape) = (groups.task(task), comptime![tiles.shape]);
    let rows = tiles.row_strip(block * tiles.rows);
    let columns = tiles.column_strip(block * tiles.columns);
    let sums = multiply_tile::<F, E>(x, grad, &rows, &columns, span.start, span.end, shape, false);
    let slot = select(span.is_whole, span.row, span.piece);
    let offset = (slot * blocks + block) * tiles.rows * tiles.columns;
    if span.is_whole {
        store_tile::<F, O>(&sums, &rows, &columns, out, offset, tiles.columns, shape);
    } else {
        store_tile::<F, F>(&sums, &rows, &columns, pieces, offset, tiles.columns, shape);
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
