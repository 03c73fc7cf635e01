//! Products by segment, with one unit for each vector of the result.

use burn::backend::ops::FloatTensorOps;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, dims, load, owned, store},
    math::splat,
    rows::{Rows, load_piece, reduce},
};
use crate::{
    spec::{BlockShape, SegmentDense, SegmentGram},
    storage::Output,
};

pub(super) fn dense(kernel: SegmentDense<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let SegmentDense {
        x,
        mut matrices,
        segments,
        mut shape,
        transposed,
    } = kernel;
    if transposed {
        // Adjacent units must read adjacent weights.
        let stored = dims(&matrices);
        let blocks = CubeBackend::float_reshape(
            matrices,
            [stored[0] * shape.blocks, shape.inputs, shape.outputs].into(),
        );
        matrices =
            CubeBackend::float_reshape(CubeBackend::float_swap_dims(blocks, 1, 2), stored.into());
        shape = shape.transposed();
    }
    let [x, matrices] = [x, matrices].map(by_rows);
    let launcher = Launcher::new(shape.outputs, [&matrices], output.dtype);
    let out = launcher.output(output.shape);
    let (count, dim) = launcher.grid(output.shape[0] * output.shape[1] / launcher.vector);
    multiply::launch(
        launcher.client(),
        count,
        dim,
        launcher.vector,
        arg(&x),
        arg(&matrices),
        arg(&segments),
        bind(shape, &launcher),
        arg(&out),
        launcher.types(),
    );
    out
}

pub(super) fn gram(kernel: SegmentGram<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let ([x, grad], shape) = ([kernel.x, kernel.grad].map(by_rows), kernel.shape);
    let launcher = Launcher::new(shape.outputs, [&grad], output.dtype);
    reduce(
        &launcher,
        &kernel.groups,
        [shape.size(), shape.size() / launcher.vector],
        |launcher, count, dim, groups, out| {
            outer_sums::launch(
                launcher.client(),
                count,
                dim,
                launcher.vector,
                groups,
                arg(&x),
                arg(&grad),
                bind(shape, launcher),
                out,
                launcher.types(),
            );
        },
    )
}

/// The rows of a block, and the vectors in each of them.
#[derive(CubeType, CubeLaunch)]
struct Block {
    inputs: usize,
    lanes: usize,
}

fn bind(shape: BlockShape, launcher: &Launcher) -> BlockLaunch {
    BlockLaunch::new(shape.inputs, shape.outputs / launcher.vector)
}

#[cube(launch)]
fn multiply<F: Float, E: Float, O: Float, N: Size>(
    x: &Tensor<E>,
    matrices: &Tensor<Vector<E, N>>,
    segments: &Tensor<u32>,
    block: &Block,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = owned(&*out);
    if row >= out.shape(0) {
        terminate!();
    }
    let (segment, first) = (segments[row] as usize, lane / block.lanes * block.inputs);
    let mut sum = splat::<F, N>(0.0f32);
    for input in first..first + block.inputs {
        sum += load::<F, E, N>(matrices, segment, input * block.lanes + lane % block.lanes)
            * Vector::new(F::cast_from(x[row * x.stride(0) + input]));
    }
    store(out, row, lane, sum);
}

#[cube(launch)]
fn outer_sums<F: Float, E: Float, O: Float, N: Size>(
    groups: &Rows,
    x: &Tensor<E>,
    grad: &Tensor<Vector<E, N>>,
    block: &Block,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let lanes = out.shape(1) / N::value();
    if !groups.has_work(lanes) {
        terminate!();
    }
    let (span, lane) = (groups.span(lanes), ABSOLUTE_POS % lanes);
    let input = lane / block.lanes;
    let output = input / block.inputs * block.lanes + lane % block.lanes;
    let mut sum = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let row = groups.column(position);
        sum += load::<F, E, N>(grad, row, output)
            * Vector::new(F::cast_from(x[row * x.stride(0) + input]));
    }
    for piece in span.first_piece..span.end_piece {
        sum += load_piece::<F, O, N>(groups, &*out, piece, lane);
    }
    store(out, span.place, lane, sum);
}
