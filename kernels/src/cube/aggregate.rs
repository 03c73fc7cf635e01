//! Sum, max and min of the messages into each row.

use burn::backend::ops::FloatTensorOps;
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    epilogue::{self, BoundEpilogue},
    launch::{Launcher, by_rows},
    math::{greatest, splat},
    matrix::{Matrix, Strided, strided},
    messages::{self, Edges, load_node, message},
    optional::Optional,
    rows::{AHEAD, Reduction, Results, Rows, Span},
};
use crate::{
    spec::{Aggregate, Combine, Epilogue, SharedBackward},
    storage::Output,
};

pub(super) fn run(kernel: Aggregate<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let Aggregate { messages, x, combine, scales, epilogue } = kernel;
    let (x, epilogue) = (by_rows(x), epilogue.map(&by_rows, &|seed| seed));
    let scales = scales.map(|scales| scales.map(by_rows));
    let launcher = &Launcher::new(messages.channels, [&x], output.dtype);
    let reduction = Reduction::new(launcher, &messages.adjacency, output.shape[1]);
    let lanes = output.shape[1] / launcher.vector;
    let types = launcher.types_with(&messages.weights);
    if combine == Combine::Sum {
        let [columns, by_row, loops] =
            scales.as_ref().map_or([None; 3], |scales| [scales.columns, scales.rows, scales.loops]);
        return reduction.run(lanes, |count, dim, rows, results| {
            let values = scales.as_ref().map(|scales| strided(&scales.values));
            sum::launch(
                &launcher.client,
                count,
                dim,
                launcher.vector,
                rows,
                messages::bind(&messages, launcher),
                launcher.bind(&x),
                FactorsLaunch::new(values.into(), columns, by_row, loops),
                epilogue::bind(&epilogue, launcher),
                results,
                types,
            );
        });
    }
    reduction.run(lanes, |count, dim, rows, results| {
        extreme::launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            rows,
            messages::bind(&messages, launcher),
            launcher.bind(&x),
            launcher.scalar(if combine == Combine::Max { 1.0 } else { -1.0 }),
            epilogue::bind(&epilogue, launcher),
            results,
            types,
        );
    })
}

/// Each head's gradient by itself, and then their sum.
pub(super) fn shared_backward(kernel: SharedBackward<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (heads, [rows, width]) = (kernel.by_source.heads, output.shape);
    let sum = Aggregate {
        messages: kernel.by_source,
        x: kernel.grad,
        combine: Combine::Sum,
        scales: None,
        epilogue: Epilogue::NONE,
    };
    let shape = [rows, heads * width];
    let by_head = run(sum, Output { shape, ..output });
    let by_head = CubeBackend::float_reshape(by_head, [rows, heads, width].into());
    CubeBackend::float_reshape(CubeBackend::float_sum_dim(by_head, 1), [rows, width].into())
}

#[derive(CubeType, CubeLaunch)]
struct Factors<F: Float> {
    values: Optional<Strided<F>>,
    #[cube(comptime)]
    columns: Option<usize>,
    #[cube(comptime)]
    rows: Option<usize>,
    #[cube(comptime)]
    loops: Option<usize>,
}

#[cube]
impl<F: Float> Factors<F> {
    /// One where there is no factor of that kind.
    fn get(&self, #[comptime] kind: Option<usize>, node: usize) -> F {
        let mut factor = F::new(1.0f32);
        if comptime![kind.is_some()] {
            #[comptime]
            if let ComptimeOption::Some(values) = &self.values.given {
                factor = values.at::<F>(comptime![kind.unwrap()], node);
            }
        }
        factor
    }
}

#[cube(launch)]
fn sum<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    factors: &Factors<F>,
    epilogue: &BoundEpilogue<F, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let mut total = results.sum_of_pieces(&span, lane);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let position = (first + k).min(span.end - 1);
            let column = rows.column(position);
            let term = message::<F, E, W, N>(edges, x, position, column, lane)
                * Vector::new(factors.get(factors.columns, column));
            let counts = edges.counts(span.row, column);
            total = select(first + k < span.end && counts, total + term, total);
        }
    }
    if span.is_whole {
        if comptime![factors.loops.is_some()] {
            // On the transpose of a block, the later rows have no counterpart to loop from.
            if span.row < x.rows {
                let weight = factors.get(factors.loops, span.row) * factors.get(factors.columns, span.row);
                total += load_node::<F, E, N>(x, span.row, lane) * Vector::new(weight);
            }
        }
        let scaled = total * Vector::new(factors.get(factors.rows, span.row));
        total = epilogue.apply(scaled, span.row, lane);
    }
    results.store(&span, lane, total);
}

/// The sum of a span's messages, with no factors.
#[cube]
pub(super) fn sum_of_messages<F: Float, E: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    span: &Span,
    lane: usize,
) -> Vector<F, N> {
    let mut total = splat::<F, N>(0.0f32);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let position = (first + k).min(span.end - 1);
            let column = rows.column(position);
            let term = message::<F, E, W, N>(edges, x, position, column, lane);
            let counts = edges.counts(span.row, column);
            total = select(first + k < span.end && counts, total + term, total);
        }
    }
    total
}

/// The maximum of `sign * message`, times `sign`. A repeated load does not change a maximum.
#[cube(launch)]
fn extreme<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    sign: InputScalar,
    epilogue: &BoundEpilogue<F, N>,
    results: &mut Results<F, O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let sign = Vector::<F, N>::new(sign.get::<F>());
    let mut best = splat::<F, N>(0.0f32);
    for first in range_stepped(span.start, span.end, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let position = (first + k).min(span.end - 1);
            let column = rows.column(position);
            let value = sign * message::<F, E, W, N>(edges, x, position, column, lane);
            best = select(first + k == span.start, value, greatest(best, value));
        }
    }
    for first in range_stepped(span.first_piece, span.end_piece, AHEAD) {
        #[unroll]
        for k in 0..AHEAD {
            let value = results.piece(&span, first + k, lane);
            best = select(first + k == span.first_piece, value, greatest(best, value));
        }
    }
    if span.is_whole {
        best = epilogue.apply(sign * best, span.row, lane);
    }
    results.store(&span, lane, best);
}
