//! The flags that all tasks share, and the steps that they control.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use burn::{
    optim::lr_scheduler::{cosine::CosineAnnealingLrSchedulerConfig, module_lr_scheduler::ModuleLrScheduler},
    prelude::*,
};
use burn_gnn::{
    data::{self, Contents},
    prelude::*,
    train,
};

use crate::{
    DeviceName, Failure, LimitFlag,
    curve::Curve,
    layer::Layer,
    outputs::{expect_folder_of, resolved},
    reading::read_for_training,
    table_flags::{TableFlags, stating},
};

#[derive(Debug, clap::Args)]
pub struct Run {
    /// The data set's file or folder, in any format that `inspect` detects. By default a synthetic data set is
    /// generated
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Download a public data set, such as cora, into the cache and use it. Needs the Cargo feature `download`
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    download: Option<String>,
    /// The message passing layer. By default it follows from the data. For nodes: gcn, sgc, sage, gin, graph-conv, gat,
    /// gatv2, transformer or rgcn. For links: gcn, sage, gat, rgcn, lightgcn or temporal. For graphs: gin, gine, gcn,
    /// sage or gat
    #[arg(long, value_enum, hide_possible_values = true)]
    pub model: Option<Layer>,
    /// The number of hidden features in each layer. The default is 64 for tables, and 32 for graphs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub hidden: Option<u16>,
    /// Train with neighbour sampling. Give the number of neighbours per node at each hop, from the seeds outwards, as
    /// in 10,5 or 10,all. A model for tables has one layer for each hop
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = parse_fanout, allow_hyphen_values = true)]
    pub fanout: Vec<usize>,
    /// The initial learning rate. The default depends on the model
    #[arg(long, value_name = "RATE")]
    pub learning_rate: Option<f64>,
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
    pub limit: LimitFlag,
    /// The device to train on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    /// Save the best model to this file, together with its preprocessing and its settings. The default of `burn-gnn
    /// train` is model.bpk
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Draw the learning curve in this SVG file. The default of `burn-gnn train` is the model's name with .curve.svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Load a model that --save wrote. The data then needs no labels, and you need not repeat the flags that the model
    /// was trained with
    #[arg(long, value_name = "FILE")]
    pub load: Option<PathBuf>,
    /// Write the predictions to this file. The format is CSV, unless the extension is .jsonl, .json or .parquet, which
    /// keep ids exactly, or .npy. The default of `burn-gnn predict` is predictions.csv
    #[arg(long, value_name = "FILE")]
    pub predictions: Option<PathBuf>,
    /// Save a checkpoint in this folder after each epoch, and resume from it if there is one
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
    #[arg(skip)]
    contents: OnceCell<Contents>,
    #[arg(skip)]
    model_file: OnceCell<ModelFile>,
}

impl Run {
    /// Opens and seeds the device. The output paths are checked first, so that a run neither ends with nowhere to write
    /// nor overwrites its inputs.
    pub fn start<'a>(&'a self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Device, Failure> {
        let inputs: Vec<_> = inputs.into_iter().chain(&self.data).filter_map(|path| path.canonicalize().ok()).collect();
        for path in self.save.iter().chain(&self.predictions).chain(&self.plot) {
            expect_folder_of(path)?;
            let cause = match path.canonicalize() {
                Ok(found) if found.is_dir() => "it is a folder",
                Ok(found) if inputs.contains(&found) => "it is one of the inputs",
                Ok(found) if inputs.iter().any(|input| found.starts_with(input)) => {
                    "it would replace a file in the data set's folder"
                }
                _ => continue,
            };
            return Err(format!("cannot write {}: {cause}", path.display()).into());
        }
        for path in self.predictions.iter().chain(&self.plot) {
            let cause = match self.predictions.as_ref().zip(self.plot.as_ref()) {
                _ if self.is_file_of_model(path) => "it is the model's file",
                Some((first, second)) if resolved(first) == resolved(second) => {
                    "it is both the predictions and the plot"
                }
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

    /// Reads the data set of `--data` or `--download`, if either is given. Later calls return the same.
    pub fn contents(&self, flags: &TableFlags) -> Result<Option<Contents>, Failure> {
        if self.contents.get().is_none()
            && let Some(path) = self.download.as_deref().map(fetch).transpose()?.as_ref().or(self.data.as_ref())
        {
            let contents = read_for_training(&flags.reader(path))?;
            self.contents.get_or_init(|| contents);
        }
        Ok(self.contents.get().cloned())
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
    pub fn configure<G>(&self, task: train::Task<G>, default_epochs: usize) -> train::Task<G> {
        let task = self.configure_evaluation(task).with_epochs(self.epochs(default_epochs));
        let task = stating(task, self.batch_size(), train::Task::with_batch_size);
        stating(task, self.checkpoints.as_ref(), train::Task::with_checkpoints)
    }

    /// Applies the flags that also hold for a task that only evaluates a baseline.
    pub fn configure_evaluation<G>(&self, task: train::Task<G>) -> train::Task<G> {
        stating(task.with_seed(self.seed), self.limit.memory_limit, train::Task::with_memory_limit)
    }

    /// A learning rate that decays with cosine annealing over all steps, from `--learning-rate` or else `default`.
    pub fn decaying_rate(&self, default: f64, steps: usize) -> Result<ModuleLrScheduler, Failure> {
        Ok(CosineAnnealingLrSchedulerConfig::new(self.learning_rate.unwrap_or(default), steps.max(1)).init()?)
    }

    /// Returns the model of a finished run, and draws its learning curve if `--plot` is given. The curve shows the last
    /// of `metrics` that validation computed.
    pub fn finish<M>(&self, run: train::Run<M>, metrics: &[Metric]) -> M {
        if let Some(path) = &self.plot {
            // The model is not saved yet, and must not be lost for want of a plot.
            match Curve::of(&run, metrics).write(path) {
                Ok(()) => eprintln!("wrote the learning curve to {}", path.display()),
                Err(cause) => eprintln!("warning: {cause}"),
            }
        }
        run.model
    }

    /// Whether a flag is given that needs a single model, such as `--save`.
    pub fn names_one_model(&self) -> bool {
        [&self.save, &self.load, &self.predictions, &self.checkpoints, &self.plot]
            .iter()
            .any(|path| path.is_some())
    }

    /// Reads the model file of `--load`, if it is given. Later calls return the same.
    pub fn model_file(&self) -> Result<Option<ModelFile>, Failure> {
        if self.model_file.get().is_none()
            && let Some(path) = &self.load
        {
            let file = ModelFile::read(path)?;
            self.model_file.get_or_init(|| file);
        }
        Ok(self.model_file.get().cloned())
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
}

#[cfg(feature = "download")]
fn fetch(name: &str) -> Result<PathBuf, Failure> {
    Ok(data::Download::named(name)?.fetch()?)
}

#[cfg(not(feature = "download"))]
fn fetch(_: &str) -> Result<PathBuf, Failure> {
    Err("this build cannot download; add `--features download`".into())
}

/// Parses the value of `--fanout` for one hop: a number of neighbours, or `all` or `-1` for all of them.
pub fn parse_fanout(text: &str) -> Result<usize, String> {
    match text.trim() {
        "all" | "-1" => Ok(data::Neighbors::ALL),
        number => number.parse().map_err(|_| "expected a number or `all`".into()),
    }
}
