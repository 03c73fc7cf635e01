//! Gated messages, computed in registers and never stored.

use burn_cubecl::{kernel::untile, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, dims, load, maybe_arg, store},
    math::{sigmoid, softplus, splat},
    rows::{Rows, load_piece, reduce},
};
use crate::{
    spec::{Gate, Gated, GatedEdges, GatedSum},
    storage::Output,
};

/// Edge features are taken this many at a time, which keeps a unit's loops short.
const UNROLLED_FEATURES: usize = 8;

pub(super) fn sum(kernel: GatedSum<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let plan = Plan::new(kernel.gated, output);
    let launcher = &plan.launcher;
    reduce(
        launcher,
        &kernel.adjacency,
        [output.shape[1], plan.lanes],
        |launcher, count, dim, rows, out| {
            let order = maybe_arg(plan.gated.order.as_ref());
            sum_rows::launch(
                launcher.client(),
                count,
                dim,
                launcher.vector,
                rows,
                order,
                plan.bind(),
                out,
                kernel.by_source,
                launcher.types_with(&plan.gated.weights),
            );
        },
    )
}

pub(super) fn edges(kernel: GatedEdges<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let plan = Plan::new(kernel.gated, output);
    let shape = output.shape;
    let (launcher, [sources, targets]) = (&plan.launcher, kernel.ends.each_ref().map(arg));
    let (out, run) = (
        launcher.output(shape),
        RunLaunch::new(sources, targets, kernel.edges.start),
    );
    let (client, vector, types) = (
        launcher.client(),
        launcher.vector,
        launcher.types_with(&plan.gated.weights),
    );
    if kernel.for_weights {
        let (count, dim) = launcher.grid(shape[0] * shape[1]);
        edge_dots::launch(
            client,
            count,
            dim,
            vector,
            run,
            plan.bind(),
            arg(&out),
            types,
        );
    } else {
        let (count, dim) = launcher.grid(shape[0] * plan.lanes);
        edge_slopes::launch(
            client,
            count,
            dim,
            vector,
            run,
            plan.bind(),
            arg(&out),
            types,
        );
    }
    out
}

struct Plan {
    gated: Gated<CubeTensor, CubeTensor>,
    launcher: Launcher,
    /// The vectors in a message.
    lanes: usize,
}

impl Plan {
    fn new(mut gated: Gated<CubeTensor, CubeTensor>, output: Output) -> Self {
        let weights = gated.weights.take().map(untile);
        let gated = Gated {
            weights,
            ..gated.map(&by_rows, &|ids| ids)
        };
        let width = dims(&gated.sources)[1] / gated.gate.parts();
        let others = [
            gated.targets.as_ref(),
            gated.grad.as_ref(),
            gated.projection.as_ref().or(gated.features.as_ref()),
        ];
        let launcher = Launcher::new(
            width / gated.heads,
            [&gated.sources]
                .into_iter()
                .chain(others.into_iter().flatten()),
            output.dtype,
        );
        Self {
            lanes: width / launcher.vector,
            gated,
            launcher,
        }
    }

    fn bind<E: Float, W: Float, N: Size>(&self) -> TermsLaunch<E, W, N> {
        let gated = &self.gated;
        let (kind, slope) = match gated.gate {
            Gate::SigmoidSoftplus => (Kind::SigmoidSoftplus, 0.0),
            Gate::SigmoidLinear => (Kind::SigmoidLinear, 0.0),
            Gate::LeakyRelu(slope) => (Kind::LeakyRelu, slope),
        };
        let projected = gated.features.as_ref().zip(gated.projection.as_ref());
        TermsLaunch::new(
            arg(&gated.sources),
            maybe_arg(gated.targets.as_ref()),
            maybe_arg(gated.features.as_ref().filter(|_| projected.is_none())),
            projected
                .map(|(features, matrix)| ProjectedLaunch::new(arg(features), arg(matrix)))
                .into(),
            maybe_arg(gated.weights.as_ref()),
            maybe_arg(gated.grad.as_ref()),
            self.launcher.scalar(slope),
            self.lanes,
            self.lanes / gated.heads,
            kind,
            gated.grad.is_some() && gated.gate.parts() == 2,
        )
    }
}

