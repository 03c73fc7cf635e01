//! Attention, forward and backward. A team of units owns one head of one row, in registers.
//!
//! Members take turns at the head's vectors, and add up their parts of a dot product within the plane.
//! In the portable form a team is one unit.
//!
//! `N` is the vector size of the values, and `M` that of the keys, which may be single numbers.

mod backward;
mod forward;

use std::marker::PhantomData;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    dense,
    epilogue::{bits, row_key},
    launch::{Launcher, arg, by_rows, dims, load, maybe_arg},
    math::{leaky_relu, splat},
    rows::{Rows, RowsLaunch, Span, reduce},
    softmax::shifted_exp,
    team::{largest_team, team_sum},
};
use crate::{
    dropout,
    spec::{Attend, AttendBackward, Attention, Gram, Score},
    storage::{Output, working_dtype},
};

pub(super) fn forward(
    kernel: Attend<CubeTensor, CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let plan = Plan::new(kernel.attention, []);
    plan.reduce(outputs, |_, count, dim, rows, out| {
        let (values, keys) = (&plan.values, &plan.keys);
        forward::attend::launch(
            values.client(),
            count,
            dim,
            values.vector,
            keys.vector,
            rows,
            plan.bind(),
            out,
            plan.types(),
        );
    })
}

pub(super) fn backward(
    kernel: AttendBackward<CubeTensor, CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let AttendBackward {
        attention,
        by_source,
        source_order,
        grad,
        statistics,
        output,
    } = kernel;
    let (grad, is_gatv2) = (by_rows(grad), matches!(attention.score, Score::Gatv2(_)));
    let summary = Output {
        shape: [outputs[0].shape[0], 3 * attention.heads],
        dtype: statistics.dtype,
    };
    // With GATv2, each row's part of the vector's gradient comes third.
    let at_targets = &[outputs[0], summary, outputs[0]][..2 + usize::from(is_gatv2)];
    let mut found = one_end(
        attention.clone(),
        &grad,
        statistics,
        Some(by_rows(output)),
        at_targets,
    );
    let summary = found.remove(1);
    if is_gatv2 {
        let parts = Gram::column_sums(found.remove(1));
        found.push(dense::gram(parts, outputs[1]));
    }
    if let Some(adjacency) = by_source {
        let attention = Attention {
            adjacency,
            order: source_order,
            ..attention
        };
        found.extend(one_end(
            attention,
            &grad,
            summary,
            None,
            &outputs[found.len()..],
        ));
    }
    found
}

/// By target if there is an `output`. That half adds `grad . output` to the statistics for the other.
fn one_end(
    attention: Attention<CubeTensor, CubeTensor>,
    grad: &CubeTensor,
    statistics: CubeTensor,
    output: Option<CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let statistics = by_rows(statistics);
    let plan = Plan::new(attention, [grad].into_iter().chain(&output));
    plan.reduce(outputs, |_, count, dim, rows, out| {
        let (values, keys) = (&plan.values, &plan.keys);
        let (client, types) = (values.client(), plan.types());
        match &output {
            Some(output) => backward::to_targets::launch(
                client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                plan.bind(),
                arg(grad),
                arg(&statistics),
                arg(output),
                out,
                types,
            ),
            None => backward::to_sources::launch(
                client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                plan.bind(),
                arg(grad),
                arg(&statistics),
                out,
                types,
            ),
        }
    })
}

struct Plan {
    attention: Attention<CubeTensor, CubeTensor>,
    values: Launcher,
    keys: Launcher,
}

