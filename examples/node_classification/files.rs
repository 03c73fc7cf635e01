//! From the user's files to a labelled and split data set.

use std::path::PathBuf;

use burn_gnn::{
    data::{Contents, DataError, Field, Input, LabelKind, Preprocessing, Role, TimeSplit, generate_communities},
    prelude::*,
};
use burn_gnn_examples::{Failure, NodeFlags, Run, read_for_training};
use serde::{Deserialize, Serialize};

/// The shares of the labelled nodes for validation and testing. The seed is fixed, so that a model
/// that is loaded is tested on nodes that it has not seen.
const HELD_OUT: f64 = 0.2;
const SPLIT_SEED: u64 = 0;
/// Up to here, a column's distinct values are categories however few rows there are.
const FEW: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Your own files")]
pub struct Files {
    /// An edge list
    #[arg(long, value_name = "FILE", requires = "nodes", conflicts_with_all = ["data", "download"])]
    edges: Option<PathBuf>,
    /// A table with a row for each node. Its other columns are the features
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// More features: another table, JSON lists by id, or a .npy
    #[arg(long, value_name = "FILE", requires = "nodes")]
    features: Vec<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    tables: NodeFlags,
}

/// What the columns are for. A saved model keeps this.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Columns {
    /// The column to predict. Nodes for which it is empty are predicted too
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Predict the column as a number
    #[arg(long, requires = "label")]
    regression: bool,
    /// The class that means yes, such as fraud. The model then predicts its probability against all others
    #[arg(long, value_name = "CLASS", conflicts_with = "regression")]
    positive: Option<String>,
    /// A column of dates or numbers. The earliest 60% of the nodes train, on the graph as it then stood
    #[arg(long, value_name = "COLUMN", requires = "label", conflicts_with = "split")]
    split_by_time: Option<String>,
    /// The column of ids. By default it is the one with the ids of the edges
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    id: Option<String>,
    /// A column that says train, valid or test. By default one named `split`, or else 60, 20 and 20% at random
    #[arg(long, value_name = "COLUMN", requires = "label")]
    split: Option<String>,
    /// Columns of numbers or dates that are categories
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes")]
    categories: Vec<String>,
    /// Columns of numbers that span orders of magnitude, such as amounts of money
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "label")]
    heavy_tails: Vec<String>,
    /// Columns of dates whose place in the day, the week and the year matters
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "label")]
    dates: Vec<String>,
}

impl Files {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.edges.iter().chain(&self.nodes).chain(&self.features)
    }

    /// From these flags or `--data`, or else generated.
    pub fn contents(&self, columns: &Columns, run: &Run) -> Result<Contents, Failure> {
        match (self.read(columns, run)?, &columns.label) {
            (Some(contents), _) => Ok(contents),
            (None, None) => Ok(Contents::Nodes(generate_communities(3000, 0)?.normalize_rows())),
            (None, Some(_)) => Err("give the data, with --edges and --nodes or with --data".into()),
        }
    }

    /// The data for a saved model, whose label column may be absent. Also returns what the columns are for.
    pub fn contents_for_saved(
        &self,
        saved: &Columns,
        preprocessing: &Preprocessing,
        run: &Run,
    ) -> Result<(Contents, Columns), Failure> {
        let given = self.columns.clone();
        let mut columns = Columns {
            label: given.label.or(saved.label.clone()),
            id: given.id.or(saved.id.clone()),
            split: given.split.or(saved.split.clone()),
            categories: [given.categories, saved.categories.clone()].concat(),
            ..saved.clone()
        };
        if self.features.is_empty() {
            // A column that was text in training may have only digits in this file.
            let known = preprocessing.columns("node").filter(|&(_, is_category)| is_category);
            columns.categories.extend(known.map(|(name, _)| name.into()));
        }
        columns.categories.sort();
        columns.categories.dedup();
        let unlabelled = Columns { label: None, ..columns.clone() };
        let contents = self.contents(&columns, run).or_else(|error| self.read(&unlabelled, run)?.ok_or(error))?;
        Ok((contents, columns))
    }

    fn read(&self, columns: &Columns, run: &Run) -> Result<Option<Contents>, Failure> {
        let Some(nodes) = &self.nodes else {
            return run.contents();
        };
        let edges = self.edges.as_ref().or(run.data.as_ref()).ok_or("--nodes needs --edges, or --data")?;
        // Classes keep the spelling that the file has, even if they are numbers.
        let label = columns.label.iter().filter(|_| !columns.regression);
        let table = self.tables.node_file(nodes, columns.id.as_ref(), &run.tables);
        let mut reader = run
            .tables
            .reader(edges)
            .with_nodes(table.with_categories(columns.categories.iter().chain(label)));
        for path in &self.features {
            reader = reader.with_nodes(self.tables.feature_file(path, &run.tables));
        }
        read_for_training(&reader).map(Some)
    }
}

