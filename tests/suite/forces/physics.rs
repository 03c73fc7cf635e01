//! Invariances, and derivatives against finite differences.

use burn::{prelude::*, tensor::DType};
use burn_gnn_tests::devices;

use super::*;
use crate::modules::half::Cast;

type Matrix = [[f64; 3]; 3];

fn potentials(device: &Device) -> [Potential<ForceField>; 3] {
    ARCHITECTURES.map(|architecture| Potential::new(&config(architecture).init(device), scale(), device))
}

fn predict(potential: &Potential<impl ForceModel>, structure: &Structure) -> Structure {
    potential.predict(std::slice::from_ref(structure)).unwrap().remove(0)
}

fn times(row: [f64; 3], matrix: &Matrix) -> [f64; 3] {
    [0, 1, 2].map(|column| (0..3).map(|axis| row[axis] * matrix[axis][column]).sum())
}

/// Applies a linear map to the positions, the cell, the forces and the stress.
fn mapped(structure: &Structure, matrix: &Matrix) -> Structure {
    let mut mapped = structure.clone();
    let lattice = mapped.lattice.iter_mut().flatten();
    for row in mapped.positions.iter_mut().chain(lattice).chain(mapped.forces.iter_mut().flatten()) {
        *row = times(*row, matrix);
    }
    mapped.stress = structure.stress.map(|stress| {
        let once = stress.map(|row| times(row, matrix));
        [0, 1, 2].map(|column| times(once.map(|row| row[column]), matrix))
    });
    mapped
}

#[test]
fn rotations_and_reflections_turn_the_forces_and_the_stress() {
    let rotation = [[2.0, -1.0, 2.0], [2.0, 2.0, -1.0], [-1.0, 2.0, 2.0]].map(|row| row.map(|part| part / 3.0));
    for potential in devices().iter().flat_map(potentials) {
        for matrix in [rotation, [rotation[1], rotation[0], rotation[2]]] {
            let expected = mapped(&predict(&potential, &crystal(1)), &matrix);
            let [energy, forces, stress] = labels(&predict(&potential, &mapped(&crystal(1), &matrix)));
            assert!((energy[0] - labels(&expected)[0][0]).abs() < 1e-4);
            assert_near(&forces, &labels(&expected)[1], 1e-3);
            assert_near(&stress, &labels(&expected)[2], 1e-3);
        }
    }
}

/// In f32, a position this far out would be off by a thousandth.
#[test]
fn translations_and_periodic_images_change_nothing() {
    for potential in potentials(&Device::flex()) {
        let mut moved = crystal(2);
        for (atom, position) in moved.positions.iter_mut().enumerate() {
            let image = times([atom as f64, -7.0, 2.0 * atom as f64], &LATTICE);
            (0..3).for_each(|axis| position[axis] += 12_345.678 + image[axis]);
        }
        let [actual, expected] = [moved, crystal(2)].map(|structure| labels(&predict(&potential, &structure)));
        assert!((actual[0][0] - expected[0][0]).abs() < 1e-4);
        (1..3).for_each(|label| assert_near(&actual[label], &expected[label], 1e-3));
    }
}

/// The crystal, repeated `count` times along its first lattice vector.
fn supercell(count: usize) -> Structure {
    let unit = crystal(3);
    let copy = |number: usize| {
        let moved = move |position: &[f64; 3]| [0, 1, 2].map(|axis| position[axis] + number as f64 * LATTICE[0][axis]);
        unit.positions.iter().map(moved)
    };
    let lattice = [LATTICE[0].map(|part| part * count as f64), LATTICE[1], LATTICE[2]];
    Structure::new(unit.elements.repeat(count), (0..count).flat_map(copy).collect()).with_cell(lattice, [true; 3])
}

