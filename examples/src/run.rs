//! The flags of every example that trains.

use std::{
    error::Error,
    path::{Path, PathBuf},
    process::ExitCode,
};

use burn::{module::ModuleDisplay, prelude::*};
use burn_gnn::{
    data::{self, Contents, Scores},
    prelude::*,
};
use serde::Serialize;

use crate::{DeviceName, TableFlags, read_for_training};

/// Whatever ends an example.
pub type Failure = Box<dyn Error>;

/// The flags of every example that trains.
#[derive(Debug, clap::Args)]
pub struct Run {
    /// A data set's folder or file, in any format that `inspect` tells. Without it, one is generated
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// A public data set to fetch into the cache, such as cora. Needs the feature `download`
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    download: Option<String>,
    /// The seed of the weights, of dropout and of sampling
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The number of passes over the training split. With --load it is 0 unless given
    #[arg(long)]
    epochs: Option<usize>,
    /// The most seeds in a batch
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    /// Where to train
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// Save the best model, with its preprocessing and its settings, in this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Use a saved model. The data then needs no labels, and the flags that made the model need no repeating
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    /// Write the predictions to this CSV file, with exact ids to a .jsonl, .json or .parquet file, or to a .npy file
    #[arg(long, value_name = "FILE")]
    pub predictions: Option<PathBuf>,
    /// Save each epoch in this folder, and resume from it
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    /// How the files are read.
    #[command(flatten)]
    pub tables: TableFlags,
}

impl Run {
    /// Opens and seeds the device. Outputs are checked first, so that no run ends with nowhere to
    /// write, or writes over what it read.
    pub fn start<'a>(&'a self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Device, Failure> {
        let inputs: Vec<_> = inputs.into_iter().chain(&self.data).filter_map(|path| path.canonicalize().ok()).collect();
        for path in self.save.iter().chain(&self.predictions) {
            expect_folder_of(path)?;
            let cause = match path.canonicalize() {
                Ok(found) if found.is_dir() => "it is a folder",
                Ok(found) if inputs.contains(&found) => "it is one of the inputs",
                Ok(found) if inputs.iter().any(|input| found.starts_with(input)) => {
                    "it would replace a file in the data set's folder"
                }
                _ if Some(path) == self.predictions.as_ref() && self.is_file_of_model(path) => "it is the model's file",
                _ => continue,
            };
            return Err(format!("cannot write {}: {cause}", path.display()).into());
        }
        let device = self.device.open()?.autodiff();
        device.seed(self.seed);
        Ok(device)
    }

