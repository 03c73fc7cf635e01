//! What both passes compute for one edge.

use std::marker::PhantomData;

use cubecl::prelude::*;

use crate::cube::{
    epilogue::{bits, row_key},
    launch::load,
    math::{leaky_relu, splat},
    rows::{Rows, Span},
    softmax::shifted_exp,
    team::team_sum,
};

/// A [`Score`](crate::spec::Score) without its parameter, which is a run-time value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Additive,
    Gatv2,
    Dot,
}

/// One number, as the vector that the shared arithmetic takes.
pub(super) type One<F> = Vector<F, Const<1>>;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Scorer<F: Float, E: Float, N: Size, M: Size> {
    queries: OwnedTensor<Vector<E, M>>,
    pub keys: OwnedTensor<Vector<E, M>>,
    pub values: OwnedTensor<Vector<E, N>>,
    vector: ComptimeOption<OwnedTensor<Vector<E, M>>>,
    order: ComptimeOption<OwnedTensor<u32>>,
    seed: ComptimeOption<OwnedTensor<u32>>,
    threshold: u32,
    kept_share: InputScalar,
    parameter: InputScalar,
    pub heads: usize,
    /// The vectors that one unit has of the values, and of the keys.
    #[cube(comptime)]
    pub lanes: usize,
    #[cube(comptime)]
    pub key_lanes: usize,
    #[cube(comptime)]
    pub team: usize,
    #[cube(comptime)]
    pub key_team: usize,
    #[cube(comptime)]
    pub kind: Kind,
    #[cube(comptime)]
    self_loops: bool,
    #[cube(comptime)]
    _working: PhantomData<F>,
}

/// One head of one edge.
#[derive(CubeType)]
pub(super) struct Edge {
    source: usize,
    pub target: usize,
    pub head: usize,
    position: usize,
    is_added: bool,
    pub counts: bool,
}

#[cube]
impl<F: Float, E: Float, N: Size, M: Size> Scorer<F, E, N, M> {
    /// The units that work on one row.
    pub fn units(&self) -> usize {
        self.heads * self.team
    }

    pub fn head(&self) -> usize {
        ABSOLUTE_POS / self.team % self.heads
    }

    /// Where one of this unit's vectors is in a row of values.
    pub fn lane(&self, lane: usize) -> usize {
        (self.head() * self.lanes + lane) * self.team + ABSOLUTE_POS % self.team
    }

    /// The same in a row of keys.
    pub fn key_lane(&self, lane: usize) -> usize {
        (self.head() * self.key_lanes + lane) * self.key_team + ABSOLUTE_POS % self.key_team
    }

    /// The end of a unit's loop. With teams, a plane keeps in step to the end of its longest row.
    pub fn end(&self, rows: &Rows, span: &Span) -> usize {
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

    pub fn edge(
        &self,
        rows: &Rows,
        span: &Span,
        position: usize,
        #[comptime] by_source: bool,
    ) -> Edge {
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

    pub fn value(&self, edge: &Edge, lane: usize) -> Vector<F, N> {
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

    pub fn activated(&self, edge: &Edge, lane: usize) -> Vector<F, M> {
        leaky_relu(
            self.query(edge, lane) + self.key(edge, lane),
            self.parameter.get::<F>(),
        )
    }

    pub fn score(&self, edge: &Edge) -> One<F> {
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
    pub fn score_slope(&self, edge: &Edge, lane: usize, #[comptime] in_key: bool) -> Vector<F, M> {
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
    pub fn kept(&self, rows: &Rows, edge: &Edge) -> F {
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
    pub fn weight_and_slope(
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
pub(super) fn fetch<F: Float, N: Size>(buffer: &Tensor<F>, at: usize) -> Vector<F, N> {
    let mut vector = splat::<F, N>(0.0f32);
    #[unroll]
    for k in 0..N::value() {
        vector.insert(k, buffer[at + k]);
    }
    vector
}

#[cube]
pub(super) fn put<F: Float, N: Size>(buffer: &mut Tensor<F>, at: usize, vector: Vector<F, N>) {
    #[unroll]
    for k in 0..N::value() {
        buffer[at + k] = vector.extract(k);
    }
}

#[cube]
pub(super) fn zeros<F: Float, N: Size>(#[comptime] lanes: usize) -> Array<Vector<F, N>> {
    let mut sums = Array::<Vector<F, N>>::new(lanes);
    #[unroll]
    for lane in 0..lanes {
        sums[lane] = splat::<F, N>(0.0f32);
    }
    sums
}
