//! A trained force field, which predicts new structures.

use burn::{module::ModuleDisplay, prelude::*};
use burn_gnn_data::internal::sample_structures;

use super::{
    ForceModel,
    derivatives::{Response, volumes},
};
use crate::{
    batch::{Batch, PredictError, download, guarded},
    data::{DataError, EnergyScale, Structure},
    predict::{Holding, ModelFileError, save},
};

/// Small structures are predicted together, up to this many atoms.
const BATCH_ATOMS: usize = 1024;

/// A trained [`ForceModel`] with its reference energies, which predicts the energy, the forces and the stress.
///
/// A `ForceTask` creates a potential, and [`ModelFile`](crate::predict::ModelFile) loads a saved one. It is cheap to
/// clone, and threads can share it.
#[derive(Debug, Clone)]
pub struct Potential<M> {
    model: M,
    scale: EnergyScale,
    device: Device,
}

impl<M: ForceModel> Potential<M> {
    /// Bundles a model with the scale that it was trained with.
    pub fn new(model: &M, scale: EnergyScale, device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        Self { model: model.valid().to_device(&device), scale, device }
    }

    /// Returns the model, in evaluation mode.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Returns the reference energies and the unit. To evaluate or fine-tune the model, pass them to the data set's
    /// [`with_energy_scale`](crate::data::StructureDataset::with_energy_scale).
    pub fn energy_scale(&self) -> &EnergyScale {
        &self.scale
    }

    /// Returns copies of the structures with the predicted energy and forces, and with the predicted stress if they have
    /// a volume.
    ///
    /// # Errors
    ///
    /// If a structure is invalid, or has an element that the training data did not have.
    pub fn predict(&self, structures: &[Structure]) -> Result<Vec<Structure>, PredictError> {
        let mut predicted = Vec::with_capacity(structures.len());
        while predicted.len() < structures.len() {
            let (first, mut atoms) = (predicted.len(), 0);
            let fitting = structures[first..].iter().take_while(|structure| {
                atoms += structure.num_atoms();
                atoms <= BATCH_ATOMS
            });
            predicted.extend(self.predict_batch(&structures[first..][..fitting.count().max(1)], first)?);
        }
        Ok(predicted)
    }

    /// `first` is the index of the first of these structures among all, for errors.
    fn predict_batch(&self, structures: &[Structure], first: usize) -> Result<Vec<Structure>, PredictError> {
        let reference = |(structure, number): (&Structure, usize)| {
            let blame = |cause| DataError::Invalid(format!("structure {number}, counted from 0: {cause}"));
            self.scale.reference_of(structure).map_err(blame)
        };
        let references: Vec<f64> = structures.iter().zip(first..).map(reference).collect::<Result<_, _>>()?;
        let batch = Batch::new(sample_structures(structures, first, self.model.cutoff())?, &self.device);
        let has_volumes = volumes(&batch).iter().any(|volume| !volume.is_nan());
        let [energies, forces, strains] = guarded(|| {
            let response = Response::of(&self.model, &batch)?;
            let strains = if has_volumes { download(response.strain_derivatives())? } else { Vec::new() };
            Ok([download(response.energies.clone())?, download(response.forces())?, strains])
        })?;

        let (unit, mut end) = (self.scale.unit(), 0);
        let labelled = |(structure, reference): (&Structure, f64)| {
            let atoms = end..end + structure.num_atoms();
            end = atoms.end;
            let total = |values: &[f32], width: usize, column: usize| {
                unit * atoms.clone().map(|atom| f64::from(values[atom * width + column])).sum::<f64>()
            };
            let force = |atom: usize| [0, 1, 2].map(|axis| unit * f64::from(forces[3 * atom + axis]));
            let stress =
                |volume: f64| [0, 3, 6].map(|row| [0, 1, 2].map(|axis| total(&strains, 9, row + axis) / volume));
            let mut structure = structure.clone();
            structure.energy = Some(reference + total(&energies, 1, 0));
            structure.forces = Some(atoms.clone().map(force).collect());
            structure.stress = structure.volume().map(stress);
            structure
        };
        Ok(structures.iter().zip(references).map(labelled).collect())
    }
}

impl<M: ForceModel + ModuleDisplay> Potential<M> {
    /// Saves the weights, the layers' settings and the reference energies in one file, which is replaced atomically.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<(), ModelFileError> {
        let holding = Holding::Potential { scale: self.scale.clone(), cutoff: self.model.cutoff() };
        save(&self.model, holding, path.as_ref())
    }
}