impl Plan {
    fn new<'a>(
        attention: Attention<CubeTensor, CubeTensor>,
        like_values: impl IntoIterator<Item = &'a CubeTensor>,
    ) -> Self {
        let attention = attention.map(&by_rows, &|ids| ids);
        let Attention {
            heads,
            queries,
            keys,
            values,
            ..
        } = &attention;
        let like_values: Vec<_> = like_values.into_iter().collect();
        Self {
            values: Launcher::new(
                dims(values)[1] / heads,
                [values].into_iter().chain(like_values),
                working_dtype(values.dtype),
            ),
            keys: Launcher::new(
                dims(keys)[1] / heads,
                [queries, keys],
                working_dtype(values.dtype),
            ),
            attention,
        }
    }

    /// The vectors in one head of the values, and of the keys.
    fn head_lanes(&self) -> [usize; 2] {
        let Attention {
            heads,
            keys,
            values,
            ..
        } = &self.attention;
        [
            dims(values)[1] / heads / self.values.vector,
            dims(keys)[1] / heads / self.keys.vector,
        ]
    }

    /// The units that share a head's values, and its keys. Each member has all of an additive key.
    fn teams(&self) -> [usize; 2] {
        let [of_values, of_keys] = self.head_lanes().map(|lanes| 1 << lanes.trailing_zeros());
        let team = largest_team(self.values.client()).min(of_values);
        match self.attention.score {
            Score::Additive(_) => [team, 1],
            _ => [team.min(of_keys); 2],
        }
    }

    fn types(&self) -> [ElemType; 2] {
        let [working, read, _] = self.values.types();
        [working, read]
    }

    /// Reduces into one wide buffer, which spares bindings, and cuts that into the outputs. A lone
    /// one is the sum of two halves: the gradients of the values and of keys that are the values.
    fn reduce(
        &self,
        outputs: &[Output],
        launch: impl Fn(&Launcher, CubeCount, CubeDim, RowsLaunch, TensorArg) + Sync,
    ) -> Vec<CubeTensor> {
        let terms = if outputs.len() == 1 { 2 } else { 1 };
        let width = terms * outputs.iter().map(|output| output.shape[1]).sum::<usize>();
        let (joined, mut first) = (
            reduce(
                &self.values,
                &self.attention.adjacency,
                [width, self.attention.heads * self.teams()[0]],
                launch,
            ),
            0,
        );
        let cut = |&Output { shape, dtype }: &Output| {
            let launcher = Launcher::new(1, [&joined], dtype);
            let (out, (count, dim)) = (launcher.output(shape), launcher.grid(shape[0] * shape[1]));
            let [working, _, written] = launcher.types();
            add_columns::launch(
                launcher.client(),
                count,
                dim,
                arg(&joined),
                arg(&out),
                first,
                terms,
                [working, written],
            );
            first += shape[1];
            out
        };
        outputs.iter().map(cut).collect()
    }

    fn bind<F: Float, E: Float, N: Size, M: Size>(&self) -> ScorerLaunch<F, E, N, M> {
        let attention = &self.attention;
        let (kind, parameter) = match attention.score {
            Score::Additive(slope) => (Kind::Additive, slope),
            Score::Gatv2(slope) => (Kind::Gatv2, slope),
            Score::Dot(scale) => (Kind::Dot, scale),
        };
        let probability = attention
            .dropout
            .as_ref()
            .map_or(0.0, |dropout| dropout.probability);
        let ([lanes, key_lanes], [team, key_team]) = (self.head_lanes(), self.teams());
        ScorerLaunch::new(
            arg(&attention.queries),
            arg(&attention.keys),
            arg(&attention.values),
            maybe_arg(attention.vector.as_ref()),
            maybe_arg(attention.order.as_ref()),
            maybe_arg(attention.dropout.as_ref().map(|dropout| &dropout.seed)),
            dropout::threshold(probability),
            self.values.scalar(1.0 - probability),
            self.values.scalar(parameter),
            attention.heads,
            lanes / team,
            key_lanes / key_team,
            team,
            key_team,
            kind,
            attention.self_loops,
            PhantomData,
        )
    }
}

/// The sum of `terms` runs of columns, each as wide as the output, from column `first`.
#[cube(launch)]
fn add_columns<F: Float, O: Float>(
    joined: &Tensor<F>,
    out: &mut Tensor<O>,
    first: usize,
    #[comptime] terms: usize,
    #[define(F, O)] _types: [ElemType; 2],
) {
    let (row, column) = (ABSOLUTE_POS / out.shape(1), ABSOLUTE_POS % out.shape(1));
    if row >= out.shape(0) {
        terminate!();
    }
    let mut sum = F::new(0.0f32);
    #[unroll]
    for term in 0..terms {
        sum += joined[row * joined.stride(0) + first + term * out.shape(1) + column];
    }
    out[ABSOLUTE_POS] = O::cast_from(sum);
}

