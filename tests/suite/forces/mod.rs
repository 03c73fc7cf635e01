//! Force fields. `conformance/forces.rs` compares their gradient with PyTorch's.

mod physics;
mod training;

use burn_gnn::atoms::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const ARCHITECTURES: [Architecture; 3] = [Architecture::Painn, Architecture::SchNet, Architecture::Egnn];
const LATTICE: [[f64; 3]; 3] = [[3.1, 0.2, 0.0], [-0.4, 2.9, 0.3], [0.1, 0.5, 3.3]];

fn config(architecture: Architecture) -> ForceFieldConfig {
    let config = ForceFieldConfig::new().with_architecture(architecture).with_cutoff(3.5);
    config.with_width(8).with_depth(2).with_radial_functions(6)
}

/// Two hydrogens and two oxygens near the corners of a tetrahedron.
fn molecule(seed: u64) -> Structure {
    let mut random = StdRng::seed_from_u64(seed);
    let corners = [[0.0, 0.0, 0.0], [1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 1.0]];
    let positions = corners.map(|corner| corner.map(|part: f64| part + random.random_range(-0.2..0.2)));
    Structure::new(["H", "O", "H", "O"].map(|symbol| symbol.parse().unwrap()).into(), positions.into())
}

fn crystal(seed: u64) -> Structure {
    molecule(seed).with_cell(LATTICE, [true; 3])
}

/// Reference energies of the size that all-electron calculations give.
fn scale() -> EnergyScale {
    EnergyScale::new([("H".parse().unwrap(), -13.6), ("O".parse().unwrap(), -2043.2)], 2.0).unwrap()
}

/// The energy above the references, the forces and any stress.
fn labels(structure: &Structure) -> [Vec<f64>; 3] {
    [
        vec![structure.energy.unwrap() - scale().reference_of(structure).unwrap()],
        structure.forces.as_ref().unwrap().concat(),
        structure.stress.iter().flatten().flatten().copied().collect(),
    ]
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let size = expected.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
    assert!(actual.len() == expected.len() && size > 0.0, "{actual:?} and {expected:?}");
    assert!(
        actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * size),
        "{actual:?} is not {expected:?}"
    );
}
