//! Turns the user's files into a data set with labels and a split.

use std::path::PathBuf;

use burn_gnn::{
    data::{Contents, DataError, Field, Input, LabelKind, Preprocessing, Role, TimeSplit, generate_communities},
    prelude::*,
};

use crate::{
    Failure,
    options::Options,
    reading::read_for_training,
    task_flags::{Columns, Files},
};

/// The fraction of the labelled nodes for validation, and again for testing. The seed of the split is fixed, so that a
/// loaded model is tested on nodes that it was not trained on.
const HELD_OUT: f64 = 0.2;
const SPLIT_SEED: u64 = 0;
/// A column with at most this many distinct values counts as categorical, however few rows it has.
const FEW: usize = 20;

impl Files {
    /// Whether the flags name a node table or a column of labels.
    pub fn are_given(&self) -> bool {
        self.nodes.is_some() || self.columns.label.is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.edges.iter().chain(&self.nodes).chain(&self.features)
    }

    /// Reads the data from these flags or from `--data`. Without either, it generates a synthetic data set.
    pub fn contents(&self, columns: &Columns, options: &Options) -> Result<Contents, Failure> {
        match (self.read(columns, options)?, &columns.label) {
            (Some(contents), _) => Ok(contents),
            (None, None) => Ok(Contents::Nodes(generate_communities(3000, 0)?.normalize_rows())),
            (None, Some(_)) => Err("--label needs data; give --edges and --nodes, or --data".into()),
        }
    }

    /// Reads the data for a saved model, in which the label column may be absent. Also returns the roles of the
    /// columns.
    pub fn contents_for_saved(
        &self,
        saved: &Columns,
        preprocessing: &Preprocessing,
        options: &Options,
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
        let contents = self
            .contents(&columns, options)
            .or_else(|error| self.read(&unlabelled, options)?.ok_or(error))?;
        Ok((contents, columns))
    }

    fn read(&self, columns: &Columns, options: &Options) -> Result<Option<Contents>, Failure> {
        let Some(nodes) = &self.nodes else {
            return options.contents();
        };
        let edges = self
            .edges
            .as_ref()
            .or(options.run.data.as_ref())
            .ok_or("--nodes needs --edges, or --data")?;
        // Classes keep the spelling that the file has, even if they are numbers.
        let label = columns.label.iter().filter(|_| !columns.regression);
        let table = self.tables.node_file(nodes, columns.id.as_ref(), &options.reading);
        let mut reader = options
            .reading
            .reader(edges)
            .with_nodes(table.with_categories(columns.categories.iter().chain(label)));
        for path in &self.features {
            reader = reader.with_nodes(self.tables.feature_file(path, &options.reading));
        }
        read_for_training(&reader).map(Some)
    }
}

impl Columns {
    /// Builds a data set to train on. The columns other than the label, the split and identifiers become its inputs.
    pub fn for_training(&self, contents: Contents) -> Result<NodeDataset, Failure> {
        let dataset = self.labelled(contents)?;
        let Some(label) = &self.label else {
            return Ok(if has_counts(&dataset) { dataset.normalize_rows() } else { dataset });
        };
        let (labels, nodes) = (dataset.labels(), dataset.nodes().count());
        let (classes, known) = (labels.num_outputs(), (0..nodes).filter(|&node| labels.is_known(node)).count());
        if labels.kind() == LabelKind::Classes && (classes < 2 || (classes > FEW && 2 * classes > known)) {
            return Err(format!(
                "`{label}` has {classes} distinct values in {known} rows, which is too few or too many to be classes; \
                 to predict a number, add --regression"
            )
            .into());
        }
        for name in self.heavy_tails.iter().chain(&self.dates) {
            dataset.nodes().fields().require(name.as_str())?;
        }
        let (left_out, inputs): (Vec<_>, Vec<_>) = columns(dataset.graph())
            .filter(|(name, _)| !name.eq_ignore_ascii_case(self.split_name()))
            .partition(|(name, field)| is_identifier(name, field));
        left_out.iter().for_each(|(name, _)| {
            eprintln!("leaving out the column `{name}`, which looks like an identifier and not a feature")
        });
        let inputs = Vec::from_iter(inputs.into_iter().map(|(name, _)| self.input(name)));
        Ok(dataset.map_graph(|graph| graph.with_inputs(inputs))?)
    }

    /// Builds a data set with labels and a split, and leaves the other columns as they were read.
    pub fn labelled(&self, contents: Contents) -> Result<NodeDataset, Failure> {
        let dataset = match (contents, &self.label) {
            (Contents::Nodes(dataset), None) => dataset,
            (Contents::Graph(graph), Some(label)) if !graph.is_heterogeneous() => self.label(graph, label)?,
            (Contents::Graph(graph), _) if graph.is_heterogeneous() => {
                return Err("the labels of nodes need a graph with one node type; if the source and target \
                    columns refer to the same nodes, add `--node-types node`"
                    .into());
            }
            (Contents::Nodes(_), Some(_)) => {
                return Err("this data set has its own labels, so leave --label out".into());
            }
            (Contents::Graph(graph), None) if graph.nodes().fields().iter().len() > 0 => {
                return Err(format!(
                    "choose the column to predict with --label, from: {}",
                    Vec::from_iter(columns(&graph).map(|(name, _)| name)).join(", ")
                )
                .into());
            }
            _ => {
                return Err(
                    "this data has no node labels; give --nodes and --label, or predict its links or graphs with \
                    `burn-gnn train`"
                        .into(),
                );
            }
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
    Split::from_name(mark).map_err(|cause| cause.to_string())
}