/// A [`Gate`] without its parameter, which is a run-time value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    SigmoidSoftplus,
    SigmoidLinear,
    LeakyRelu,
}

#[derive(CubeType, CubeLaunch)]
struct Projected<E: Float, N: Size> {
    features: OwnedTensor<E>,
    matrix: OwnedTensor<Vector<E, N>>,
}

#[derive(CubeType, CubeLaunch)]
struct Terms<E: Float, W: Float, N: Size> {
    sources: OwnedTensor<Vector<E, N>>,
    targets: ComptimeOption<OwnedTensor<Vector<E, N>>>,
    features: ComptimeOption<OwnedTensor<Vector<E, N>>>,
    projected: ComptimeOption<Projected<E, N>>,
    weights: ComptimeOption<OwnedTensor<W>>,
    grad: ComptimeOption<OwnedTensor<Vector<E, N>>>,
    slope: InputScalar,
    /// The vectors in a message, and in one head of it.
    lanes: usize,
    head_lanes: usize,
    #[cube(comptime)]
    kind: Kind,
    #[cube(comptime)]
    yields_two_halves: bool,
}

#[derive(CubeType)]
struct Ends {
    source: usize,
    target: usize,
    edge: usize,
}

#[cube]
impl<E: Float, W: Float, N: Size> Terms<E, W, N> {
    /// One vector of `z`.
    fn sum<F: Float>(&self, ends: &Ends, lane: usize) -> Vector<F, N> {
        let mut z = load::<F, E, N>(&self.sources, ends.source, lane);
        #[comptime]
        if let ComptimeOption::Some(targets) = &self.targets {
            z += load::<F, E, N>(targets, ends.target, lane);
        }
        #[comptime]
        if let ComptimeOption::Some(features) = &self.features {
            z += load::<F, E, N>(features, ends.edge, lane);
        }
        #[comptime]
        if let ComptimeOption::Some(projected) = &self.projected {
            let (depth, first) = (
                projected.matrix.shape(0),
                ends.edge * projected.features.stride(0),
            );
            for round in 0..depth.div_ceil(UNROLLED_FEATURES) {
                #[unroll]
                for k in 0..UNROLLED_FEATURES {
                    let row = round * UNROLLED_FEATURES + k;
                    if row < depth {
                        z += load::<F, E, N>(&projected.matrix, row, lane)
                            * Vector::new(F::cast_from(projected.features[first + row]));
                    }
                }
            }
        }
        z
    }

    /// One vector of the message, and its derivatives in the two halves of `z`.
    fn gate<F: Float>(
        &self,
        ends: &Ends,
        lane: usize,
    ) -> (Vector<F, N>, Vector<F, N>, Vector<F, N>) {
        let (left, one) = (self.sum::<F>(ends, lane), splat::<F, N>(1.0f32));
        if comptime![self.kind == Kind::LeakyRelu] {
            let slope = select_many(
                left.greater_than(&splat::<F, N>(0.0f32)),
                one,
                Vector::new(self.slope.get::<F>()),
            );
            (left * slope, slope, slope)
        } else {
            let (right, (gate, gate_slope)) =
                (self.sum::<F>(ends, self.lanes + lane), sigmoid(left));
            let (value, value_slope) = if comptime![self.kind == Kind::SigmoidSoftplus] {
                softplus(right)
            } else {
                (right, one)
            };
            (gate * value, gate_slope * value, gate * value_slope)
        }
    }

