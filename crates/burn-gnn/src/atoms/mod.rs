//! Force fields: models of the energy of molecules and crystals, whose derivatives are forces and stresses.
//!
//! A [`ForceModel`] returns an energy for each atom. [`ForceField`] is a ready-made one, on PaiNN, SchNet or EGNN. A
//! `ForceTask` trains it, and returns a [`Potential`], which predicts new structures and can be saved.
//!
//! ```no_run
//! use burn::prelude::*;
//! use burn_gnn::{atoms::*, data::{read_xyz, write_xyz}, prelude::*};
//!
//! let device = Device::flex().autodiff();
//! let dataset = StructureDataset::new(read_xyz("train.xyz")?)?.with_random_split(0.1, 0.0, 0)?;
//! let task = ForceTask::new(dataset, &device);
//! let model = task.fit(ForceFieldConfig::new().init(&device), FusedAdamConfig::new().init(), 0.002)?;
//!
//! let potential = task.potential(&model)?;
//! write_xyz("predicted.xyz", &potential.predict(&read_xyz("new.xyz")?)?)?;
//! potential.save("model.bpk")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod derivatives;
mod force_field;
mod model;
mod potential;

pub use force_field::{Architecture, ForceField, ForceFieldConfig};
pub use model::{Atoms, ForceModel};
pub use potential::Potential;

#[doc(no_inline)]
pub use crate::data::{Element, EnergyScale, Structure, StructureDataset};
#[cfg(feature = "train")]
#[doc(no_inline)]
pub use crate::train::{ForceLoss, ForceTask};