impl Columns {
    /// A data set to train on, whose other columns are its inputs.
    pub fn for_training(&self, contents: Contents) -> Result<NodeDataset, Failure> {
        let dataset = self.labelled(contents)?;
        let Some(label) = &self.label else {
            return Ok(if has_counts(&dataset) { dataset.normalize_rows() } else { dataset });
        };
        let (labels, nodes) = (dataset.labels(), dataset.nodes().count());
        let (classes, known) = (labels.num_outputs(), (0..nodes).filter(|&node| labels.is_known(node)).count());
        if labels.kind() == LabelKind::Classes && (classes < 2 || (classes > FEW && 2 * classes > known)) {
            return Err(format!("`{label}` has {classes} distinct values in {known} rows, which are no classes to learn; to predict a number, add --regression").into());
        }
        for name in self.heavy_tails.iter().chain(&self.dates) {
            dataset.nodes().fields().require(name.as_str())?;
        }
        let (left_out, inputs): (Vec<_>, Vec<_>) = columns(dataset.graph())
            .filter(|(name, _)| !name.eq_ignore_ascii_case(self.split_name()))
            .partition(|(name, field)| is_identifier(name, field));
        left_out.iter().for_each(|(name, _)| {
            eprintln!("leaving out the column `{name}`, which tells nodes apart but does not describe them")
        });
        let inputs = Vec::from_iter(inputs.into_iter().map(|(name, _)| self.input(name)));
        Ok(dataset.map_graph(|graph| graph.with_inputs(inputs))?)
    }

    /// The labels and the splits, with the other columns as they were read.
    pub fn labelled(&self, contents: Contents) -> Result<NodeDataset, Failure> {
        let dataset = match (contents, &self.label) {
            (Contents::Nodes(dataset), None) => dataset,
            (Contents::Graph(graph), Some(label)) if !graph.is_heterogeneous() => self.label(graph, label)?,
            (Contents::Graph(graph), _) if graph.is_heterogeneous() => return Err("this example takes one type of node; if the two columns of ids name the same nodes, add `--node-types node`".into()),
            (Contents::Nodes(_), Some(_)) => return Err("this data set has its own labels, so leave --label out".into()),
            (Contents::Graph(graph), None) if graph.nodes().fields().iter().len() > 0 => {
                return Err(format!("say which column to predict, with --label: {}", Vec::from_iter(columns(&graph).map(|(name, _)| name)).join(", ")).into());
            }
            _ => return Err("this data has no labels on nodes; try `link_prediction` or `graph_classification`, or give --edges, --nodes and --label".into()),
        };
        let dataset = self
            .positive
            .iter()
            .try_fold(dataset, |dataset, class| dataset.with_positive_class(class))?;
        if self.split_by_time.is_some() {
            return Ok(dataset.with_time_split(TimeSplit::shares(HELD_OUT, HELD_OUT))?);
        }
        let is_split = Split::ALL.iter().any(|&split| !dataset.split(split).is_empty());
        Ok(if is_split { dataset } else { dataset.with_random_split(HELD_OUT, HELD_OUT, SPLIT_SEED)? })
    }

