//! Attention, forward and backward. A team of units owns one head of one task, in registers.
//!
//! Members take turns at the head's vectors, and add up their parts of a dot product within the plane.
//! In the portable form a team is one unit.
//!
//! `N` is the vector size of the values, and `M` that of the keys, which may be single numbers.

mod backward;
mod forward;
mod pieces;
mod scorer;

use std::marker::PhantomData;

use self::scorer::{Kind, ScorerLaunch, Turns};
use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{dims, maybe_buffer},
    columns::column_sums,
    launch::{Launcher, by_rows},
    matrix::{MatrixLaunch, Single, matrix},
    rows::{AHEAD, RowsLaunch, rounds},
    team::team_for,
};
use crate::{
    dropout,
    spec::{Attend, AttendBackward, Attention, Score},
    storage::Output,
};

pub(super) fn forward(kernel: Attend<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let plan = Plan::new(kernel.attention, &[], outputs[0].dtype);
    let (values, keys) = (&plan.values, &plan.keys);
    let out = values.output(outputs[0].shape);
    let statistics = values.scratch(outputs[1].shape);
    plan.reduce([&out, &statistics], |count, dim, rows, pieces| {
        forward::attend::launch(
            &values.client,
            count,
            dim,
            values.vector,
            keys.vector,
            rows,
            plan.bind(),
            values.bind(&out),
            matrix(&statistics, 1),
            pieces,
            values.types(),
        );
    });
    vec![out, statistics]
}

pub(super) fn backward(kernel: AttendBackward<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let [grad, statistics, output] = [kernel.grad, kernel.statistics, kernel.output].map(by_rows);
    let mut plan = Plan::new(kernel.attention, &[&grad, &output], outputs[0].dtype);
    let (mut found, summaries) = plan.to_targets(&grad, &statistics, &output);
    if let Some(adjacency) = kernel.by_source {
        (plan.attention.adjacency, plan.attention.order) = (adjacency, kernel.source_order);
        found.extend(plan.to_sources(&grad, &summaries));
    }
    found
}

struct Plan {
    attention: Attention<CubeTensor, CubeTensor>,
    values: Launcher,
    keys: Launcher,
    turns: Turns,
    key_turns: Turns,
}

impl Plan {
    fn new(attention: Attention<CubeTensor, CubeTensor>, like_values: &[&CubeTensor], written: DType) -> Self {
        let attention = attention.map(&by_rows, &|ids| ids);
        let channels = dims(&attention.values)[1] / attention.heads;
        let key_channels = dims(&attention.keys)[1] / attention.heads;
        let like_values = [&attention.values].into_iter().chain(like_values.to_vec());
        let mut values = Launcher::new(channels, like_values, written);
        let mut keys = Launcher::new(key_channels, [&attention.queries, &attention.keys], written);
        if let Score::Gatv2(_) = attention.score {
            // The gradients of the keys and of the values are added in registers.
            values.vector = values.vector.min(keys.vector);
            keys.vector = values.vector;
        }
        let (lanes, key_lanes) = (channels / values.vector, key_channels / keys.vector);
        let team = team_for(&values.client, lanes.max(key_lanes));
        let is_additive = matches!(attention.score, Score::Additive(_));
        Self {
            turns: Turns { head_lanes: lanes, team },
            key_turns: Turns { head_lanes: key_lanes, team: if is_additive { 1 } else { team } },
            attention,
            values,
            keys,
        }
    }

    fn is_gatv2(&self) -> bool {
        matches!(self.attention.score, Score::Gatv2(_))
    }

    /// The gradients of the queries and of GATv2's vector, and the summaries for the other end.
    fn to_targets(
        &self,
        grad: &CubeTensor,
        statistics: &CubeTensor,
        output: &CubeTensor,
    ) -> (Vec<CubeTensor>, CubeTensor) {
        let (values, keys, shape) = (&self.values, &self.keys, dims(&self.attention.queries));
        let of_queries = keys.output(shape);
        let of_vector = keys.scratch(if self.is_gatv2() { shape } else { [0, 0] });
        let summaries = keys.scratch([shape[0], 3 * self.attention.heads]);
        self.reduce([&of_queries, &of_vector], |count, dim, rows, pieces| {
            backward::to_targets::launch(
                &values.client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                self.bind(),
                values.bind(grad),
                matrix(statistics, 1),
                values.bind(output),
                keys.bind(&of_queries),
                keys.bind(&of_vector),
                matrix(&summaries, 1),
                pieces,
                values.types(),
            );
        });
        let mut found = vec![of_queries];
        found.extend((self.is_gatv2()).then(|| column_sums(of_vector, keys.written)));
        (found, summaries)
    }

    /// The gradient of the values, and that of the keys unless they are the values.
    fn to_sources(&self, grad: &CubeTensor, summaries: &CubeTensor) -> Vec<CubeTensor> {
        let (values, keys, shape) = (&self.values, &self.keys, dims(&self.attention.keys));
        let of_values = values.output(dims(&self.attention.values));
        let of_keys = keys.output(if self.is_gatv2() { [0, 0] } else { shape });
        self.reduce([&of_values, &of_keys], |count, dim, rows, pieces| {
            backward::to_sources::launch(
                &values.client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                self.bind(),
                values.bind(grad),
                matrix(summaries, 1),
                values.bind(&of_values),
                keys.bind(&of_keys),
                pieces,
                values.types(),
            );
        });
        let mut found = vec![of_values];
        found.extend((!self.is_gatv2()).then_some(of_keys));
        found
    }

    /// Calls `launch` for each round, with pieces as wide as both outputs.
    fn reduce<F: Float>(
        &self,
        outputs: [&CubeTensor; 2],
        launch: impl Fn(CubeCount, CubeDim, RowsLaunch, MatrixLaunch<F, Single>),
    ) {
        let adjacency = &self.attention.adjacency;
        let width = outputs.iter().map(|output| dims(output)[1]).sum();
        let pieces = (self.values).scratch([adjacency.schedule.pieces as usize, width]);
        for round in rounds(adjacency) {
            let units = round.tasks() * self.attention.heads * self.turns.team;
            let (count, dim) = self.values.grid(units);
            launch(count, dim, round.bind(), matrix(&pieces, 1));
        }
    }

    fn bind<F: Float, E: Float, N: Size, M: Size>(&self) -> ScorerLaunch<F, E, N, M> {
        let (attention, dropout) = (&self.attention, self.attention.dropout.as_ref());
        let (kind, parameter) = match attention.score {
            Score::Additive(slope) => (Kind::Additive, slope),
            Score::Gatv2(slope) => (Kind::Gatv2, slope),
            Score::Dot(scale) => (Kind::Dot, scale),
        };
        let probability = dropout.map_or(0.0, |dropout| dropout.probability);
        let turns = self.turns.count().max(self.key_turns.count());
        ScorerLaunch::new(
            self.keys.bind(&attention.queries),
            self.keys.bind(&attention.keys),
            self.values.bind(&attention.values),
            self.keys.maybe_bind(attention.vector.as_ref()),
            maybe_buffer(attention.order.as_ref()),
            maybe_buffer(dropout.map(|dropout| &dropout.seed)),
            dropout::threshold(probability),
            self.values.scalar(1.0 - probability),
            self.values.scalar(parameter),
            attention.heads,
            self.turns,
            self.key_turns,
            (AHEAD / turns).max(1),
            kind,
            attention.self_loops,
            PhantomData,
        )
    }
}
