//! Chooses the task that a run's flags ask for, and runs it.

use std::process::ExitCode;

use burn_gnn::data::Contents;
use clap::{ArgMatches, Command, CommandFactory, FromArgMatches, parser::ValueSource};

use crate::{Failure, Report, exit_code, graphs, links, nodes, options::Options, schema_file, tables};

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

impl Task {
    pub(crate) const ALL: [Self; 4] = [Self::Tables, Self::Nodes, Self::Links, Self::Graphs];

    /// The task that the flags, the model file or the data ask for, in that order.
    pub(crate) fn of(options: &Options) -> Result<Self, Failure> {
        if let Some(file) = options.run.model_file()?.filter(|file| file.preprocessing().is_ok()) {
            let saved = [
                (Self::Tables, file.settings::<tables::Settings>().is_ok()),
                (Self::Nodes, file.settings::<nodes::Settings>().is_ok()),
                (Self::Links, file.settings::<links::Settings>().is_ok()),
                (Self::Graphs, file.settings::<graphs::Settings>().is_ok()),
            ];
            let found = saved.into_iter().find_map(|(task, is_saved)| is_saved.then_some(task));
            return Ok(found.ok_or("this model was saved by another program, which alone knows its layers")?);
        }
        if options.tables.schema.is_some() || options.tables.labels.is_some() {
            return Ok(Self::Tables);
        }
        if options.nodes.files.are_given() {
            return Ok(Self::Nodes);
        }
        let is_database = || {
            options
                .run
                .data
                .iter()
                .any(|path| schema_file::of_database(path, &options.reading).is_some())
        };
        match options.contents() {
            Ok(Some(Contents::Nodes(_))) => Ok(Self::Nodes),
            Ok(Some(Contents::Graphs(_))) => Ok(Self::Graphs),
            Ok(_) => Ok(Self::Links),
            Err(_) if is_database() => Ok(Self::Tables),
            Err(error) => Err(error),
        }
    }

    /// Runs the task on the arguments of the process, with only its own flags in `--help`.
    pub fn run_as_example(self) -> ExitCode {
        let parser =
            hiding(Options::command(), |flag| !self.takes(flag)).about(format!("Trains a model {}.", self.purpose()));
        let matches = parser.get_matches();
        let options = Options::from_arg_matches(&matches).map_err(Failure::from);
        exit_code(options.and_then(|options| self.run(options, &given_flags(&matches))))
    }

    /// Runs the task, and prints its results. `given` are the flags that the user typed.
    pub(crate) fn run(self, options: Options, given: &[String]) -> Result<(), Failure> {
        if let Some(flag) = given.iter().find(|flag| !self.takes(flag)) {
            return Err(format!("--{} is not for a model {}", flag.replace('_', "-"), self.purpose()).into());
        }
        let options = &options.with_saved_meanings()?;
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