    fn input(&self, column: &str) -> Input {
        let is_among = |names: &[String]| names.iter().any(|name| name.trim().to_lowercase() == column.to_lowercase());
        if is_among(&self.heavy_tails) {
            Input::heavy_tailed(column)
        } else if is_among(&self.dates) {
            Input::date(column)
        } else {
            column.into()
        }
    }

    fn split_name(&self) -> &str {
        self.split.as_deref().unwrap_or("split")
    }

    fn label(&self, graph: GraphData, label: &str) -> Result<NodeDataset, Failure> {
        let graph = self.split_by_time.iter().try_fold(graph, |graph, column| with_times(graph, column))?;
        let fields = graph.nodes().fields();
        let has_value = |field: &Field| field.names().is_none_or(|names| names.iter().any(|name| !name.is_empty()));
        if !has_value(fields.require(label)?) {
            return Err(format!("the column `{label}` is empty").into());
        }
        let split_name = self.split_name();
        let marks =
            if self.split.is_some() { Some(fields.require(split_name)?) } else { fields.get(split_name) }.cloned();
        let mut dataset = NodeDataset::from_field(
            graph,
            label,
            if self.regression { LabelKind::Values } else { LabelKind::Classes },
        )?;
        let nodes = dataset.nodes().count();
        if let Some(marks) = marks {
            let splits = (0..nodes)
                .map(|node| split_of(&marks, node))
                .collect::<Result<Vec<_>, _>>()
                .map_err(|cause| format!("in column `{split_name}`, {cause}"))?;
            for split in Split::ALL {
                let own: Vec<usize> = (0..nodes)
                    .filter(|&node| splits[node] == Some(split) && dataset.labels().is_known(node))
                    .collect();
                dataset = dataset.with_split(split, own)?;
            }
        }
        Ok(dataset)
    }
}

fn with_times(graph: GraphData, column: &str) -> Result<GraphData, DataError> {
    let (name, times) = (graph.nodes().name().to_string(), graph.nodes().fields().require(column)?.clone());
    graph.map_nodes(&name, |nodes| nodes.without_field(column).with_field(Role::Times, times))
}

fn columns(graph: &GraphData) -> impl Iterator<Item = (&str, &Field)> {
    graph
        .nodes()
        .fields()
        .iter()
        .filter_map(|(role, field)| if let Role::Named(name) = role { Some((name.as_str(), field)) } else { None })
}

/// Whether the features are word counts or the like, whose rows are best scaled to sum to one.
fn has_counts(dataset: &NodeDataset) -> bool {
    dataset
        .nodes()
        .fields()
        .get(Role::Features)
        .is_some_and(|features| features.to_floats().iter().all(|value| *value >= 0.0 && value.fract() == 0.0))
}

fn is_identifier(name: &str, field: &Field) -> bool {
    let name = name.to_lowercase();
    let distinct = field.as_numbers().map_or(field.width(), |numbers| {
        numbers
            .iter()
            .map(|number| number.to_bits())
            .collect::<std::collections::HashSet<_>>()
            .len()
    });
    let is_named = name == "index" || name == "id" || name.ends_with("_id") || name.ends_with(" id");
    (field.names().is_some() || (is_named && field.as_numbers().is_some()))
        && distinct > FEW
        && 2 * distinct > field.rows()
}

fn split_of(marks: &Field, node: usize) -> Result<Option<Split>, String> {
    let mark = marks
        .names()
        .zip(marks.as_codes())
        .and_then(|(names, codes)| names.get(codes[node] as usize))
        .ok_or("expected train, valid or test, found numbers")?;
    match mark.to_lowercase().as_str() {
        "train" | "training" => Ok(Some(Split::Train)),
        "val" | "valid" | "validation" | "dev" => Ok(Some(Split::Valid)),
        "test" => Ok(Some(Split::Test)),
        "" | "none" => Ok(None),
        _ => Err(format!("expected train, valid or test, found {mark:?}")),
    }
}
