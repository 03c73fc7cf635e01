//! The backward pass of max and min. It finds the winners again instead of storing them.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, load, store},
    math::{greatest, splat},
    messages::{self, Edges, EdgesLaunch, lane_in, message, reduce_messages},
    rows::{Rows, RowsLaunch, load_piece},
};
use crate::{
    spec::{ExtremeBackward, Messages, TieShares},
    storage::Output,
};

pub(super) fn tie_shares(kernel: TieShares<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let matrices = [kernel.x, kernel.extreme, kernel.grad];
    run(ties::launch, &kernel.messages, matrices, output)
}

pub(super) fn backward(
    kernel: ExtremeBackward<CubeTensor, CubeTensor>,
    output: Output,
) -> CubeTensor {
    let matrices = [kernel.x, kernel.extreme, kernel.shares];
    run(winnings::launch, &kernel.messages, matrices, output)
}

fn run<W: Float>(
    launch: impl Fn(
        &Client,
        CubeCount,
        CubeDim,
        usize,
        RowsLaunch,
        EdgesLaunch<W>,
        TensorArg,
        TensorArg,
        TensorArg,
        TensorArg,
        [ElemType; 4],
    ) + Sync,
    messages: &Messages<CubeTensor, CubeTensor>,
    matrices: [CubeTensor; 3],
    output: Output,
) -> CubeTensor {
    let [x, extreme, grad] = matrices.map(by_rows);
    let launcher = Launcher::new(messages.channels, [&grad, &x, &extreme], output.dtype);
    reduce_messages(&launcher, messages, |launcher, count, dim, rows, out| {
        launch(
            launcher.client(),
            count,
            dim,
            launcher.vector,
            rows,
            messages::bind(messages, launcher),
            arg(&x),
            arg(&extreme),
            arg(&grad),
            out,
            launcher.types_with(&messages.weights),
        );
    })
}

#[cube(launch)]
fn ties<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Tensor<Vector<E, N>>,
    extreme: &Tensor<Vector<E, N>>,
    grad: &Tensor<Vector<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let best = load::<F, E, N>(extreme, span.row, lane);
    let mut count = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let won =
            message::<F, E, W, N>(edges, x, position, rows.column(position), lane).equal(&best);
        count += Vector::cast_from(won);
    }
    for piece in span.first_piece..span.end_piece {
        count += load_piece::<F, O, N>(rows, &*out, piece, lane);
    }
    if span.slot < rows.rows {
        count = load::<F, E, N>(grad, span.row, lane) / greatest(count, splat::<F, N>(1.0f32));
    }
    store(out, span.place, lane, count);
}

#[cube(launch)]
fn winnings<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Tensor<Vector<E, N>>,
    extreme: &Tensor<Vector<E, N>>,
    shares: &Tensor<Vector<E, N>>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let own = load::<F, E, N>(x, span.row, lane_in(x, lane));
    let mut total = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let column = rows.column(position);
        let weight = Vector::new(edges.weight::<F>(position, lane / edges.head_lanes));
        let won = (own * weight).equal(&load::<F, E, N>(extreme, column, lane));
        total = select_many(
            won,
            total + load::<F, E, N>(shares, column, lane) * weight,
            total,
        );
    }
    for piece in span.first_piece..span.end_piece {
        total += load_piece::<F, O, N>(rows, &*out, piece, lane);
    }
    store(out, span.place, lane, total);
}
