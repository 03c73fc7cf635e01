//! Sum, max and min of the messages into each row.

use burn::{backend::ops::FloatTensorOps, tensor::DType};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    epilogue::{self, Finisher},
    launch::{Launcher, arg, by_rows, load, maybe_arg, store},
    math::{greatest, splat},
    messages::{self, Edges, lane_in, message, reduce_messages},
    rows::{Rows, load_piece},
};
use crate::{
    spec::{Aggregate, Combine, Epilogue, Messages, SharedBackward},
    storage::Output,
};

pub(super) fn run(kernel: Aggregate<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let Aggregate {
        messages,
        x,
        combine,
        scales,
        epilogue,
    } = kernel;
    let (x, epilogue) = (by_rows(x), epilogue.map(&by_rows, &|seed| seed));
    let scales = scales.map(|scales| scales.map(&by_rows));
    let launcher = Launcher::new(messages.channels, [&x], output.dtype);
    reduce_messages(&launcher, &messages, |launcher, count, dim, rows, out| {
        let (client, vector, types) = (
            launcher.client(),
            launcher.vector,
            launcher.types_with(&messages.weights),
        );
        if combine == Combine::Sum {
            let values = maybe_arg(scales.as_ref().map(|scales| &scales.values));
            let [columns, by_row, loops] = scales
                .as_ref()
                .map_or([None; 3], |s| [s.columns, s.rows, s.loops]);
            let factors = FactorsLaunch::new(values, columns, by_row, loops);
            let (edges, finisher) = (
                messages::bind(&messages, launcher),
                epilogue::bind(&epilogue, launcher),
            );
            sum::launch(
                client,
                count,
                dim,
                vector,
                rows,
                edges,
                arg(&x),
                factors,
                finisher,
                out,
                types,
            );
        } else {
            let sign = launcher.scalar(if combine == Combine::Max { 1.0 } else { -1.0 });
            let (edges, finisher) = (
                messages::bind(&messages, launcher),
                epilogue::bind(&epilogue, launcher),
            );
            extreme::launch(
                client,
                count,
                dim,
                vector,
                rows,
                edges,
                arg(&x),
                sign,
                finisher,
                out,
                types,
            );
        }
    })
}

pub(super) fn plain_sum(
    messages: Messages<CubeTensor, CubeTensor>,
    x: CubeTensor,
    dtype: DType,
) -> CubeTensor {
    let shape = [
        messages.adjacency.shape.rows,
        messages.heads * messages.channels,
    ];
    run(
        Aggregate {
            messages,
            x,
            combine: Combine::Sum,
            scales: None,
            epilogue: Epilogue::NONE,
        },
        Output { shape, dtype },
    )
}

/// Each head's gradient by itself, and then their sum.
pub(super) fn shared_backward(
    kernel: SharedBackward<CubeTensor, CubeTensor>,
    output: Output,
) -> CubeTensor {
    let (heads, [rows, width]) = (kernel.by_source.heads, output.shape);
    let by_head = plain_sum(kernel.by_source, kernel.grad, output.dtype);
    let sums = CubeBackend::float_sum_dim(
        CubeBackend::float_reshape(by_head, [rows, heads, width].into()),
        1,
    );
    CubeBackend::float_reshape(sums, [rows, width].into())
}

#[derive(CubeType, CubeLaunch)]
struct Factors<F: Float> {
    values: ComptimeOption<OwnedTensor<F>>,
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
            if let ComptimeOption::Some(values) = &self.values {
                factor = values[comptime![kind.unwrap()] * values.stride(0) + node];
            }
        }
        factor
    }
}

#[cube(launch)]
fn sum<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Tensor<Vector<E, N>>,
    factors: &Factors<F>,
    finisher: &Finisher<F, N>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let mut total = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let column = rows.column(position);
        if edges.counts(span.row, column) {
            total += message::<F, E, W, N>(edges, x, position, column, lane)
                * Vector::new(factors.get(factors.columns, column));
        }
    }
    for piece in span.first_piece..span.end_piece {
        total += load_piece::<F, O, N>(rows, &*out, piece, lane);
    }
    if span.slot < rows.rows {
        if comptime![factors.loops.is_some()] {
            // On the transpose of a block, the later rows have no counterpart to loop from.
            if span.row < x.shape(0) {
                let weight =
                    factors.get(factors.loops, span.row) * factors.get(factors.columns, span.row);
                total += load::<F, E, N>(x, span.row, lane_in(x, lane)) * Vector::new(weight);
            }
        }
        total = finisher.apply(
            total * Vector::new(factors.get(factors.rows, span.row)),
            span.row,
            lane,
        );
    }
    store(out, span.place, lane, total);
}

/// The maximum of `sign * message`, times `sign`.
#[cube(launch)]
fn extreme<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Tensor<Vector<E, N>>,
    sign: InputScalar,
    finisher: &Finisher<F, N>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let sign = Vector::<F, N>::new(sign.get::<F>());
    let mut best = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        let value = sign * message::<F, E, W, N>(edges, x, position, rows.column(position), lane);
        best = select(position == span.start, value, greatest(best, value));
    }
    for piece in span.first_piece..span.end_piece {
        let value = load_piece::<F, O, N>(rows, &*out, piece, lane);
        best = select(piece == span.first_piece, value, greatest(best, value));
    }
    if span.slot < rows.rows {
        best = finisher.apply(sign * best, span.row, lane);
    }
    store(out, span.place, lane, best);
}