    /// One vector of each half of what an edge yields.
    fn yielded<F: Float>(&self, ends: &Ends, lane: usize) -> (Vector<F, N>, Vector<F, N>) {
        let (message, left, right) = self.gate::<F>(ends, lane);
        let mut weight = splat::<F, N>(1.0f32);
        #[comptime]
        if let ComptimeOption::Some(weights) = &self.weights {
            weight = Vector::new(F::cast_from(
                weights[ends.edge * weights.stride(0) + lane / self.head_lanes * weights.stride(1)],
            ));
        }
        #[comptime]
        match &self.grad {
            ComptimeOption::Some(grad) => {
                let factor = weight * load::<F, E, N>(grad, ends.target, lane);
                (left * factor, right * factor)
            }
            ComptimeOption::None => (message * weight, message),
        }
    }
}

#[cube(launch)]
fn sum_rows<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    order: ComptimeOption<&Tensor<u32>>,
    terms: &Terms<E, W, N>,
    out: &mut Tensor<Vector<O, N>>,
    #[comptime] by_source: bool,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(terms.lanes) {
        terminate!();
    }
    let (span, lane) = (rows.span(terms.lanes), ABSOLUTE_POS % terms.lanes);
    let mut first = splat::<F, N>(0.0f32);
    let mut second = splat::<F, N>(0.0f32);
    for position in span.start..span.end {
        #[comptime]
        let edge = match order {
            ComptimeOption::Some(order) => order[position] as usize,
            ComptimeOption::None => position,
        };
        let column = rows.column(position);
        let (source, target) = if by_source {
            (span.row, column)
        } else {
            (column, span.row)
        };
        let (left, right) = terms.yielded::<F>(
            &Ends {
                source,
                target,
                edge,
            },
            lane,
        );
        first += left;
        second += right;
    }
    for piece in span.first_piece..span.end_piece {
        first += load_piece::<F, O, N>(rows, &*out, piece, lane);
        if comptime![terms.yields_two_halves] {
            second += load_piece::<F, O, N>(rows, &*out, piece, terms.lanes + lane);
        }
    }
    store(out, span.place, lane, first);
    if comptime![terms.yields_two_halves] {
        store(out, span.place, terms.lanes + lane, second);
    }
}

/// The edges from `first` on.
#[derive(CubeType, CubeLaunch)]
struct Run {
    sources: OwnedTensor<u32>,
    targets: OwnedTensor<u32>,
    first: usize,
}

#[cube]
impl Run {
    fn ends(&self, row: usize) -> Ends {
        let edge = self.first + row;
        Ends {
            source: self.sources[edge] as usize,
            target: self.targets[edge] as usize,
            edge,
        }
    }
}

#[cube(launch)]
fn edge_slopes<F: Float, E: Float, O: Float, W: Float, N: Size>(
    run: &Run,
    terms: &Terms<E, W, N>,
    out: &mut Tensor<Vector<O, N>>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let (row, lane) = (ABSOLUTE_POS / terms.lanes, ABSOLUTE_POS % terms.lanes);
    if row >= out.shape(0) {
        terminate!();
    }
    let (left, right) = terms.yielded::<F>(&run.ends(row), lane);
    store(out, row, lane, left);
    if comptime![terms.yields_two_halves] {
        store(out, row, terms.lanes + lane, right);
    }
}

#[cube(launch)]
fn edge_dots<F: Float, E: Float, O: Float, W: Float, N: Size>(
    run: &Run,
    terms: &Terms<E, W, N>,
    out: &mut Tensor<O>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let (row, head) = (ABSOLUTE_POS / out.shape(1), ABSOLUTE_POS % out.shape(1));
    if row >= out.shape(0) {
        terminate!();
    }
    let ends = run.ends(row);
    let mut total = splat::<F, N>(0.0f32);
    #[comptime]
    if let ComptimeOption::Some(grad) = &terms.grad {
        for lane in head * terms.head_lanes..(head + 1) * terms.head_lanes {
            total += terms.gate::<F>(&ends, lane).0 * load::<F, E, N>(grad, ends.target, lane);
        }
    }
    out[ABSOLUTE_POS] = O::cast_from(total.vector_sum());
}
