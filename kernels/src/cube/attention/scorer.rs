//! What both passes compute for one edge. Nothing here branches, so a plane stays together for its shuffles.

use std::marker::PhantomData;

use cubecl::prelude::*;

use crate::cube::{
    epilogue::{bits, row_key},
    math::{leaky_relu, splat},
    matrix::{Matrix, Single},
    optional::Optional,
    rows::{Rows, Span},
    softmax::shifted_exp,
    team::{in_step, team_sum},
};

/// A [`Score`](crate::spec::Score) without its parameter, which is a run-time value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Additive,
    Gatv2,
    Dot,
}

/// One number, as the vector that the shared arithmetic takes.
pub(super) type One<F> = Vector<F, Single>;

/// How a team shares the vectors of one head. Members take turns, and some may miss the last turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Turns {
    pub head_lanes: usize,
    pub team: usize,
}

impl Turns {
    pub fn count(self) -> usize {
        self.head_lanes.div_ceil(self.team)
    }

    fn is_full(self, turn: usize) -> bool {
        (turn + 1) * self.team <= self.head_lanes
    }
}

/// Where this unit's vector of a turn is in a row. If it has none, that of the head's last.
#[cube]
pub(super) fn lane_of(head: usize, #[comptime] turn: usize, #[comptime] turns: Turns) -> usize {
    let own = comptime![turn * turns.team] + ABSOLUTE_POS % comptime![turns.team];
    head * comptime![turns.head_lanes] + own.min(comptime![turns.head_lanes - 1])
}

#[cube]
pub(super) fn has_turn(#[comptime] turn: usize, #[comptime] turns: Turns) -> bool {
    comptime![turn * turns.team] + ABSOLUTE_POS % comptime![turns.team] < comptime![turns.head_lanes]
}

