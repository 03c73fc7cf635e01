//! The flags that belong to one task.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::table_flags::NodeFlags;

#[derive(clap::Args)]
#[command(next_help_heading = "For a folder of tables")]
pub struct TableTaskFlags {
    /// A TOML file with the tables' keys, times and kinds of columns. Without it, one is written for you to check
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// A table with rows of (entity, time, label), and optionally a split. Rows to predict need no label
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The table that the entities of --labels are rows of. By default it is the one whose key has the column's name
    #[arg(long, value_name = "TABLE", requires = "labels")]
    pub table: Option<String>,
    /// Predict the labels as classes, although they are numbers with many distinct values
    #[arg(long, requires = "labels", conflicts_with_all = ["regression", "positive"])]
    pub classes: bool,
    /// With a saved model, predict every entity at this date or time. The default is just after the latest row
    #[arg(long, value_name = "TIME", conflicts_with = "labels")]
    pub at: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For the labels of nodes")]
pub struct NodeTaskFlags {
    /// Use this many residual blocks instead of the two plain layers. The default is 5 on a heterophilous graph, where
    /// adjacent training nodes share a class no more often than at random, and otherwise 0
    #[arg(long, value_name = "N", conflicts_with = "fanout")]
    pub blocks: Option<u8>,
    /// Pass messages only from source to target. By default the graph is made undirected
    #[arg(long)]
    pub directed: bool,
    /// Weight each class in the loss by the inverse of its frequency, so that rare classes are predicted too
    #[arg(long)]
    pub balanced: bool,
    #[command(flatten)]
    pub files: Files,
}

#[derive(clap::Args)]
pub struct Files {
    /// An edge list, with a row for each edge
    #[arg(long, value_name = "FILE", requires = "nodes", conflicts_with_all = ["data", "download"])]
    pub edges: Option<PathBuf>,
    /// A node table, with a row for each node. Its columns other than the id, the label and the split are the input
    /// features
    #[arg(long, value_name = "FILE")]
    pub nodes: Option<PathBuf>,
    /// A file of additional node features: another table, a JSON object with a list for each node id, or a .npy matrix
    #[arg(long, value_name = "FILE", requires = "nodes")]
    pub features: Vec<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    pub tables: NodeFlags,
}

/// The roles of the node table's columns, which are saved with a model.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Columns {
    /// The column to predict. Nodes with an empty label are not trained on, but still get predictions
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Predict the label as a number (regression) instead of a class
    #[arg(long, requires = "label_source")]
    pub regression: bool,
    /// The positive class for binary classification, such as fraud. The model then predicts the probability of this
    /// class against all others
    #[arg(long, value_name = "CLASS", conflicts_with = "regression")]
    pub positive: Option<String>,
    /// Split the nodes by this column of dates or numbers. The model trains on the earliest 60% of the labelled nodes,
    /// with the graph as it was at that time
    #[arg(long, value_name = "COLUMN", requires = "label", conflicts_with = "split")]
    pub split_by_time: Option<String>,
    /// The column with the node ids. By default it is the column that best matches the ids in the edge list. In
    /// --labels, it is the column with the entities' keys
    #[arg(long, value_name = "COLUMN", requires = "node_rows")]
    pub id: Option<String>,
    /// The column that assigns each node to train, valid or test. The default is a column named `split`, or else a
    /// random split of 60%, 20% and 20%. For --labels it is a split by time of 70%, 15% and 15%
    #[arg(long, value_name = "COLUMN", requires = "label_source")]
    pub split: Option<String>,
    /// Columns to read as categorical, even though they hold numbers or dates
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes")]
    pub categories: Vec<String>,
    /// Numeric columns that span orders of magnitude, such as amounts of money, and need an encoding for heavy tails
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "label")]
    pub heavy_tails: Vec<String>,
    /// Columns of dates whose time of day, day of the week and time of year should be features
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "label")]
    pub dates: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For links")]
pub struct LinkTaskFlags {
    /// Hold out random edges for validation and testing, even if the edges have times. By default the latest edges are
    /// then held out
    #[arg(long)]
    pub random_split: bool,
    /// An edge list of the links to test on, with the same columns as the data
    #[arg(long, value_name = "FILE", conflicts_with = "download")]
    pub test: Option<PathBuf>,
    /// An edge list of node pairs to predict the scores of. Training predicts the test links by default
    #[arg(long, value_name = "FILE")]
    pub pairs: Option<PathBuf>,
    /// Predict for each source the K best targets that it has no edge to yet. The default of `burn-gnn predict` is 10
    #[arg(long, value_name = "K", conflicts_with = "pairs", value_parser = clap::value_parser!(u32).range(1..))]
    pub top: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For the labels of graphs")]
pub struct GraphTaskFlags {
    /// Use only the nodes' categorical features, and ignore their numeric attributes
    #[arg(long)]
    pub codes_only: bool,
    /// Run K-fold cross-validation, and report the accuracy at the last epoch. Also reports `best_epoch_accuracy`,
    /// which follows the GIN paper in picking the best epoch on the held-out folds
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..))]
    pub folds: Option<u16>,
}
