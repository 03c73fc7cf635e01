//! All the flags of a run.

use burn::module::ModuleDisplay;
use burn_gnn::{
    data::{Contents, Scores},
    prelude::*,
};
use clap::ArgGroup;
use serde::{Deserialize, Serialize};

use crate::{
    Failure,
    run::Run,
    table_flags::{Meanings, TableFlags, stating},
    task_flags::{GraphTaskFlags, LinkTaskFlags, NodeTaskFlags, TableTaskFlags},
};

/// The flags of all tasks. A task refuses those that it would not use.
#[derive(clap::Parser)]
#[command(about = None, long_about = None)]
#[command(group = ArgGroup::new("label_source").args(["label", "labels"]).multiple(true))]
#[command(group = ArgGroup::new("node_rows").args(["nodes", "labels"]).multiple(true))]
pub struct Options {
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub tables: TableTaskFlags,
    #[command(flatten)]
    pub nodes: NodeTaskFlags,
    #[command(flatten)]
    pub links: LinkTaskFlags,
    #[command(flatten)]
    pub graphs: GraphTaskFlags,
    #[command(flatten)]
    pub reading: TableFlags,
}

impl Options {
    /// Adds the flags that the data of the model of `--load` was read with.
    pub fn with_saved_meanings(mut self) -> Result<Self, Failure> {
        if let Some(saved) = self.run.model_file()?.and_then(|file| file.settings::<Saved<(), Meanings>>().ok()) {
            self.reading.meanings = self.reading.meanings.or(saved.meanings);
        }
        Ok(self)
    }

    /// The data set of `--data` or `--download`, if either is given. It is read only once.
    pub fn contents(&self) -> Result<Option<Contents>, Failure> {
        self.run.contents(&self.reading)
    }

    /// Saves the model if `--save` is given, and writes its predictions if `--predictions` is given.
    pub fn deliver<M: GraphModel + ModuleDisplay>(
        &self,
        predictor: impl FnOnce() -> Result<Predictor<M>, Failure>,
        settings: &impl Serialize,
        predict: impl FnOnce(&Predictor<M>) -> Result<Scores, Failure>,
    ) -> Result<(), Failure> {
        let Run { save, predictions, limit, .. } = &self.run;
        if save.is_none() && predictions.is_none() {
            return Ok(());
        }
        let predictor = predictor()?.with_settings(&Saved { settings, meanings: &self.reading.meanings })?;
        let predictor = stating(predictor, limit.memory_limit, Predictor::with_memory_limit);
        if let Some(path) = save {
            predictor.save(path)?;
            eprintln!("wrote the model to {}", path.display());
        }
        if let Some(path) = predictions {
            let scores = predict(&predictor)?;
            scores.write(path)?;
            eprintln!("wrote {} predictions to {}", scores.len(), path.display());
        }
        Ok(())
    }
}

/// A model file's settings: those of its task, and beside them the flags that its data was read with.
#[derive(Serialize, Deserialize)]
struct Saved<S, M> {
    #[serde(flatten)]
    settings: S,
    meanings: M,
}
