//! All the flags of a run, and the task that they ask for.

use std::process::ExitCode;

use burn::module::ModuleDisplay;
use burn_gnn::{
    data::{Contents, Scores},
    prelude::*,
};
use clap::{ArgGroup, ArgMatches, Command, CommandFactory, FromArgMatches, parser::ValueSource};
use serde::{Deserialize, Serialize};

use crate::{
    Failure, Report, exit_code, graphs, links, nodes,
    run::Run,
    schema_file,
    table_flags::{Meanings, TableFlags, stating},
    tables,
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
    pub tables: tables::TableTaskFlags,
    #[command(flatten)]
    pub nodes: nodes::NodeTaskFlags,
    #[command(flatten)]
    pub links: links::LinkTaskFlags,
    #[command(flatten)]
    pub graphs: graphs::GraphTaskFlags,
    #[command(flatten)]
    pub reading: TableFlags,
}

/// What a model predicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Task {
    /// Labels at points in time, from a folder of tables with keys
    Tables,
    /// A class or a number for each node
    Nodes,
    /// Missing or future links, or items to recommend
    Links,
    /// A class or a number for each graph
    Graphs,
}

impl Options {
    /// The task that the flags, the model file or the data ask for, in that order.
    pub fn task(&self) -> Result<Task, Failure> {
        if let Some(file) = self.run.model_file()?.filter(|file| file.preprocessing().is_ok()) {
            let saved = [
                (Task::Tables, file.settings::<tables::Settings>().is_ok()),
                (Task::Nodes, file.settings::<nodes::Settings>().is_ok()),
                (Task::Links, file.settings::<links::Settings>().is_ok()),
                (Task::Graphs, file.settings::<graphs::Settings>().is_ok()),
            ];
            let found = saved.into_iter().find_map(|(task, is_saved)| is_saved.then_some(task));
            return Ok(found.ok_or("this model was saved by another program, which alone knows its layers")?);
        }
        if self.tables.schema.is_some() || self.tables.labels.is_some() {
            return Ok(Task::Tables);
        }
        if self.nodes.files.are_given() {
            return Ok(Task::Nodes);
        }
        let is_database = || self.run.data.iter().any(|path| schema_file::of_database(path, &self.reading).is_some());
        match self.contents() {
            Ok(Some(Contents::Nodes(_))) => Ok(Task::Nodes),
            Ok(Some(Contents::Graphs(_))) => Ok(Task::Graphs),
            Ok(_) => Ok(Task::Links),
            Err(_) if is_database() => Ok(Task::Tables),
            Err(error) => Err(error),
        }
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

impl Task {
    pub(crate) const ALL: [Self; 4] = [Self::Tables, Self::Nodes, Self::Links, Self::Graphs];

    /// Runs the task on the arguments of the process, with only its own flags in `--help`.
    pub fn run_as_example(self) -> ExitCode {
        let parser =
            hiding(Options::command(), |flag| !self.takes(flag)).about(format!("Trains a model {}.", self.purpose()));
        let matches = parser.get_matches();
        let options = Options::from_arg_matches(&matches).map_err(Failure::from);
        exit_code(options.and_then(|options| self.run(options, &given_flags(&matches))))
    }

    /// Runs the task, and prints its results. `given` are the flags that the user typed.
    pub(crate) fn run(self, mut options: Options, given: &[String]) -> Result<(), Failure> {
        if let Some(flag) = given.iter().find(|flag| !self.takes(flag)) {
            return Err(format!("--{} is not for a model {}", flag.replace('_', "-"), self.purpose()).into());
        }
        if let Some(saved) = options.run.model_file()?.and_then(|file| file.settings::<Saved<(), Meanings>>().ok()) {
            options.reading.meanings = options.reading.meanings.or(saved.meanings);
        }
        let options = &options;
        let report: Report = match self {
            Self::Tables => tables::run(options),
            Self::Nodes => nodes::run(options),
            Self::Links => links::run(options),
            Self::Graphs => graphs::run(options),
        }?;
        report.print(options.run.json);
        Ok(())
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Tables => "that predicts labels from a folder of tables",
            Self::Nodes => "that predicts the labels of nodes",
            Self::Links => "that predicts links",
            Self::Graphs => "that predicts the labels of whole graphs",
        }
    }

    /// The flags that this task takes and some other task does not.
    pub(crate) fn own_flags(self) -> impl Iterator<Item = &'static str> {
        const OF_GRAPH_FILES: &str =
            "download model source target node_types weight relation categories_on_edges ignore_on_edges split_number";
        const OF_LABELS: &str = "label regression positive id split balanced";
        let lists: &[&str] = match self {
            Self::Tables => &[OF_LABELS, "schema labels table classes at fanout hidden"],
            Self::Nodes => &[
                OF_GRAPH_FILES,
                OF_LABELS,
                "fanout blocks directed edges nodes features split_by_time categories heavy_tails dates ignore \
                 node_weight node_time absent_nodes lists",
            ],
            Self::Links => &[OF_GRAPH_FILES, "fanout random_split test pairs top"],
            Self::Graphs => &[OF_GRAPH_FILES, "hidden codes_only folds"],
        };
        lists.iter().flat_map(|list| list.split(' '))
    }

    fn takes(self, flag: &str) -> bool {
        let owns = |task: Self| task.own_flags().any(|own| own == flag);
        owns(self) || !Self::ALL.into_iter().any(owns)
    }
}

pub fn given_flags(matches: &ArgMatches) -> Vec<String> {
    let typed = matches
        .ids()
        .filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
    typed.map(|id| id.to_string()).collect()
}

/// Leaves some flags out of `--help`.
pub fn hiding(parser: Command, is_hidden: impl Fn(&str) -> bool) -> Command {
    parser.mut_args(|argument| {
        let is_hidden = is_hidden(argument.get_id().as_str());
        argument.hide(is_hidden)
    })
}
