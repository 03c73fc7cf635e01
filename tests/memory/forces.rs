//! The memory of force fields.

use burn::prelude::*;
use burn_gnn::{atoms::*, prelude::*};

use crate::{Counter, device};

/// A cubic crystal with 0.1 atoms per cubic ångström, like water, and so 56 neighbours within the default cutoff.
fn crystal(side: usize, shift: f64) -> Structure {
    const SPACING: f64 = 2.15;
    let position = |atom: usize| {
        let cell = [atom % side, atom / side % side, atom / side / side];
        [0, 1, 2].map(|axis| SPACING * cell[axis] as f64 + 0.02 * (shift + (3 * atom + axis) as f64).sin())
    };
    let lattice = [0, 1, 2].map(|row| [0, 1, 2].map(|axis| if row == axis { SPACING * side as f64 } else { 0.0 }));
    let mut crystal = Structure::new(vec!["C".parse().unwrap(); side.pow(3)], (0..side.pow(3)).map(position).collect());
    crystal.forces = Some(crystal.positions.iter().map(|position| position.map(f64::cos)).collect());
    crystal.with_cell(lattice, [true; 3])
}

/// At this rate, 100,000 atoms take less than 2 GiB. One `[edges, 3 * width]` tensor alone would exceed it.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn energy_and_forces_take_under_twenty_kilobytes_per_atom() {
    let (counter, structures) = (Counter::exclusive(), [crystal(21, 0.0)]);
    let scale = EnergyScale::new([(structures[0].elements[0], 0.0)], 1.0).unwrap();
    let potential = Potential::new(&ForceFieldConfig::new().init(&device()), scale, &device());
    let per_atom = counter.peak_of(|| drop(potential.predict(&structures).unwrap())) / structures[0].num_atoms();
    println!("{per_atom} bytes per atom");
    assert!(per_atom < 20_000);
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_force_task_keeps_a_limit_and_takes_the_same_steps() {
    let counter = Counter::exclusive();
    let dataset = StructureDataset::new(Vec::from_iter((0..32).map(|number| crystal(4, number.into())))).unwrap();
    let task = ForceTask::new(dataset.with_split(Split::Train, 0..32).unwrap(), &device());
    let task = task.with_batch_size(32).with_epochs(2).with_progress(false);
    let model = ForceFieldConfig::new().with_cutoff(2.5).with_depth(2).init(&device());
    let train = |task: &ForceTask| {
        let mut run = None;
        let added =
            counter.peak_of(|| run = task.run(model.valid(), FusedAdamConfig::new().init(), 0.01).map(Some).unwrap());
        (run.unwrap(), added)
    };
    let (free, peak) = train(&task);
    let (bound, added) = train(&task.clone().with_memory_limit((counter.live() + peak / 3) as u64));
    assert!(
        added <= peak / 3 && bound.memory.as_ref().unwrap().parts > 1,
        "{added} bytes of {peak}; {:?}",
        bound.memory
    );
    let [free, bound] = [free, bound].map(|run| run.history[1].loss);
    assert!((free - bound).abs() <= 1e-3 * free, "{free} and {bound}");
}
