//! Atomic structures with their energies, forces and stresses, for training force fields.

mod element;
mod energy_scale;
mod structure;

pub use element::Element;
pub use energy_scale::EnergyScale;
pub use structure::{AtomColumn, Structure};
