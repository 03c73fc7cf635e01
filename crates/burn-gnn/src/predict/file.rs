use std::{
    error::Error,
    fmt::Display,
    path::{Path, PathBuf},
};

use burn::{module::ModuleDisplay, prelude::*, store::ModuleRecord};
use serde::de::DeserializeOwned;

use super::{
    Predictor, container,
    description::{Contents, Description, Holding},
    layers::Layers,
};
use crate::{
    atoms::{ForceField, ForceFieldConfig, ForceModel, Potential},
    batch::GraphModel,
    data::{DataError, Preprocessing, write_file},
    memory::warn,
    nn::{Fill, Recipe, Stack},
};

/// The number of differences that an error lists. Further ones tend to repeat the first few for each layer.
const SHOWN_DIFFERENCES: usize = 4;

/// An error from saving or loading a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelFileError {
    /// The file is missing, damaged or of a newer format.
    #[error("cannot read the model {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// The file could not be written. Any existing file at that path is unchanged.
    #[error("cannot save the model {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// The saved model does not match the model that it was to be loaded into.
    #[error("{} holds another model: {cause}", path.display())]
    #[non_exhaustive]
    Mismatch {
        /// The file.
        path: PathBuf,
        /// The settings or the weights that differ.
        cause: String,
    },
    /// The file holds weights but no preprocessing, because it was written by Burn's `save_file` or by version 0.1.0.
    #[error(
        "{} holds only weights, and no preprocessing; load it with `load_weights`. To save it with its preprocessing, \
         create a task on its training data and save the task's `predictor`",
        path.display()
    )]
    #[non_exhaustive]
    OnlyWeights {
        /// The file.
        path: PathBuf,
    },
}

/// A model file that has been read and verified, but not yet loaded into a model.
///
/// Call [`load`](Self::load) or [`load_stack`](Self::load_stack) to get a [`Predictor`].
#[derive(Debug, Clone)]
pub struct ModelFile {
    path: PathBuf,
    weights: ModuleRecord,
    contents: Option<Contents>,
}