/// A [`Score`] without its parameter, which is a run-time value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Additive,
    Gatv2,
    Dot,
}

/// One number, as the vector that the shared arithmetic takes.
type One<F> = Vector<F, Const<1>>;

#[derive(CubeType, CubeLaunch)]
struct Scorer<F: Float, E: Float, N: Size, M: Size> {
    queries: OwnedTensor<Vector<E, M>>,
    keys: OwnedTensor<Vector<E, M>>,
    values: OwnedTensor<Vector<E, N>>,
    vector: ComptimeOption<OwnedTensor<Vector<E, M>>>,
    order: ComptimeOption<OwnedTensor<u32>>,
    seed: ComptimeOption<OwnedTensor<u32>>,
    threshold: u32,
    kept_share: InputScalar,
    parameter: InputScalar,
    heads: usize,
    /// The vectors that one unit has of the values, and of the keys.
    #[cube(comptime)]
    lanes: usize,
    #[cube(comptime)]
    key_lanes: usize,
    #[cube(comptime)]
    team: usize,
    #[cube(comptime)]
    key_team: usize,
    #[cube(comptime)]
    kind: Kind,
    #[cube(comptime)]
    self_loops: bool,
    #[cube(comptime)]
    _working: PhantomData<F>,
}

/// One head of one edge.
#[derive(CubeType)]
struct Edge {
    source: usize,
    target: usize,
    head: usize,
    position: usize,
    is_added: bool,
    counts: bool,
}

#[cube]
impl<F: Float, E: Float, N: Size, M: Size> Scorer<F, E, N, M> {
    /// The units that work on one row.
    fn units(&self) -> usize {
        self.heads * self.team
    }

    fn head(&self) -> usize {
        ABSOLUTE_POS / self.team % self.heads
    }

    /// Where one of this unit's vectors is in a row of values.
    fn lane(&self, lane: usize) -> usize {
        (self.head() * self.lanes + lane) * self.team + ABSOLUTE_POS % self.team
    }

    /// The same in a row of keys.
    fn key_lane(&self, lane: usize) -> usize {
        (self.head() * self.key_lanes + lane) * self.key_team + ABSOLUTE_POS % self.key_team
    }

    /// The end of a unit's loop. With teams, a plane keeps in step to the end of its longest row.
    fn end(&self, rows: &Rows, span: &Span) -> usize {
        let mut end = self.own_end(rows, span);
        if comptime![self.team > 1] {
            let count = select(end > span.start, end - span.start, 0);
            end = span.start + plane_max(count as u32) as usize;
        }
        end
    }

    /// The end of a unit's positions. One past the span's stands for an added self-loop.
    fn own_end(&self, rows: &Rows, span: &Span) -> usize {
        let mut end = span.end;
        if comptime![self.self_loops] {
            end += usize::cast_from(span.slot < rows.rows && span.row < self.queries.shape(0));
        }
        end
    }

    fn edge(&self, rows: &Rows, span: &Span, position: usize, #[comptime] by_source: bool) -> Edge {
        let is_added = position >= span.end;
        let column = select(is_added, span.row, rows.column(position));
        let mut counts = position < self.own_end(rows, span);
        if comptime![self.self_loops] {
            counts = counts && (is_added || column != span.row);
        }
        let head = self.head();
        if by_source {
            Edge {
                source: span.row,
                target: column,
                head,
                position,
                is_added,
                counts,
            }
        } else {
            Edge {
                source: column,
                target: span.row,
                head,
                position,
                is_added,
                counts,
            }
        }
    }

    fn query(&self, edge: &Edge, lane: usize) -> Vector<F, M> {
        load::<F, E, M>(&self.queries, edge.target, self.key_lane(lane))
    }

    fn key(&self, edge: &Edge, lane: usize) -> Vector<F, M> {
        load::<F, E, M>(&self.keys, edge.source, self.key_lane(lane))
    }

    fn value(&self, edge: &Edge, lane: usize) -> Vector<F, N> {
        load::<F, E, N>(&self.values, edge.source, self.lane(lane))
    }

    /// What the leaky ReLU's output is multiplied by.
    fn outer(&self, lane: usize) -> Vector<F, M> {
        #[comptime]
        match &self.vector {
            ComptimeOption::Some(vector) => Vector::<F, M>::cast_from(vector[self.key_lane(lane)]),
            ComptimeOption::None => splat::<F, M>(1.0f32),
        }
    }

