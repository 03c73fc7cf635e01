use std::{fmt, sync::Arc};

use burn_gnn_graph::Id;

use super::split::Splits;
use crate::{
    DataError, EnergyScale, Labels, Split, Structure,
    error::{ensure, quoted, setting},
};

/// A data set for training a force field: structures with energies, forces or stresses. It is cheap to clone.
///
/// A structure may lack any of the three. Setting the training split fits the [`EnergyScale`].
#[derive(Clone)]
pub struct StructureDataset {
    structures: Arc<[Structure]>,
    splits: Splits,
    scale: Option<EnergyScale>,
    /// Whether the scale was given, and so is not fitted.
    is_scale_given: bool,
}

impl StructureDataset {
    /// Creates a data set without splits.
    pub fn new(structures: impl Into<Arc<[Structure]>>) -> Result<Self, DataError> {
        let structures = structures.into();
        Structure::check_all(&structures)?;
        Ok(Self { structures, splits: Splits::default(), scale: None, is_scale_given: false })
    }

    /// Sets the structures of one split. Returns an error if one is listed twice or is already in another split.
    pub fn with_split(mut self, split: Split, structures: impl IntoIterator<Item: Id>) -> Result<Self, DataError> {
        self.splits.set(split, structures, self.structures.len(), "structure")?;
        self.fitted()
    }

    /// Replaces the splits with a random split. `valid` and `test` are the fractions for validation and testing.
    pub fn with_random_split(self, valid: f64, test: f64, seed: u64) -> Result<Self, DataError> {
        let count = self.structures.len();
        let unstratified = Labels::values(1, vec![0.0; count])?;
        let splits = Splits::random(&unstratified, (0..count as u32).collect(), valid, test, seed)?;
        Self { splits, ..self }.fitted()
    }

    /// Uses this scale instead of fitting one. To evaluate or fine-tune a saved model, pass its scale.
    #[must_use]
    pub fn with_energy_scale(self, scale: EnergyScale) -> Self {
        Self { scale: Some(scale), is_scale_given: true, ..self }
    }

    fn fitted(mut self) -> Result<Self, DataError> {
        let training = self.splits.get(Split::Train).iter().map(|&number| &self.structures[number as usize]);
        let training = Vec::from_iter(training);
        if !training.is_empty() {
            check_labels(&training)?;
        }
        if !self.is_scale_given {
            self.scale = (!training.is_empty()).then(|| EnergyScale::fit(&training));
        }
        Ok(self)
    }

    /// All structures, in the order in which they were given.
    pub fn structures(&self) -> &[Structure] {
        &self.structures
    }

    /// The indices of the structures in one split.
    pub fn split(&self, split: Split) -> &[u32] {
        self.splits.get(split)
    }

    /// The scale that was given or fitted. Returns an error if there is neither a scale nor a training split.
    pub fn energy_scale(&self) -> Result<&EnergyScale, DataError> {
        let cause = "the data set has no training split to fit reference energies on; to evaluate a saved model, pass \
            its scale to `with_energy_scale`";
        self.scale.as_ref().ok_or_else(|| DataError::Invalid(cause.into()))
    }
}

/// Returns an error if there are no labels, or if some seem to be in the file under a name that was not read. Training
/// would otherwise go on without them.
fn check_labels(training: &[&Structure]) -> Result<(), DataError> {
    let has_energies = training.iter().any(|structure| structure.energy.is_some());
    let has_forces = training.iter().any(|structure| structure.forces.is_some());
    let has_stresses = training.iter().any(|structure| structure.stress.is_some());
    for (is_read, label, words) in [
        (has_energies, "energy", &["energy"][..]),
        (has_forces, "forces", &["force"]),
        (has_stresses, "stress", &["stress", "virial"]),
    ] {
        let is_defined = |structure: &&&Structure| label != "stress" || structure.volume().is_some();
        let mut names = training.iter().filter(is_defined).flat_map(|structure| {
            let keys = structure.info.iter().filter(|(_, value)| !value.is_empty()).map(|(key, _)| key);
            keys.chain(structure.columns.iter().map(|column| &column.name))
        });
        if !is_read && let Some(name) = names.find(|name| words.iter().any(|word| name.to_lowercase().contains(word))) {
            return Err(DataError::Invalid(format!(
                "no training structure has `{label}`, but one has {}. If that is the label, name it with {}; to train \
                 without the label, pass an empty name",
                quoted(name),
                setting(&format!("XyzReader::with_{label}_key"), &format!("--{label}-key"))
            )));
        }
    }
    ensure!(
        has_energies || has_forces || has_stresses,
        DataError::Invalid,
        "no training structure has an energy, forces or a stress"
    );
    Ok(())
}

impl fmt::Debug for StructureDataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StructureDataset")
            .field("structures", &self.structures.len())
            .field("splits", &self.splits)
            .field("scale", &self.scale)
            .finish()
    }
}
