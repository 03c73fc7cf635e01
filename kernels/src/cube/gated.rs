//! Gated messages, computed in registers and never stored.

use burn_cubecl::{kernel::untile, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims, maybe_buffer},
    launch::{Launcher, by_rows},
    math::{sigmoid, softplus, splat},
    matrix::{Matrix, Single, Strided, matrix, strided},
    optional::Optional,
    rows::{Reduction, Results, Rows},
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
    // An edge loads from both ends, and a projection has a loop of its own.
    let ahead = if plan.gated.projection.is_some() { 1 } else { 2 };
    let reduction = Reduction::new(launcher, &kernel.adjacency, output.shape[1]);
    reduction.run(plan.lanes, |count, dim, rows, results| {
        sum_rows::launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            rows,
            maybe_buffer(plan.gated.order.as_ref()),
            plan.bind(),
            results,
            kernel.by_source,
            ahead,
            launcher.types_with(&plan.gated.weights),
        );
    })
}

pub(super) fn edges(kernel: GatedEdges<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let plan = Plan::new(kernel.gated, output);
    let shape = output.shape;
    let (launcher, [sources, targets]) = (&plan.launcher, kernel.ends.each_ref().map(buffer));
    let (out, run) = (launcher.output(shape), RunLaunch::new(sources, targets, kernel.edges.start));
    let (client, vector, types) = (&launcher.client, launcher.vector, launcher.types_with(&plan.gated.weights));
    if kernel.for_weights {
        let (count, dim) = launcher.grid(shape[0] * shape[1]);
        edge_dots::launch(client, count, dim, vector, run, plan.bind(), matrix(&out, 1), types);
    } else {
        let (count, dim) = launcher.grid(shape[0] * plan.lanes);
        edge_slopes::launch(client, count, dim, vector, run, plan.bind(), launcher.bind(&out), types);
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
        let gated = Gated { weights, ..gated.map(&by_rows, &|ids| ids) };
        let width = dims(&gated.sources)[1] / gated.gate.parts();
        let others =
            [gated.targets.as_ref(), gated.grad.as_ref(), gated.projection.as_ref().or(gated.features.as_ref())];
        let launcher = Launcher::new(
            width / gated.heads,
            [&gated.sources].into_iter().chain(others.into_iter().flatten()),
            output.dtype,
        );
        Self { lanes: width / launcher.vector, gated, launcher }
    }

    fn bind<E: Float, W: Float, N: Size>(&self) -> TermsLaunch<E, W, N> {
        let (gated, launcher) = (&self.gated, &self.launcher);
        let (kind, slope) = match gated.gate {
            Gate::SigmoidSoftplus => (Kind::SigmoidSoftplus, 0.0),
            Gate::SigmoidLinear => (Kind::SigmoidLinear, 0.0),
            Gate::LeakyRelu(slope) => (Kind::LeakyRelu, slope),
        };
        let projected = gated.features.as_ref().zip(gated.projection.as_ref());
        TermsLaunch::new(
            launcher.bind(&gated.sources),
            launcher.maybe_bind(gated.targets.as_ref()),
            launcher.maybe_bind(gated.features.as_ref().filter(|_| projected.is_none())),
            projected
                .map(|(features, matrix)| ProjectedLaunch::new(strided(features), launcher.bind(matrix)))
                .into(),
            gated.weights.as_ref().map(strided).into(),
            launcher.maybe_bind(gated.grad.as_ref()),
            launcher.scalar(slope),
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
    features: Strided<E>,
    matrix: Matrix<E, N>,
}

#[derive(CubeType, CubeLaunch)]
struct Terms<E: Float, W: Float, N: Size> {
    sources: Matrix<E, N>,
    targets: Optional<Matrix<E, N>>,
    features: Optional<Matrix<E, N>>,
    projected: Optional<Projected<E, N>>,
    weights: Optional<Strided<W>>,
    grad: Optional<Matrix<E, N>>,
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
        let mut z = self.sources.load::<F>(ends.source, lane);
        #[comptime]
        if let ComptimeOption::Some(targets) = &self.targets.given {
            z += targets.load::<F>(ends.target, lane);
        }
        #[comptime]
        if let ComptimeOption::Some(features) = &self.features.given {
            z += features.load::<F>(ends.edge, lane);
        }
        #[comptime]
        if let ComptimeOption::Some(projected) = &self.projected.given {
            let depth = projected.matrix.rows;
            for round in 0..depth.div_ceil(UNROLLED_FEATURES) {
                #[unroll]
                for k in 0..UNROLLED_FEATURES {
                    let row = round * UNROLLED_FEATURES + k;
                    if row < depth {
                        z += projected.matrix.load::<F>(row, lane)
                            * Vector::new(projected.features.at::<F>(ends.edge, row));
                    }
                }
            }
        }
        z
    }

    /// One vector of the message, and its derivatives in the two halves of `z`.
    fn gate<F: Float>(&self, ends: &Ends, lane: usize) -> (Vector<F, N>, Vector<F, N>, Vector<F, N>) {
        let (left, one) = (self.sum::<F>(ends, lane), splat::<F, N>(1.0f32));
        if comptime![self.kind == Kind::LeakyRelu] {
            let slope = select_many(left.greater_than(&splat::<F, N>(0.0f32)), one, Vector::new(self.slope.get::<F>()));
            (left * slope, slope, slope)
        } else {
            let (right, (gate, gate_slope)) = (self.sum::<F>(ends, self.lanes + lane), sigmoid(left));
            let (value, value_slope) =
                if comptime![self.kind == Kind::SigmoidSoftplus] { softplus(right) } else { (right, one) };
            (gate * value, gate_slope * value, gate * value_slope)
        }
    }

    /// One vector of each half of what an edge yields.
    fn yielded<F: Float>(&self, ends: &Ends, lane: usize) -> (Vector<F, N>, Vector<F, N>) {
        let (message, left, right) = self.gate::<F>(ends, lane);
        let mut weight = splat::<F, N>(1.0f32);
        #[comptime]
        if let ComptimeOption::Some(weights) = &self.weights.given {
            weight = Vector::new(weights.at::<F>(ends.edge, lane / self.head_lanes));
        }
        #[comptime]
        match &self.grad.given {
            ComptimeOption::Some(grad) => {
                let factor = weight * grad.load::<F>(ends.target, lane);
                (left * factor, right * factor)
            }
            ComptimeOption::None => (message * weight, message),
        }
    }
}

#[cube(launch)]
fn sum_rows<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    order: &Optional<Box<[u32]>>,
    terms: &Terms<E, W, N>,
    results: &mut Results<F, O, N>,
    #[comptime] by_source: bool,
    #[comptime] ahead: usize,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(terms.lanes) {
        terminate!();
    }
    let (span, lane) = (rows.span(terms.lanes), ABSOLUTE_POS % terms.lanes);
    let mut first = splat::<F, N>(0.0f32);
    let mut second = splat::<F, N>(0.0f32);
    for start in range_stepped(span.start, span.end, ahead) {
        #[unroll]
        for k in 0..ahead {
            let position = (start + k).min(span.end - 1);
            #[comptime]
            let edge = match &order.given {
                ComptimeOption::Some(order) => order[position] as usize,
                ComptimeOption::None => position,
            };
            let column = rows.column(position);
            let (source, target) = if by_source { (span.row, column) } else { (column, span.row) };
            let ends = Ends { source, target, edge };
            let (left, right) = terms.yielded::<F>(&ends, lane);
            first = select(start + k < span.end, first + left, first);
            second = select(start + k < span.end, second + right, second);
        }
    }
    first += results.sum_of_pieces(&span, lane);
    results.store(&span, lane, first);
    if comptime![terms.yields_two_halves] {
        second += results.sum_of_pieces(&span, terms.lanes + lane);
        results.store(&span, terms.lanes + lane, second);
    }
}