/// The larger one has enough atoms for the layers to be recomputed.
#[test]
fn a_supercell_has_the_same_energy_per_atom_forces_and_stress() {
    for potential in potentials(&Device::flex()) {
        let [energy, forces, stress] = labels(&predict(&potential, &supercell(1)));
        for count in [2, 2050] {
            let repeated = labels(&predict(&potential, &supercell(count)));
            assert!((repeated[0][0] / count as f64 - energy[0]).abs() < 1e-4);
            assert_near(&repeated[1], &forces.repeat(count), 1e-3);
            assert_near(&repeated[2], &stress, 1e-3);
        }
    }
}

/// Runs a model in f64, so that finite differences are not lost in the rounding of its sums.
#[derive(Module, Debug)]
struct Precise {
    model: ForceField,
}

impl burn_gnn::batch::GraphModel for Precise {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &burn_gnn::batch::Batch) -> Tensor<2> {
        self.model.forward_batch(&batch.clone().with_dtype(DType::F64)).cast(DType::F32)
    }
}

impl ForceModel for Precise {
    fn cutoff(&self) -> f64 {
        self.model.cutoff()
    }
}

#[test]
fn forces_and_stress_are_the_derivatives_of_the_energy() {
    const STEP: f64 = 4e-3;
    let device = Device::flex();
    for architecture in ARCHITECTURES {
        let potential = Potential::new(
            &Precise { model: config(architecture).init(&device).map(&mut Cast(DType::F64)) },
            scale(),
            &device,
        );
        let slope = |change: &dyn Fn(f64) -> Structure| {
            let [ahead, behind] = [STEP, -STEP].map(|step| predict(&potential, &change(step)).energy.unwrap());
            (ahead - behind) / (2.0 * STEP)
        };
        let force = |part: usize| {
            -slope(&|step| {
                let mut moved = crystal(4);
                moved.positions[part / 3][part % 3] += step;
                moved
            })
        };
        let stress = |part: usize| {
            let strained = |step: f64| {
                let mut deformation = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
                deformation[part / 3][part % 3] += step / 2.0;
                deformation[part % 3][part / 3] += step / 2.0;
                mapped(&crystal(4), &deformation)
            };
            slope(&strained) / crystal(4).volume().unwrap()
        };
        let [_, forces, stresses] = labels(&predict(&potential, &crystal(4)));
        assert_near(&Vec::from_iter((0..12).map(force)), &forces, 1e-2);
        assert_near(&Vec::from_iter((0..9).map(stress)), &stresses, 1e-2);
    }
}

#[test]
fn a_prediction_does_not_depend_on_the_other_structures() {
    for potential in devices().iter().flat_map(potentials) {
        let lone = Structure::new(vec!["O".parse().unwrap()], vec![[0.0; 3]]);
        let structures = [molecule(5), lone, crystal(6)];
        for (together, structure) in potential.predict(&structures).unwrap().iter().zip(&structures) {
            let [together, alone] =
                [together, &predict(&potential, structure)].map(|predicted| labels(predicted).concat());
            assert_near(&together, &alone, 1e-4);
        }
        assert_eq!(predict(&potential, &structures[1]).forces, Some(vec![[0.0; 3]]));
        assert_eq!(potential.predict(&[]).unwrap(), []);
    }
}

#[test]
fn a_structure_that_cannot_be_predicted_is_named() {
    let [potential, ..] = potentials(&Device::flex());
    let refused = |change: fn(&mut Structure), cause: &str| {
        let mut structures = [molecule(0), molecule(1)];
        change(&mut structures[1]);
        let error = potential.predict(&structures).unwrap_err().to_string();
        assert!(error.contains("structure 1") && error.contains(cause), "{error}");
    };
    refused(|structure| structure.elements[0] = "Fe".parse().unwrap(), "contains Fe");
    refused(|structure| structure.positions[2] = structure.positions[0], "both at");
    refused(|structure| structure.positions[2][1] = f64::NAN, "not finite");
    refused(|structure| structure.positions.truncate(3), "4 atoms, but 3 positions");
    refused(|structure| structure.periodic[0] = true, "no lattice");
}
