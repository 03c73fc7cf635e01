//! A chunk's rows, or sums of them, added into a large matrix.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    aggregate::sum_of_messages,
    buffer::{buffer, dims},
    launch::{Launcher, by_rows},
    matrix::Matrix,
    messages,
    messages::Edges,
    rows::{Reduction, Results, Rows},
};
use crate::{spec::AddRows, storage::Output};

pub(super) fn run(kernel: AddRows<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    let [total, added] = [kernel.total, kernel.rows].map(by_rows);
    let total = if total.handle.can_mut() && total.is_nonoverlapping() { total } else { total.copy() };
    let [count, width] = dims(&added);
    let run = (kernel.messages.as_ref()).map_or(width, |messages| messages.channels);
    let launcher = &Launcher::new(run, [&added, &total], output.dtype);
    let lanes = width / launcher.vector;
    if let Some(messages) = &kernel.messages {
        let reduction = Reduction::into(launcher, &messages.adjacency, total);
        return reduction.run(lanes, |count, dim, rows, results| {
            add_sums::launch(
                &launcher.client,
                count,
                dim,
                launcher.vector,
                rows,
                messages::bind(messages, launcher),
                launcher.bind(&added),
                buffer(&kernel.ids),
                results,
                launcher.types_with(&messages.weights),
            );
        });
    }
    if count > 0 {
        let (count, dim) = launcher.grid(count * lanes);
        add::launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            launcher.bind(&added),
            buffer(&kernel.ids),
            launcher.bind(&total),
            launcher.types(),
        );
    }
    total
}

#[cube(launch)]
fn add<F: Float, E: Float, O: Float, N: Size>(
    added: &Matrix<E, N>,
    ids: &[u32],
    total: &mut Matrix<O, N>,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = added.owned();
    if row >= added.rows {
        terminate!();
    }
    let id = ids[row] as usize;
    let sum = total.load::<F>(id, lane) + added.load::<F>(row, lane);
    total.store::<F>(id, lane, sum);
}

#[cube(launch)]
fn add_sums<F: Float, E: Float, O: Float, W: Float, N: Size>(
    rows: &Rows,
    edges: &Edges<W>,
    x: &Matrix<E, N>,
    ids: &[u32],
    results: &mut Results<F, O, N>,
    #[define(F, E, O, W)] _types: [ElemType; 4],
) {
    if !rows.has_work(edges.lanes()) {
        terminate!();
    }
    let (span, lane) = (rows.span(edges.lanes()), ABSOLUTE_POS % edges.lanes());
    let id = ids[span.row] as usize;
    let mut sum = results.sum_of_pieces(&span, lane) + sum_of_messages::<F, E, W, N>(rows, edges, x, &span, lane);
    if span.is_whole {
        sum += results.out.load::<F>(id, lane);
    }
    results.store_at(&span, id, lane, sum);
}
