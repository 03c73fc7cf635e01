//! The backward pass of max and min. It finds the winners again instead of storing them.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::dims,
    launch::{Launcher, by_rows},
    math::{greatest, splat},
    matrix::{Matrix, MatrixLaunch},
    messages::{self, Edges, EdgesLaunch, load_node, message},
    rows::{AHEAD, Reduction, Results, ResultsLaunch, Rows, RowsLaunch},
};
use crate::{
    spec::{ExtremeBackward, Messages, TieShares},
    storage::Output,
};

pub(super) fn tie_shares(kernel: TieShares<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let matrices = [kernel.x, kernel.extreme, kernel.grad];
    run(ties::launch, &kernel.messages, matrices, output)
}

pub(super) fn backward(kernel: ExtremeBackward<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let ExtremeBackward { by_target, by_source, x, extreme, mut grad } = kernel;
    if let Some(messages) = by_target {
        let shares = Output { shape: dims(&grad), ..output };
        grad = tie_shares(TieShares { messages, x: x.clone(), extreme: extreme.clone(), grad }, shares);
    }
    run(winnings::launch, &by_source, [x, extreme, grad], output)
}

fn run<F: Float, E: Float, O: Float, W: Float, N: Size>(
    launch: impl Fn(
        &Client,
        CubeCount,
        CubeDim,
        usize,
        RowsLaunch,
        EdgesLaunch<W>,
        MatrixLaunch<E, N>,
        MatrixLaunch<E, N>,
        MatrixLaunch<E, N>,
        ResultsLaunch<F, O, N>,
        [ElemType; 4],
    ),
    messages: &Messages<CubeTensor, CubeTensor>,
    matrices: [CubeTensor; 3],
    output: Output,
) -> CubeTensor {
    let [x, extreme, grad] = matrices.map(by_rows);
    let launcher = &Launcher::new(messages.channels, [&grad, &x, &extreme], output.dtype);
    let width = output.shape[1];
    let reduction = Reduction::new(launcher, &messages.adjacency, width);
    reduction.run(width / launcher.vector, |count, dim, rows, results| {
        launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            rows,
            messages::bind(messages, launcher),
            launcher.bind(&x),
            launcher.bind(&extreme),
            launcher.bind(&grad),
            results,
            launcher.types_with(&messages.weights),
        );
    })
}

#[cube(launch)]
fn ties<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    extreme: &Matrix<E, N>,
    grad: &Matrix<E, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let best = extreme.load::<F>(span.row, lane);
    let mut count = results.sum_of_pieces(&span, lane);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let position = (first + k).min(span.end - 1);
            let column = rows.column(position);
            let won = message::<F, E, W, N>(edges, x, position, column, lane).equal(&best);
            count = select(first + k < span.end, count + Vector::cast_from(won), count);
        }
    }
    if span.is_whole {
        count = grad.load::<F>(span.row, lane) / greatest(count, splat::<F, N>(1.0f32));
    }
    results.store(&span, lane, count);
}

#[cube(launch)]
fn winnings<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    extreme: &Matrix<E, N>,
    shares: &Matrix<E, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let own = load_node::<F, E, N>(x, span.row, lane);
    let mut total = results.sum_of_pieces(&span, lane);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let position = (first + k).min(span.end - 1);
            let column = rows.column(position);
            let weight = Vector::new(edges.weight::<F>(position, lane / edges.head_lanes));
            let won = (own * weight).equal(&extreme.load::<F>(column, lane));
            let more = select_many(won, total + shares.load::<F>(column, lane) * weight, total);
            total = select(first + k < span.end, more, total);
        }
    }
    results.store(&span, lane, total);
}
