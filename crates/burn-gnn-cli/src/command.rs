//! The subcommands `inspect`, `train` and `predict`.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{
    Failure, Inspect, Task,
    options::Options,
    outputs::free_name,
    task::{given_flags, hiding},
};

/// The flags that `predict` refuses, because they belong to training or its arguments replace them.
const NOT_FOR_PREDICTING: &str = "load save plot checkpoints epochs batch_size learning_rate model hidden blocks \
    directed balanced heavy_tails dates regression positive classes split_by_time schema table codes_only folds \
    random_split";
const RECOMMENDATIONS: u32 = 10;

/// Graph neural networks on tables, edge lists and sets of graphs.
#[derive(Parser)]
#[command(name = "burn-gnn", version)]
enum Command {
    Inspect(Inspect),
    /// Trains a model, and writes it to one file, with a plot of its learning curve.
    #[command(after_help = "Examples:
  burn-gnn train shop --labels churn.csv                        Propose a schema for a folder of tables
  burn-gnn train shop --labels churn.csv --schema schema.toml   Predict the labels from those tables
  burn-gnn train edges.csv --nodes nodes.csv --label topic      Predict a column of the nodes
  burn-gnn train edges.csv                                      Predict links, or recommend items")]
    Train {
        /// A folder of tables, an edge list, or a data set in any format that `inspect` detects
        #[arg(value_name = "DATA", conflicts_with_all = ["data", "download", "edges"])]
        #[arg(required_unless_present_any = ["data", "download", "edges"])]
        path: Option<PathBuf>,
        /// What to predict. By default this follows from the data and from the other flags
        #[arg(long, value_enum)]
        task: Option<Task>,
        #[command(flatten)]
        options: Options,
    },
    /// Predicts with a model that `train` wrote. If the data has labels, the model is also evaluated.
    Predict {
        /// The model file
        #[arg(value_name = "MODEL")]
        file: PathBuf,
        /// Data of the same form as the model was trained on. It needs no labels
        #[arg(value_name = "DATA", conflicts_with_all = ["data", "download", "edges"])]
        #[arg(required_unless_present_any = ["data", "download", "edges"])]
        path: Option<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
}

/// Runs the `burn-gnn` command on the arguments of the process.
pub fn run_command() -> Result<(), Failure> {
    let is_of_training = |flag: &str| NOT_FOR_PREDICTING.split(' ').any(|own| own == flag);
    let parser = Command::command()
        .mut_subcommand("train", |train| hiding(train, |flag| flag == "data"))
        .mut_subcommand("predict", |predict| hiding(predict, |flag| flag == "data" || is_of_training(flag)));
    let matches = parser.get_matches();
    let given = matches.subcommand().map_or_else(Vec::new, |(_, own)| given_flags(own));
    match Command::from_arg_matches(&matches)? {
        Command::Inspect(inspect) => inspect.run(),
        Command::Train { path, task, mut options } => {
            options.run.data = path.or(options.run.data);
            // Cross-validation keeps no model.
            if options.graphs.folds.is_none() && options.run.trains() {
                let model = options.run.save.get_or_insert_with(|| free_name("model", "bpk"));
                options.run.plot.get_or_insert(model.with_extension("curve.svg"));
            }
            task.map_or_else(|| Task::of(&options), Ok)?.run(options, &given)
        }
        Command::Predict { file, path, mut options } => {
            if let Some(flag) = given.iter().find(|flag| is_of_training(flag)) {
                return Err(format!("--{} belongs to `burn-gnn train`", flag.replace('_', "-")).into());
            }
            (options.run.load, options.run.data) = (Some(file), path.or(options.run.data));
            options.run.predictions.get_or_insert_with(|| free_name("predictions", "csv"));
            if options.links.pairs.is_none() {
                options.links.top.get_or_insert(RECOMMENDATIONS);
            }
            Task::of(&options)?.run(options, &given)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_of_flags_name_flags_that_exist() {
        Command::command().debug_assert();
        let train = Command::command().find_subcommand("train").unwrap().clone();
        for flag in Task::ALL.iter().flat_map(|task| task.own_flags()).chain(NOT_FOR_PREDICTING.split(' ')) {
            assert!(train.get_arguments().any(|argument| argument.get_id() == flag), "{flag}");
        }
    }
}
