//! Sums over all rows of a matrix, in an order that its shape fixes.
//!
//! A cube takes a few columns of a run of rows, and adds up its units' sums in a tree. Few rows are one
//! run, and one launch. Otherwise a second launch adds up the runs.

use burn::tensor::DType;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::{buffer, dims},
    launch::{Launcher, by_rows},
    math::splat,
    matrix::Matrix,
    rows::AHEAD,
};
use crate::storage::Output;

const UNITS: usize = 256;
/// The most rows that one launch sums, which gives a unit 64 loads.
const ONE_RUN: usize = 8192;

/// How cubes cover a matrix.
#[derive(Clone, Copy)]
pub(super) struct Cover {
    rows: usize,
    lanes: usize,
    /// The units of a cube along a row.
    across: usize,
    run_rows: usize,
    pub runs: usize,
}

impl Cover {
    pub fn of([rows, width]: [usize; 2], launcher: &Launcher) -> Self {
        let lanes = width / launcher.vector;
        let (across, run_rows) = if rows <= ONE_RUN {
            let down = rows.div_ceil(2 * AHEAD).next_power_of_two();
            ((UNITS / down).max(2).min(lanes.next_power_of_two()), ONE_RUN)
        } else {
            let across = lanes.next_power_of_two().min(32);
            (across, rows.div_ceil(ONE_RUN).max(32 * UNITS / across))
        };
        Self { rows, lanes, across, run_rows, runs: rows.div_ceil(run_rows).max(1) }
    }

    pub fn grid(self, launcher: &Launcher) -> (CubeCount, CubeDim) {
        launcher.cubes(self.runs * self.lanes.div_ceil(self.across), UNITS)
    }

    pub fn bind(self) -> ColumnsLaunch {
        ColumnsLaunch::new(self.rows, self.lanes, self.across, self.run_rows, self.runs)
    }

    /// The total of a matrix that has the sums of each run as a row.
    pub fn total(self, runs: CubeTensor) -> CubeTensor {
        if self.runs == 1 {
            return runs;
        }
        let dtype = runs.dtype;
        column_sums(runs, dtype)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Columns {
    pub rows: usize,
    lanes: usize,
    across: usize,
    run_rows: usize,
    runs: usize,
}

/// The rows that one unit adds up: from `start` to `end` in steps of `step`.
#[derive(CubeType)]
pub(super) struct Share {
    pub run: usize,
    pub lane: usize,
    pub start: usize,
    pub end: usize,
    pub step: usize,
    /// Whether this unit stores the sum of its run and lane.
    pub stores: bool,
}

#[cube]
impl Columns {
    /// A unit past the last run or lane has no rows, but stays for the tree.
    pub fn share(&self) -> Share {
        let cubes = self.lanes.div_ceil(self.across);
        let run = CUBE_POS / cubes;
        let lane = CUBE_POS % cubes * self.across + UNIT_POS as usize % self.across;
        let (down, is_inside) = (UNIT_POS as usize / self.across, run < self.runs && lane < self.lanes);
        Share {
            run,
            lane,
            start: run * self.run_rows + down,
            end: select(is_inside, self.rows.min((run + 1) * self.run_rows), 0),
            step: UNITS / self.across,
            stores: is_inside && down == 0,
        }
    }

    /// The sum over the units that have this lane. The whole cube must call it together.
    pub fn add_up<F: Float, N: Size>(&self, own: Vector<F, N>) -> Vector<F, N> {
        let mut sums = Shared::<[Vector<F, N>]>::new_slice(UNITS);
        let unit = UNIT_POS as usize;
        sums[unit] = own;
        let mut distance = comptime![UNITS / 2].runtime();
        while distance >= self.across {
            sync_cube();
            if unit < distance {
                let other = sums[unit + distance];
                sums[unit] += other;
            }
            distance /= 2;
        }
        sums[unit]
    }
}

/// One row.
pub(super) fn column_sums(matrix: CubeTensor, dtype: DType) -> CubeTensor {
    let shape = [1, dims(&matrix)[1]];
    split_column_sums(matrix, &[Output { shape, dtype }]).swap_remove(0)
}

/// The sums of the columns, cut into one or two outputs.
pub(super) fn split_column_sums(matrix: CubeTensor, outputs: &[Output]) -> Vec<CubeTensor> {
    let matrix = by_rows(matrix);
    let launcher = &Launcher::new(outputs[0].shape[1], [&matrix], outputs[0].dtype);
    let cover = Cover::of(dims(&matrix), launcher);
    let launch = |launcher: &Launcher, first: &CubeTensor, rest: Option<&CubeTensor>| {
        let (count, dim) = cover.grid(launcher);
        let first_lanes = dims(first).iter().product::<usize>() / launcher.vector;
        sum_runs::launch(
            &launcher.client,
            count,
            dim,
            launcher.vector,
            cover.bind(),
            launcher.bind(&matrix),
            buffer(first),
            first_lanes,
            buffer(&rest.cloned().unwrap_or_else(|| launcher.output([0, 0]))),
            launcher.types(),
        );
    };
    if cover.runs > 1 {
        let runs = launcher.scratch([cover.runs, dims(&matrix)[1]]);
        launch(&launcher.wide(), &runs, None);
        return split_column_sums(runs, outputs);
    }
    let outs = outputs.iter().map(|output| launcher.output(output.shape));
    let outs: Vec<_> = outs.collect();
    launch(launcher, &outs[0], outs.get(1));
    outs
}

#[cube(launch)]
fn sum_runs<F: Float, E: Float, O: Float, N: Size>(
    columns: &Columns,
    matrix: &Matrix<E, N>,
    first: &mut [Vector<O, N>],
    first_lanes: usize,
    rest: &mut [Vector<O, N>],
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let share = columns.share();
    let mut sum = splat::<F, N>(0.0f32);
    for start in range_stepped(share.start, share.end, AHEAD * share.step) {
        #[unroll]
        for k in 0..AHEAD {
            let row = start + k * share.step;
            let value = matrix.load::<F>(row.min(share.end - 1), share.lane);
            sum = select(row < share.end, sum + value, sum);
        }
    }
    let total = Vector::<O, N>::cast_from(columns.add_up::<F, N>(sum));
    if share.stores {
        let at = share.run * matrix.lanes + share.lane;
        if at < first_lanes {
            first[at] = total;
        } else {
            rest[at - first_lanes] = total;
        }
    }
}
