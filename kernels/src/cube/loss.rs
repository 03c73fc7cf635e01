//! The softmax cross-entropy, with a team for each row. The backward pass computes the softmax again.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims},
    launch::{Launcher, by_rows},
    math::{greatest, ln, splat},
    matrix::{Matrix, Single},
    optional::Optional,
    softmax::shifted_exp,
    team::{stays, team_for, team_greatest, team_sum},
};
use crate::{spec::CrossEntropy, storage::Output};

pub(super) fn run(kernel: CrossEntropy<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let (logits, grad) = (by_rows(kernel.logits), kernel.grad.map(by_rows));
    let [rows, classes] = dims(&logits);
    let launcher = &Launcher::with_vectors_of(1, &logits, output.dtype);
    let (team, out) = (team_for(&launcher.client, classes), launcher.output(output.shape));
    let (count, dim) = launcher.grid(rows * team);
    cross_entropy::launch(
        &launcher.client,
        count,
        dim,
        launcher.bind(&logits),
        buffer(&kernel.classes),
        launcher.maybe_bind(grad.as_ref()),
        launcher.bind(&out),
        team,
        launcher.types(),
    );
    out
}

#[cube(launch)]
fn cross_entropy<F: Float, E: Float, O: Float>(
    logits: &Matrix<E, Single>,
    classes: &[u32],
    grad: &Optional<Matrix<E, Single>>,
    out: &mut Matrix<O, Single>,
    #[comptime] team: usize,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (has_row, member) = (ABSOLUTE_POS / team < logits.rows, ABSOLUTE_POS % team);
    if !stays(has_row, team) {
        terminate!();
    }
    let (row, last) = ((ABSOLUTE_POS / team).min(logits.rows - 1), logits.lanes - 1);
    let mut own_max = logits.load::<F>(row, 0);
    for turn in range_stepped(0usize, logits.lanes, team) {
        own_max = greatest(own_max, logits.load::<F>(row, (turn + member).min(last)));
    }
    let max = Vector::<F, Single>::new(team_greatest::<F>(own_max.vector_sum(), team));
    let mut own_total = splat::<F, Single>(0.0f32);
    for turn in range_stepped(0usize, logits.lanes, team) {
        let term = shifted_exp(logits.load::<F>(row, (turn + member).min(last)), max);
        own_total = select(turn + member <= last, own_total + term, own_total);
    }
    let total = Vector::<F, Single>::new(team_sum::<F>(own_total.vector_sum(), team));
    let class = classes[row] as usize;
    #[comptime]
    match &grad.given {
        ComptimeOption::Some(grad) => {
            let slope = grad.load::<F>(row, 0);
            for column in range_stepped(member, logits.lanes, team) {
                let share = shifted_exp(logits.load::<F>(row, column), max) / total * slope;
                if has_row {
                    out.store::<F>(row, column, select(column == class, share - slope, share));
                }
            }
        }
        ComptimeOption::None => {
            if has_row && member == 0 {
                out.store::<F>(row, 0, (max - logits.load::<F>(row, class)) + ln(total));
            }
        }
    }
}
