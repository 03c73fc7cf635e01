//! One dot product per edge and head, each by one team of units, so that hubs need no special care.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, arg, by_rows, load, maybe_arg},
    math::splat,
    messages::{self, Edges, lane_in},
    rows::{self, Rows},
    team::{largest_team, stays, team_sum},
};
use crate::{spec::EdgeDot, storage::Output};

pub(super) fn run(kernel: EdgeDot<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [at_rows, at_columns] = [kernel.at_rows, kernel.at_columns].map(by_rows);
    let extreme = kernel.extreme.map(by_rows);
    let launcher = Launcher::new(
        kernel.messages.channels,
        [&at_rows, &at_columns].into_iter().chain(&extreme),
        output.dtype,
    );
    let (shape, out) = (output.shape, launcher.output(output.shape));
    let head_lanes = (kernel.messages.channels / launcher.vector).max(1);
    let team = largest_team(launcher.client()).min(1 << head_lanes.ilog2());
    let (count, dim) = launcher.grid(shape[0] * shape[1] * team);
    dots::launch(
        launcher.client(),
        count,
        dim,
        launcher.vector,
        rows::bind(&kernel.messages.adjacency),
        messages::bind(&kernel.messages, &launcher),
        arg(&at_rows),
        arg(&at_columns),
        maybe_arg(extreme.as_ref()),
        arg(&out),
        team,
        launcher.types_with(&kernel.messages.weights),
    );
    out
}

#[cube(launch)]
fn dots<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    at_rows: &Tensor<Vector<E, N>>,
    at_columns: &Tensor<Vector<E, N>>,
    extreme: ComptimeOption<&Tensor<Vector<E, N>>>,
    out: &mut Tensor<O>,
    #[comptime] team: usize,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    let (task, member) = (ABSOLUTE_POS / team, ABSOLUTE_POS % team);
    let has_work = task / edges.heads < rows.edges;
    if !stays(has_work, team) {
        terminate!();
    }
    let (position, head) = ((task / edges.heads).min(rows.edges - 1), task % edges.heads);
    let (row, column) = (rows.row_of(position), rows.column(position));
    let mut total = splat::<F, N>(0.0f32);
    if edges.counts(row, column) {
        let first = head * edges.head_lanes;
        for lane in range_stepped(first + member, first + edges.head_lanes, team) {
            let other = load::<F, E, N>(at_columns, column, lane_in(at_columns, lane));
            let mut product = load::<F, E, N>(at_rows, row, lane) * other;
            #[comptime]
            if let ComptimeOption::Some(extreme) = extreme {
                let won =
                    (other * Vector::new(edges.weight::<F>(position, head)))
                        .equal(&load::<F, E, N>(extreme, row, lane));
                product = select_many(won, product, splat::<F, N>(0.0f32));
            }
            total += product;
        }
    }
    let dot = team_sum::<F>(total.vector_sum(), team);
    if has_work && member == 0 {
        out[edges.id(position) * edges.heads + head] = O::cast_from(dot);
    }
}
