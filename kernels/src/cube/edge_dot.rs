//! One dot product per edge and head. A team of units takes one head of a task's edges.

use burn_cubecl::tensor::CubeTensor;
use burn_gnn_graph::TASK_EDGES;
use cubecl::prelude::*;

use super::{
    buffer::buffer,
    launch::{Launcher, by_rows},
    math::{splat, zeros},
    matrix::Matrix,
    messages,
    messages::{Edges, load_node},
    optional::Optional,
    rows::{AHEAD, Rows, first_round},
    team::{in_step, rejoin, stays, team_for, team_sum},
};
use crate::{spec::EdgeDot, storage::Output};

/// Where a unit has more vectors of a head than this, several teams share the edges of a task.
const LANES_PER_UNIT: usize = 16;

pub(super) fn run(kernel: EdgeDot<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [at_rows, at_columns] = [kernel.at_rows, kernel.at_columns].map(by_rows);
    let (messages, extreme) = (&kernel.messages, kernel.extreme.map(by_rows));
    let matrices = [&at_rows, &at_columns].into_iter().chain(&extreme);
    let launcher = &Launcher::new(messages.channels, matrices, output.dtype);
    let head_lanes = messages.channels / launcher.vector;
    // A member with several vectors spends less on shuffles.
    let team = team_for(&launcher.client, head_lanes.div_ceil(AHEAD));
    let teams = (head_lanes / team / LANES_PER_UNIT).clamp(1, TASK_EDGES / AHEAD);
    let (round, out) = (first_round(&messages.adjacency), launcher.output(output.shape));
    let (count, dim) = launcher.grid(round.tasks() * teams * messages.heads * team);
    dots::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        round.bind(),
        messages::bind(messages, launcher),
        launcher.bind(&at_rows),
        launcher.bind(&at_columns),
        launcher.maybe_bind(extreme.as_ref()),
        buffer(&out),
        teams,
        team,
        launcher.types_with(&messages.weights),
    );
    out
}

#[cube(launch)]
fn dots<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    at_rows: &Matrix<E, N>,
    at_columns: &Matrix<E, N>,
    extreme: &Optional<Matrix<E, N>>,
    out: &mut [O],
    teams: usize,
    #[comptime] team: usize,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let units = teams * edges.heads * team;
    let has_work = rows.has_work(units);
    if !stays(has_work, team) {
        terminate!();
    }
    let (span, member) = (rows.span(units), ABSOLUTE_POS % team);
    let head = ABSOLUTE_POS / team % edges.heads;
    let own_start = span.start + ABSOLUTE_POS / team / edges.heads % teams * AHEAD;
    let steps = in_step((span.end - span.start).div_ceil(teams * AHEAD), team);
    let (last, zero) = (span.end.max(1) - 1, splat::<F, N>(0.0f32));
    for step in 0..steps {
        let first = own_start + step * teams * AHEAD;
        let mut totals = zeros::<F, N>(AHEAD);
        for turn in range_stepped(0usize, edges.head_lanes, team) {
            let is_inside = turn + member < edges.head_lanes;
            let lane = head * edges.head_lanes + (turn + member).min(edges.head_lanes - 1);
            let own = at_rows.load::<F>(span.row, lane);
            #[unroll]
            for k in 0..AHEAD {
                let position = (first + k).min(last);
                let other = load_node::<F, E, N>(at_columns, rows.column(position), lane);
                let mut product = own * other;
                #[comptime]
                if let ComptimeOption::Some(extreme) = &extreme.given {
                    let message = other * Vector::new(edges.weight::<F>(position, head));
                    let won = message.equal(&extreme.load::<F>(span.row, lane));
                    product = select_many(won, product, zero);
                }
                totals[k] += select(is_inside, product, zero);
            }
        }
        // All shuffles come before the first branch.
        let mut sums = Array::<F>::new(AHEAD);
        #[unroll]
        for k in 0..AHEAD {
            sums[k] = team_sum::<F>(totals[k].vector_sum(), team);
        }
        #[unroll]
        for k in 0..AHEAD {
            if has_work && member == 0 && first + k < span.end {
                let counts = edges.counts(span.row, rows.column(first + k));
                out[edges.id(first + k) * edges.heads + head] = O::cast_from(select(counts, sums[k], F::new(0.0f32)));
            }
        }
        rejoin(team);
    }
}
