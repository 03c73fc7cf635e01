//! Autotuning of a reduction's schedule. No schedule changes a bit of the result.

use cubecl::{
    CubeTuneId, calculate_cube_count_elemwise,
    prelude::*,
    tune::{LocalTuner, Tunable, TunableSet, TuneInputs, anchor, local_tuner},
};

use super::{launch::Launcher, team::has_planes};
use crate::forced::Forced;

/// With fewer loads of a vector than this, a kernel takes about as long as its launch.
const WORTH_TUNING: usize = 1 << 22;

/// One launch over the rows of a CSR. It may be repeated.
pub(super) struct Job<'a> {
    pub kernel: &'static str,
    pub launcher: &'a Launcher,
    pub rows: usize,
    pub edges: usize,
    /// The units that work on each row.
    pub lanes: usize,
    /// Takes the grid, and whether to visit the rows by degree.
    pub launch: &'a (dyn Fn(CubeCount, CubeDim, bool) + Sync),
}

struct Jobs;

impl TuneInputs for Jobs {
    type At<'a> = &'a Job<'a>;
}

impl Job<'_> {
    pub fn run(&self) {
        let client = self.launcher.client();
        let is_large = self.edges.saturating_mul(self.lanes) >= WORTH_TUNING;
        // Only software adapters lack planes, and their timings say nothing.
        if Forced::current().tuning || (is_large && has_planes(client)) {
            return self.run_tuned();
        }
        // Rows that share a plane wait for the longest of them.
        let shares_planes = self.lanes < client.properties().hardware.plane_size_max as usize;
        let (count, dim) = self.launcher.grid(self.rows * self.lanes);
        (self.launch)(count, dim, shares_planes);
    }

    fn run_tuned(&self) {
        static TUNER: LocalTuner<String, CubeTuneId> = local_tuner!();
        let id = self.launcher.tune_id();
        let schedules = TUNER.init(&id, || {
            let mut schedules =
                TunableSet::<String, Jobs, ()>::new_cloning_inputs(|job: &&Job| job.key());
            for (units, by_degree) in [(64, false), (64, true), (256, false), (256, true)] {
                let name = format!("{units} units, by degree: {by_degree}");
                schedules = schedules.with(Tunable::new(&name, move |job: &Job| {
                    job.run_as(units, by_degree);
                    Ok::<(), String>(())
                }));
            }
            schedules
        });
        TUNER.execute(&id, self.launcher.client(), schedules, self);
    }

    /// Sizes are in powers of four, so that a stream of batches is tuned once or twice.
    fn key(&self) -> String {
        let [rows, degree] = [self.rows, self.edges.div_ceil(self.rows)]
            .map(|size| anchor(size.max(1), None, None, Some(4)));
        let (kernel, lanes, types) = (self.kernel, self.lanes, self.launcher.types());
        format!("{kernel} {types:?}: {rows} rows of {degree} edges in {lanes} lanes")
    }

    fn run_as(&self, units: u32, by_degree: bool) {
        let client = self.launcher.client();
        let hardware = &client.properties().hardware;
        let planes = units.min(hardware.max_units_per_cube) / hardware.plane_size_max;
        let dim = CubeDim::new_2d(hardware.plane_size_max, planes.max(1));
        let count = calculate_cube_count_elemwise(client, self.rows * self.lanes, dim);
        (self.launch)(count, dim, by_degree);
    }
}