    fn is_file_of_model(&self, path: &Path) -> bool {
        // Burn loads `model.bpk` when it is asked for `model`.
        let loaded = self.load.iter().flat_map(|load| [load.clone(), load.with_extension("bpk")]);
        let in_checkpoints = |folder: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_of_run = name.starts_with("state.") || name.ends_with(".bpk");
            is_of_run && resolved(path).parent() == Some(&resolved(folder))
        };
        loaded.chain(self.save.clone()).any(|model| resolved(&model) == resolved(path))
            || self.checkpoints.iter().any(in_checkpoints)
    }

    /// What `--data` or `--download` names, if either is given.
    pub fn contents(&self) -> Result<Option<Contents>, Failure> {
        let fetched = self.download.as_deref().map(fetch).transpose()?;
        let path = fetched.as_ref().or(self.data.as_ref());
        path.map(|path| read_for_training(&self.tables.reader(path))).transpose()
    }

    /// The number of epochs.
    pub fn epochs(&self, default: usize) -> usize {
        self.epochs.unwrap_or(if self.load.is_some() { 0 } else { default })
    }

    /// The batch size, if one was given.
    pub fn batch_size(&self) -> Option<usize> {
        self.batch_size.map(|size| size as usize)
    }

    /// Applies the flags that every task takes.
    pub fn configure<G>(&self, task: burn_gnn::train::Task<G>, default_epochs: usize) -> burn_gnn::train::Task<G> {
        let task = task.with_epochs(self.epochs(default_epochs)).with_seed(self.seed);
        let task = self.batch_size().into_iter().fold(task, |task, size| task.with_batch_size(size));
        self.checkpoints.iter().fold(task, |task, folder| task.with_checkpoints(folder))
    }

    /// Whether any flag asks for one model to be kept or read.
    pub fn names_one_model(&self) -> bool {
        [&self.save, &self.load, &self.predictions, &self.checkpoints]
            .iter()
            .any(|path| path.is_some())
    }

    /// What `--load` names.
    pub fn model_file(&self) -> Result<Option<ModelFile>, Failure> {
        Ok(self.load.as_ref().map(ModelFile::read).transpose()?)
    }

    /// Whether there are any epochs to train.
    pub fn trains(&self) -> bool {
        self.epochs(1) > 0
    }

    /// A loaded model's data set, if there is one. Without it there is nothing to evaluate, which is an error
    /// only if nothing else was asked for.
    pub fn for_loaded_model<D>(&self, dataset: Result<(D, Vec<String>), Failure>) -> Result<Option<D>, Failure> {
        let predicts = self.predictions.is_some();
        match dataset {
            Ok((dataset, warnings)) => {
                // The predictor gives the others itself.
                let own = warnings.iter().filter(|text| !predicts || text.starts_with("the labels"));
                own.for_each(|text| eprintln!("warning: {text}"));
                Ok(Some(dataset))
            }
            Err(cause) if self.trains() || !(predicts || self.save.is_some()) => Err(cause),
            Err(cause) => {
                eprintln!("nothing is evaluated: {cause}");
                Ok(None)
            }
        }
    }

    /// Saves the model and writes its predictions, as far as those were asked for.
    pub fn deliver<M: GraphModel + ModuleDisplay>(
        &self,
        predictor: impl FnOnce() -> Result<Predictor<M>, Failure>,
        settings: &impl Serialize,
        predict: impl FnOnce(&Predictor<M>) -> Result<Scores, Failure>,
    ) -> Result<(), Failure> {
        if self.save.is_none() && self.predictions.is_none() {
            return Ok(());
        }
        let predictor = predictor()?.with_settings(settings)?;
        if let Some(path) = &self.save {
            predictor.save(path)?;
        }
        if let Some(path) = &self.predictions {
            predict(&predictor)?.write(path)?;
        }
        Ok(())
    }
}

/// The one name of a file, which need not exist yet, whatever links and `..` lead to it.
fn resolved(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let in_folder = |name: &Path| Some(folder.canonicalize().ok()?.join(name));
    let linked = || {
        let target = folder.join(path.read_link().ok()?);
        Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
    };
    let found = path.canonicalize().ok().or_else(linked);
    found.or_else(|| in_folder(path.file_name()?.as_ref())).unwrap_or_else(|| path.into())
}

/// Fails if a file could not be written for want of its folder.
pub(crate) fn expect_folder_of(path: &Path) -> Result<(), Failure> {
    match path.parent().filter(|folder| *folder != Path::new("")) {
        Some(folder) if !folder.is_dir() => {
            Err(format!("cannot write {}: its folder does not exist", path.display()).into())
        }
        _ => Ok(()),
    }
}

#[cfg(feature = "download")]
fn fetch(name: &str) -> Result<PathBuf, Failure> {
    Ok(data::Download::named(name)?.fetch()?)
}

#[cfg(not(feature = "download"))]
fn fetch(_: &str) -> Result<PathBuf, Failure> {
    Err("this build cannot download; add `--features download`".into())
}

/// Prints the error, if there is one.
pub fn exit_code(result: Result<(), Failure>) -> ExitCode {
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// One hop of `--fanout`: a number, or `all` or `-1` for every edge.
pub fn parse_fanout(text: &str) -> Result<usize, String> {
    match text.trim() {
        "all" | "-1" => Ok(data::Neighbors::ALL),
        number => number.parse().map_err(|_| "expected a number or `all`".into()),
    }
}