    fn activated(&self, edge: &Edge, lane: usize) -> Vector<F, M> {
        leaky_relu(
            self.query(edge, lane) + self.key(edge, lane),
            self.parameter.get::<F>(),
        )
    }

    fn score(&self, edge: &Edge) -> One<F> {
        let mut sum = splat::<F, M>(0.0f32);
        #[unroll]
        for lane in 0..self.key_lanes {
            if comptime![self.kind == Kind::Dot] {
                sum += self.query(edge, lane) * self.key(edge, lane);
            } else {
                sum += self.outer(lane) * self.activated(edge, lane);
            }
        }
        let mut score = team_sum::<F>(sum.vector_sum(), self.key_team);
        if comptime![self.kind == Kind::Dot] {
            score *= self.parameter.get::<F>();
        }
        Vector::new(score)
    }

    /// The derivative of the score in the key, or else in the query.
    fn score_slope(&self, edge: &Edge, lane: usize, #[comptime] in_key: bool) -> Vector<F, M> {
        let (query, key) = (self.query(edge, lane), self.key(edge, lane));
        let parameter = Vector::new(self.parameter.get::<F>());
        if comptime![self.kind != Kind::Dot] {
            let positive = (query + key).greater_than(&splat::<F, M>(0.0f32));
            self.outer(lane) * select_many(positive, splat::<F, M>(1.0f32), parameter)
        } else if in_key {
            query * parameter
        } else {
            key * parameter
        }
    }

    /// What dropout multiplies the edge's weight by.
    fn kept(&self, rows: &Rows, edge: &Edge) -> F {
        let mut factor = F::new(1.0f32);
        #[comptime]
        if let ComptimeOption::Some(seed) = &self.seed {
            let mut number = rows.edges + edge.target;
            if !edge.is_added {
                number = edge.position;
                #[comptime]
                if let ComptimeOption::Some(order) = &self.order {
                    number = order[edge.position] as usize;
                }
            }
            let is_kept = bits(row_key(seed, number), edge.head) >= self.threshold;
            factor = select(is_kept, factor / self.kept_share.get::<F>(), F::new(0.0f32));
        }
        factor
    }

    /// The edge's weight after dropout, and the gradient of its score.
    fn weight_and_slope(
        &self,
        rows: &Rows,
        edge: &Edge,
        grad: &Tensor<Vector<E, N>>,
        statistics: &Tensor<F>,
        mean: F,
    ) -> (F, F) {
        let at = edge.target * statistics.stride(0) + edge.head;
        let power = shifted_exp(self.score(edge), Vector::new(statistics[at]));
        let weight = power.extract(0usize) * statistics[at + self.heads];
        let mut product = splat::<F, N>(0.0f32);
        #[unroll]
        for lane in 0..self.lanes {
            product += load::<F, E, N>(grad, edge.target, self.lane(lane)) * self.value(edge, lane);
        }
        let (kept, dot) = (
            self.kept(rows, edge),
            team_sum::<F>(product.vector_sum(), self.team),
        );
        (weight * kept, weight * (kept * dot - mean))
    }
}

/// The vector that starts at an element of a buffer of numbers.
#[cube]
fn fetch<F: Float, N: Size>(buffer: &Tensor<F>, at: usize) -> Vector<F, N> {
    let mut vector = splat::<F, N>(0.0f32);
    #[unroll]
    for k in 0..N::value() {
        vector.insert(k, buffer[at + k]);
    }
    vector
}

#[cube]
fn put<F: Float, N: Size>(buffer: &mut Tensor<F>, at: usize, vector: Vector<F, N>) {
    #[unroll]
    for k in 0..N::value() {
        buffer[at + k] = vector.extract(k);
    }
}

#[cube]
fn zeros<F: Float, N: Size>(#[comptime] lanes: usize) -> Array<Vector<F, N>> {
    let mut sums = Array::<Vector<F, N>>::new(lanes);
    #[unroll]
    for lane in 0..lanes {
        sums[lane] = splat::<F, N>(0.0f32);
    }
    sums
}