/// The edges from `first` on.
#[derive(CubeType, CubeLaunch)]
struct Run {
    sources: Box<[u32]>,
    targets: Box<[u32]>,
    first: usize,
}

#[cube]
impl Run {
    fn ends(&self, row: usize) -> Ends {
        let edge = self.first + row;
        Ends { source: self.sources[edge] as usize, target: self.targets[edge] as usize, edge }
    }
}

#[cube(launch)]
fn edge_slopes<F: Float, E: Float, O: Float, W: Float, N: Size>(
    run: &Run,
    terms: &Terms<E, W, N>,
    out: &mut Matrix<O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let (row, lane) = (ABSOLUTE_POS / terms.lanes, ABSOLUTE_POS % terms.lanes);
    if row >= out.rows {
        terminate!();
    }
    let (left, right) = terms.yielded::<F>(&run.ends(row), lane);
    out.store::<F>(row, lane, left);
    if comptime![terms.yields_two_halves] {
        out.store::<F>(row, terms.lanes + lane, right);
    }
}

#[cube(launch)]
fn edge_dots<F: Float, E: Float, O: Float, W: Float, N: Size>(
    run: &Run,
    terms: &Terms<E, W, N>,
    out: &mut Matrix<O, Single>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let (row, head) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let ends = run.ends(row);
    let mut total = splat::<F, N>(0.0f32);
    #[comptime]
    if let ComptimeOption::Some(grad) = &terms.grad.given {
        for lane in head * terms.head_lanes..(head + 1) * terms.head_lanes {
            total += terms.gate::<F>(&ends, lane).0 * grad.load::<F>(ends.target, lane);
        }
    }
    out.store::<F>(row, head, Vector::new(total.vector_sum()));
}