/// This unit's vector of a turn, or zeros if it has none.
#[cube]
pub(super) fn load_turn<F: Float, E: Float, N: Size>(
    matrix: &Matrix<E, N>,
    row: usize,
    head: usize,
    #[comptime] turn: usize,
    #[comptime] turns: Turns,
) -> Vector<F, N> {
    let value = matrix.load::<F>(row, lane_of(head, turn, turns));
    if comptime![turns.is_full(turn)] { value } else { select(has_turn(turn, turns), value, splat::<F, N>(0.0f32)) }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Scorer<F: Float, E: Float, N: Size, M: Size> {
    queries: Matrix<E, M>,
    pub keys: Matrix<E, M>,
    pub values: Matrix<E, N>,
    vector: Optional<Matrix<E, M>>,
    order: Optional<Box<[u32]>>,
    seed: Optional<Box<[u32]>>,
    threshold: u32,
    kept_share: InputScalar,
    parameter: InputScalar,
    pub heads: usize,
    #[cube(comptime)]
    pub turns: Turns,
    #[cube(comptime)]
    pub key_turns: Turns,
    /// The edges that a unit loads together.
    #[cube(comptime)]
    pub ahead: usize,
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
    /// The units that work on one task.
    pub fn units(&self) -> usize {
        self.heads * comptime![self.turns.team]
    }

    pub fn head(&self) -> usize {
        ABSOLUTE_POS / comptime![self.turns.team] % self.heads
    }

    /// Whether this unit stores what its whole team knows.
    pub fn leads(&self) -> bool {
        ABSOLUTE_POS.is_multiple_of(comptime![self.turns.team])
    }

    /// The end of a unit's loop. With teams, a plane keeps in step to the end of its longest task.
    pub fn end(&self, span: &Span) -> usize {
        span.start + in_step(self.own_end(span) - span.start, comptime![self.turns.team])
    }

    /// The end of a unit's positions. One past the span's stands for an added self-loop.
    fn own_end(&self, span: &Span) -> usize {
        let mut end = span.end;
        if comptime![self.self_loops] {
            end += usize::cast_from(span.is_whole && span.row < self.queries.rows);
        }
        end
    }

    /// A position past the end gives an edge that does not count. Its features are still loaded, so its column is 0,
    /// which exists whenever a loop takes a step. The row's own number may be past the last column.
    pub fn edge(&self, rows: &Rows, span: &Span, position: usize, #[comptime] by_source: bool) -> Edge {
        let is_added = position >= span.end;
        let mut counts = position < self.own_end(span);
        let position = select(is_added, 0, position);
        let column = select(is_added, select(counts, span.row, 0), rows.column(position));
        if comptime![self.self_loops] {
            counts = counts && (is_added || column != span.row);
        }
        let (source, target) = if by_source { (span.row, column) } else { (column, span.row) };
        Edge { source, target, head: self.head(), position, is_added, counts }
    }

    fn query(&self, edge: &Edge, #[comptime] turn: usize) -> Vector<F, M> {
        load_turn::<F, E, M>(&self.queries, edge.target, edge.head, turn, self.key_turns)
    }

    fn key(&self, edge: &Edge, #[comptime] turn: usize) -> Vector<F, M> {
        load_turn::<F, E, M>(&self.keys, edge.source, edge.head, turn, self.key_turns)
    }

    pub fn value(&self, edge: &Edge, #[comptime] turn: usize) -> Vector<F, N> {
        load_turn::<F, E, N>(&self.values, edge.source, edge.head, turn, self.turns)
    }

    /// What the leaky ReLU's output is multiplied by.
    fn outer(&self, edge: &Edge, #[comptime] turn: usize) -> Vector<F, M> {
        #[comptime]
        match &self.vector.given {
            ComptimeOption::Some(vector) => load_turn::<F, E, M>(vector, 0usize, edge.head, turn, self.key_turns),
            ComptimeOption::None => splat::<F, M>(1.0f32),
        }
    }

    pub fn activated(&self, edge: &Edge, #[comptime] turn: usize) -> Vector<F, M> {
        leaky_relu(self.query(edge, turn) + self.key(edge, turn), self.parameter.get::<F>())
    }

    pub fn score(&self, edge: &Edge) -> One<F> {
        let mut sum = splat::<F, M>(0.0f32);
        #[unroll]
        for turn in 0..comptime![self.key_turns.count()] {
            if comptime![self.kind == Kind::Dot] {
                sum += self.query(edge, turn) * self.key(edge, turn);
            } else {
                sum += self.outer(edge, turn) * self.activated(edge, turn);
            }
        }
        let mut score = team_sum::<F>(sum.vector_sum(), comptime![self.key_turns.team]);
        if comptime![self.kind == Kind::Dot] {
            score *= self.parameter.get::<F>();
        }
        Vector::new(score)
    }

    /// The derivative of the score in the key, or else in the query.
    pub fn score_slope(&self, edge: &Edge, #[comptime] turn: usize, #[comptime] in_key: bool) -> Vector<F, M> {
        let (query, key) = (self.query(edge, turn), self.key(edge, turn));
        let parameter = Vector::new(self.parameter.get::<F>());
        if comptime![self.kind != Kind::Dot] {
            let positive = (query + key).greater_than(&splat::<F, M>(0.0f32));
            self.outer(edge, turn) * select_many(positive, splat::<F, M>(1.0f32), parameter)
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
        if let ComptimeOption::Some(seed) = &self.seed.given {
            #[comptime]
            let listed = match &self.order.given {
                ComptimeOption::Some(order) => order[edge.position] as usize,
                ComptimeOption::None => edge.position,
            };
            let number = select(edge.is_added, rows.edges + edge.target, listed);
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
        grad: &Matrix<E, N>,
        statistics: &Matrix<F, Single>,
        mean: F,
    ) -> (F, F) {
        let shift = statistics.load::<F>(edge.target, edge.head);
        let share = statistics.load::<F>(edge.target, self.heads + edge.head);
        let weight = (shifted_exp(self.score(edge), shift) * share).extract(0usize);
        let mut product = splat::<F, N>(0.0f32);
        #[unroll]
        for turn in 0..comptime![self.turns.count()] {
            product += load_turn::<F, E, N>(grad, edge.target, edge.head, turn, self.turns) * self.value(edge, turn);
        }
        let kept = self.kept(rows, edge);
        let dot = team_sum::<F>(product.vector_sum(), comptime![self.turns.team]);
        (weight * kept, weight * (kept * dot - mean))
    }
}