impl ModelFile {
    /// Reads a file that [`Predictor::save`] or [`Potential::save`] wrote, or a file of weights alone from Burn's `save_file`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ModelFileError> {
        let path = path.as_ref();
        let read = || -> Result<_, Box<dyn Error>> {
            let (weights, contents) = container::unpack(path)?;
            Ok(Self {
                path: path.into(),
                weights,
                contents: contents.map(|json| serde_json::from_slice(&json)).transpose()?,
            })
        };
        read().map_err(|cause| ModelFileError::Read { path: path.into(), cause: cause.to_string() })
    }

    /// Returns the preprocessing that was fitted on the training data, or [`ModelFileError::OnlyWeights`] if the file
    /// has none.
    ///
    /// Its [`outline`](Preprocessing::outline) gives the feature dimensions that the model was built with.
    pub fn preprocessing(&self) -> Result<&Preprocessing, ModelFileError> {
        Ok(&self.description()?.preprocessing)
    }

    /// Returns the custom settings that were saved with [`Predictor::with_settings`].
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, ModelFileError> {
        let saved = self.description()?.settings.as_ref();
        let saved = saved.ok_or_else(|| self.mismatch("it was saved without settings"))?;
        T::deserialize(saved).map_err(|cause| self.mismatch(format!("its settings are of another type: {cause}")))
    }

    /// Loads the saved weights into `model`, and returns it as a [`Predictor`] with the saved preprocessing.
    ///
    /// The model must have the same layers and settings as the saved one. Settings that only affect training, such as
    /// dropout, may differ.
    pub fn load<M: GraphModel + ModuleDisplay>(
        &self,
        model: M,
        device: &Device,
    ) -> Result<Predictor<M>, ModelFileError> {
        let description = self.description()?.clone();
        Ok(Predictor::new(&self.fill(model)?, description, device))
    }

    /// Rebuilds and loads a saved [`Stack`] that was created by `init_gcn`, `init_sage`, `init_gin` or `init_gat`.
    ///
    /// For any other model, use [`load`](Self::load).
    pub fn load_stack(&self, device: &Device) -> Result<Predictor<Stack>, ModelFileError> {
        let (model, stack) = (self.description()?, &self.contents()?.stack);
        let recipe = stack
            .as_ref()
            .ok_or_else(|| self.mismatch("it is not a built-in `Stack`; build the model and pass it to `load`"))?;
        Ok(Predictor::new(&recipe.init(self, device)?, model.clone(), device))
    }

    /// Loads the saved weights into `model`, and returns it as a [`Potential`] with the saved reference energies.
    ///
    /// The model must have the same cutoff, layers and settings as the saved one.
    pub fn load_potential<M: ForceModel + ModuleDisplay>(
        &self,
        model: M,
        device: &Device,
    ) -> Result<Potential<M>, ModelFileError> {
        let Holding::Potential { scale, cutoff } = &self.contents()?.holding else {
            return Err(self.mismatch("it is not a force field; load it with `load` or `load_stack`"));
        };
        if (model.cutoff() - cutoff).abs() > 1e-9 * cutoff {
            return Err(self.mismatch(format!("the cutoff is {cutoff} in the file, and {} here", model.cutoff())));
        }
        Ok(Potential::new(&self.fill(model)?, scale.clone(), device))
    }

    /// Rebuilds and loads a saved [`ForceField`]. For a model of your own, use [`load_potential`](Self::load_potential).
    pub fn load_force_field(&self, device: &Device) -> Result<Potential<ForceField>, ModelFileError> {
        let cause = "it is not a built-in `ForceField`; build the model and pass it to `load_potential` or `load`";
        let config = self.contents()?.force_field.as_ref().ok_or_else(|| self.mismatch(cause))?;
        self.load_potential(config.init(device), device)
    }

    /// Loads only the weights into `model`. If the file records the layers' settings, they must match the model's.
    ///
    /// If the file has no preprocessing, this method prints a warning.
    pub fn load_weights<M: Module + ModuleDisplay>(&self, model: M) -> Result<M, ModelFileError> {
        let loaded = self.fill(model)?;
        if self.contents.is_none() {
            warn(format_args!(
                "{} holds only weights, and carries no preprocessing: the weights are valid only with the settings, \
                 the rows and the columns that they were trained with",
                self.path.display()
            ));
        }
        Ok(loaded)
    }

    fn contents(&self) -> Result<&Contents, ModelFileError> {
        let path = self.path.clone();
        self.contents.as_ref().ok_or(ModelFileError::OnlyWeights { path })
    }

    fn description(&self) -> Result<&Description, ModelFileError> {
        match &self.contents()?.holding {
            Holding::Model(description) => Ok(description),
            Holding::Potential { .. } => {
                Err(self.mismatch("it is a force field; load it with `load_force_field` or `load_potential`"))
            }
        }
    }

    fn mismatch(&self, cause: impl Display) -> ModelFileError {
        ModelFileError::Mismatch { path: self.path.clone(), cause: cause.to_string() }
    }
}

impl Fill for ModelFile {
    type Error = ModelFileError;

    fn fill<M: Module + ModuleDisplay>(&self, module: M) -> Result<M, ModelFileError> {
        if let Some(contents) = &self.contents {
            let mut differences = contents.layers.differences(&Layers::of(&module));
            differences.truncate(SHOWN_DIFFERENCES);
            if !differences.is_empty() {
                return Err(self.mismatch(differences.join("; ")));
            }
        }
        (module.try_load_record(self.weights.clone())).map_err(|cause| self.mismatch(cause))
    }
}

impl<M: GraphModel + ModuleDisplay> Predictor<M> {
    /// Saves the weights, the preprocessing and the layers' settings in one file. The file is replaced atomically.
    ///
    /// Before you share the file, note that it contains the names of the training data's categories and classes. If the
    /// model has an embedding for each node, it also contains the node ids.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelFileError> {
        save(self.model(), Holding::Model(self.description().clone()), path.as_ref())
    }
}

pub(crate) fn save<M: Module + ModuleDisplay>(model: &M, holding: Holding, path: &Path) -> Result<(), ModelFileError> {
    let contents = Contents {
        holding,
        layers: Layers::of(model),
        stack: Recipe::of(model),
        force_field: ForceFieldConfig::of(model),
    };
    let save = || -> Result<(), Box<dyn Error>> {
        let bytes = container::pack(model.clone().into_record(), serde_json::to_vec(&contents)?)?;
        write_file(path, |file| file.write_all(&bytes)).map_err(|error| match error {
            DataError::Write { cause, .. } => cause.into(),
            other => other.into(),
        })
    };
    save().map_err(|cause| ModelFileError::Write { path: path.into(), cause: cause.to_string() })
}
