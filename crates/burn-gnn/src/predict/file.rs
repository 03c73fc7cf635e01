use std::{
    error::Error,
    fmt::Display,
    path::{Path, PathBuf},
};

use burn::{module::ModuleDisplay, prelude::*, store::ModuleRecord};
use serde::de::DeserializeOwned;

use super::{Predictor, container, description::Contents, layers::Layers};
use crate::{
    batch::GraphModel,
    data::{DataError, Preprocessing, write_file},
    memory::warn,
    nn::{Fill, Recipe, Stack},
};

/// More differences than these only repeat the first few, layer after layer.
const SHOWN_DIFFERENCES: usize = 4;

/// Why a model could not be saved or loaded.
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
    /// The file could not be written. Any earlier file of its name is as it was.
    #[error("cannot save the model {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// The file is of another model than the one that was given.
    #[error("{} holds another model: {cause}", path.display())]
    #[non_exhaustive]
    Mismatch {
        /// The file.
        path: PathBuf,
        /// The settings or the weights that differ.
        cause: String,
    },
    /// The file is from Burn's `save_file`, or from version 0.1.0.
    #[error("{} holds only weights, and no preprocessing; load it with `load_weights`, and give the model and its training data to a task, whose `predictor` saves it whole", path.display())]
    #[non_exhaustive]
    OnlyWeights {
        /// The file.
        path: PathBuf,
    },
}

/// A saved model, read and checked, that has yet to be given its layers.
#[derive(Debug, Clone)]
pub struct ModelFile {
    path: PathBuf,
    weights: ModuleRecord,
    contents: Option<Contents>,
}

impl ModelFile {
    /// Reads what [`Predictor::save`] wrote, or weights alone from Burn's `save_file`.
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

    /// What was fitted on the training data, or [`ModelFileError::OnlyWeights`]. Its
    /// [`outline`](Preprocessing::outline) has the widths that the model was made with.
    pub fn preprocessing(&self) -> Result<&Preprocessing, ModelFileError> {
        Ok(&self.contents()?.model.preprocessing)
    }

    /// What was given to [`Predictor::with_settings`].
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, ModelFileError> {
        let saved = self.contents()?.model.settings.as_ref();
        let saved = saved.ok_or_else(|| self.mismatch("it was saved without settings"))?;
        T::deserialize(saved).map_err(|cause| self.mismatch(format!("its settings are of another type: {cause}")))
    }

    /// Gives a model its weights and its preprocessing. It must have the layers and the settings of the one that
    /// was saved, but for those of training alone, such as dropout.
    pub fn load<M: GraphModel + ModuleDisplay>(
        &self,
        model: M,
        device: &Device,
    ) -> Result<Predictor<M>, ModelFileError> {
        let description = self.contents()?.model.clone();
        Ok(Predictor::new(&self.fill(model)?, description, device))
    }

    /// Rebuilds a model that is a [`Stack`] from `init_gcn`, `init_sage`, `init_gin` or `init_gat`.
    pub fn load_stack(&self, device: &Device) -> Result<Predictor<Stack>, ModelFileError> {
        let Contents { model, stack, .. } = self.contents()?;
        let recipe = stack
            .as_ref()
            .ok_or_else(|| self.mismatch("it is no ready-made `Stack`, so make its layers and give them to `load`"))?;
        Ok(Predictor::new(&recipe.init(self, device)?, model.clone(), device))
    }

    /// Gives a model the weights alone, and checks the layers' settings if the file has them.
    /// A file without preprocessing is loaded with a warning that says so.
    pub fn load_weights<M: Module + ModuleDisplay>(&self, model: M) -> Result<M, ModelFileError> {
        let loaded = self.fill(model)?;
        if self.contents.is_none() {
            warn(format_args!(
                "{} holds only weights, and carries no preprocessing: they are right only with the settings, the rows and the columns that they were trained with",
                self.path.display()
            ));
        }
        Ok(loaded)
    }

    fn contents(&self) -> Result<&Contents, ModelFileError> {
        let path = self.path.clone();
        self.contents.as_ref().ok_or(ModelFileError::OnlyWeights { path })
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
    /// Writes the weights, the preprocessing and the layers' settings into one file, whole or not at all.
    ///
    /// The file has the names of the training data's categories and classes. If the model has an embedding
    /// for each node, it has their ids too.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelFileError> {
        let contents = Contents {
            model: self.description().clone(),
            layers: Layers::of(self.model()),
            stack: Recipe::of(self.model()),
        };
        let save = || -> Result<(), Box<dyn Error>> {
            let bytes = container::pack(self.model().clone().into_record(), serde_json::to_vec(&contents)?)?;
            write_file(&path, |file| file.write_all(&bytes)).map_err(|error| match error {
                DataError::Write { cause, .. } => cause.into(),
                other => other.into(),
            })
        };
        save().map_err(|cause| ModelFileError::Write { path: path.as_ref().into(), cause: cause.to_string() })
    }
}
