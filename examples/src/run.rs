//! The flags that the node classification, graph classification and link prediction examples share.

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

use crate::{DeviceName, LimitFlag, TableFlags, read_for_training};

/// Any error that ends an example.
pub type Failure = Box<dyn Error>;

/// The flags that the node classification, graph classification and link prediction examples share.
#[derive(Debug, clap::Args)]
pub struct Run {
    /// The data set's file or folder, in any format that the `inspect` example detects. By default a synthetic data set
    /// is generated
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Download a public data set, such as cora, into the cache and use it. Needs the Cargo feature `download`
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    download: Option<String>,
    /// The random seed for weight initialisation, dropout and sampling
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The number of training epochs. With --load the default is 0, so the loaded model is not trained further
    #[arg(long)]
    epochs: Option<usize>,
    /// The maximum number of seed nodes, links or graphs in a mini-batch
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    #[command(flatten)]
    limit: LimitFlag,
    /// The device to train on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// Save the best model to this file, together with its preprocessing and its settings
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Load a model that --save wrote. The data then needs no labels, and you need not repeat the flags that the model
    /// was trained with
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    /// Write the predictions to this file. The format is CSV, unless the extension is .jsonl, .json or .parquet, which
    /// keep ids exactly, or .npy
    #[arg(long, value_name = "FILE")]
    pub predictions: Option<PathBuf>,
    /// Save a checkpoint in this folder after each epoch, and resume from it if there is one
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
    /// How the files are read.
    #[command(flatten)]
    pub tables: TableFlags,
}

impl Run {
    /// Opens and seeds the device. The output paths are checked first, so that a run neither ends with nowhere to write
    /// nor overwrites its inputs.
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

    /// Reads the data set of `--data` or `--download`, if either is given.
    pub fn contents(&self) -> Result<Option<Contents>, Failure> {
        let fetched = self.download.as_deref().map(fetch).transpose()?;
        let path = fetched.as_ref().or(self.data.as_ref());
        path.map(|path| read_for_training(&self.tables.reader(path))).transpose()
    }

    /// The number of epochs: the value of `--epochs`, or else 0 with `--load` and `default` without it.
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
        let task = self
            .limit
            .memory_limit
            .into_iter()
            .fold(task, |task, bytes| task.with_memory_limit(bytes));
        self.checkpoints.iter().fold(task, |task, folder| task.with_checkpoints(folder))
    }

    /// Whether a flag is given that needs a single model: `--save`, `--load`, `--predictions` or `--checkpoints`.
    pub fn names_one_model(&self) -> bool {
        [&self.save, &self.load, &self.predictions, &self.checkpoints]
            .iter()
            .any(|path| path.is_some())
    }

    /// Reads the model file of `--load`, if it is given.
    pub fn model_file(&self) -> Result<Option<ModelFile>, Failure> {
        Ok(self.load.as_ref().map(ModelFile::read).transpose()?)
    }

    /// Whether there are any epochs to train.
    pub fn trains(&self) -> bool {
        self.epochs(1) > 0
    }

    /// Takes the result of building a data set for a loaded model, and prints its warnings.
    ///
    /// If the data set could not be built, nothing can be evaluated. This returns `None` if the run only predicts or
    /// saves, and the error otherwise.
    pub fn for_loaded_model<D>(&self, dataset: Result<(D, Vec<String>), Failure>) -> Result<Option<D>, Failure> {
        let predicts = self.predictions.is_some();
        match dataset {
            Ok((dataset, warnings)) => {
                // When predicting, the predictor itself prints all warnings except those about the labels.
                let own = warnings.iter().filter(|text| !predicts || text.starts_with("the labels"));
                own.for_each(|text| eprintln!("warning: {text}"));
                Ok(Some(dataset))
            }
            Err(cause) if self.trains() || !(predicts || self.save.is_some()) => Err(cause),
            Err(cause) => {
                eprintln!("skipping evaluation: {cause}");
                Ok(None)
            }
        }
    }

    /// Saves the model if `--save` is given, and writes its predictions if `--predictions` is given.
    pub fn deliver<M: GraphModel + ModuleDisplay>(
        &self,
        predictor: impl FnOnce() -> Result<Predictor<M>, Failure>,
        settings: &impl Serialize,
        predict: impl FnOnce(&Predictor<M>) -> Result<Scores, Failure>,
    ) -> Result<(), Failure> {
        if self.save.is_none() && self.predictions.is_none() {
            return Ok(());
        }
        let predictor = self
            .limit
            .memory_limit
            .into_iter()
            .fold(predictor()?.with_settings(settings)?, Predictor::with_memory_limit);
        if let Some(path) = &self.save {
            predictor.save(path)?;
        }
        if let Some(path) = &self.predictions {
            predict(&predictor)?.write(path)?;
        }
        Ok(())
    }
}

/// Returns an error if an output has no folder to be in, or would replace an input or another output.
pub fn expect_separate_files(inputs: &[&PathBuf], outputs: &[&PathBuf]) -> Result<(), Failure> {
    for (position, path) in outputs.iter().enumerate() {
        expect_folder_of(path)?;
        if path.is_dir() || inputs.iter().chain(&outputs[..position]).any(|other| resolved(other) == resolved(path)) {
            return Err(format!("cannot write {}: it is a folder, an input or another output", path.display()).into());
        }
    }
    Ok(())
}

/// The canonical path of a file that need not exist yet, with symbolic links and `..` resolved.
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

/// Returns an error if the folder of an output file does not exist.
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

/// Converts a result to the process's exit code, and prints the error if there is one.
pub fn exit_code(result: Result<(), Failure>) -> ExitCode {
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Parses the value of `--fanout` for one hop: a number of neighbours, or `all` or `-1` for all of them.
pub fn parse_fanout(text: &str) -> Result<usize, String> {
    match text.trim() {
        "all" | "-1" => Ok(data::Neighbors::ALL),
        number => number.parse().map_err(|_| "expected a number or `all`".into()),
    }
}
