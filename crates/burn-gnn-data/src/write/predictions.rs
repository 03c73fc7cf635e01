//! Predictions as a table.

use std::{borrow::Cow, path::Path};

use super::{
    cell::{Cell, CellType},
    table::write_rows,
};
use crate::{DataError, Field, GraphData, LabelKind, Labels, Links, error::ensure, metrics::first_largest};

/// Writes a model's outputs as a table with one row per id. An existing file is replaced atomically.
///
/// `labels` supplies the kind of labels and the names of the classes or label columns. For classification, `outputs`
/// holds logits, which are written as probabilities. The first column is `id`, and the others depend on the labels:
///
/// | Labels | Columns |
/// |---|---|
/// | Classes | `prediction`, and `probability_<class>` for each class |
/// | Binary labels | `probability_<name>` for each label column |
/// | Regression targets | `prediction` for a single target, or else a column named after each target |
///
/// The path's extension selects the format. `.jsonl` gives one JSON object per line, and `.json` gives an array of
/// these objects. `.parquet`, `.arrow` and `.feather` need the Cargo feature `parquet`. All these formats keep ids and
/// other text unchanged, so use them if a program reads the file.
///
/// Any other extension gives CSV, in UTF-8 with a byte-order mark. Text that starts with `=`, `+`, `-` or `@` is
/// prefixed with an apostrophe, so that a spreadsheet does not run it as a formula. Negative numbers are left
/// unchanged.
pub fn write_predictions(
    path: impl AsRef<Path>,
    ids: impl IntoIterator<Item: AsRef<str>>,
    outputs: &Field,
    labels: &Labels,
) -> Result<(), DataError> {
    let ids = Vec::from_iter(ids);
    let keys = ids.iter().map(|id| vec![id.as_ref().into()]);
    write_table(path.as_ref(), &["id"], keys, outputs, Meaning::Labels(labels))
}

/// Writes a model's outputs for links as a table with one row per link.
///
/// The first columns are `source`, `relation` and `target`, with the node ids and relation names of `graph`. Links
/// without labels get one more column, `score`. For labelled links, the other columns are those of
/// [`write_predictions`], which also describes the file formats.
pub fn write_link_predictions(
    path: impl AsRef<Path>,
    graph: &GraphData,
    links: &Links,
    outputs: &Field,
) -> Result<(), DataError> {
    links.check(graph)?;
    let relations = graph.relations();
    let keys = links.triples().iter().map(|&(relation, source, target)| {
        let [from, to] = graph.relation_ends(relation as usize);
        vec![
            graph.nodes[from].id(source as usize),
            relations[relation as usize].name().into(),
            graph.nodes[to].id(target as usize),
        ]
    });
    let meaning = links.labels().map_or(Meaning::Score, Meaning::Labels);
    write_table(path.as_ref(), PAIR_COLUMNS, keys, outputs, meaning)
}

pub(super) const PAIR_COLUMNS: &[&str] = &["source", "relation", "target"];

/// How a row of outputs is interpreted.
#[derive(Clone, Copy)]
pub(super) enum Meaning<'a> {
    Score,
    Embedding(usize),
    Labels(&'a Labels),
    /// A single binary label, written as the predicted class followed by the probability.
    Answer(&'a Labels),
}

pub(super) fn write_table<'a>(
    path: &Path,
    key_names: &[&str],
    keys: impl ExactSizeIterator<Item = Vec<Cow<'a, str>>>,
    outputs: &Field,
    meaning: Meaning<'a>,
) -> Result<(), DataError> {
    let width = meaning.width();
    ensure!(
        (outputs.rows(), outputs.width()) == (keys.len(), width) && width > 0,
        DataError::Invalid,
        "the outputs are {outputs:?}, but there are {} ids, and each needs {width} outputs",
        keys.len()
    );
    let mut header = text_columns(key_names);
    header.extend(meaning.column_names().into_iter().map(|name| (name, CellType::F32)));
    if meaning.class(&vec![0.0; width]).is_some() {
        header[key_names.len()].1 = CellType::Text;
    }
    let outputs = outputs.to_floats();
    let rows = keys.zip(outputs.chunks_exact(width)).map(|(keys, row)| {
        let texts = keys.into_iter().chain(meaning.class(row)).map(Cell::Text);
        Vec::from_iter(texts.chain(meaning.numbers(row).into_iter().map(Cell::F32)))
    });
    write_rows(path, &header, rows)
}

/// A table of the keys alone.
pub(super) fn write_keys<'a>(
    path: &Path,
    key_names: &[&str],
    keys: impl Iterator<Item = Vec<Cow<'a, str>>>,
) -> Result<(), DataError> {
    write_rows(path, &text_columns(key_names), keys.map(|keys| keys.into_iter().map(Cell::Text).collect()))
}

fn text_columns(names: &[&str]) -> Vec<(String, CellType)> {
    names.iter().map(|name| (name.to_string(), CellType::Text)).collect()
}

impl<'a> Meaning<'a> {
    pub fn width(self) -> usize {
        match self {
            Self::Score => 1,
            Self::Embedding(width) => width,
            Self::Labels(labels) | Self::Answer(labels) => labels.num_outputs(),
        }
    }

    fn column_names(self) -> Vec<String> {
        let labels = match self {
            Self::Score => return vec!["score".into()],
            Self::Embedding(width) => {
                return (0..width).map(|at| format!("embedding_{at}")).collect();
            }
            Self::Answer(labels) => {
                return [vec!["prediction".into()], Self::Labels(labels).column_names()].concat();
            }
            Self::Labels(labels) => labels,
        };
        let probabilities = labels.all_names().map(|name| format!("probability_{name}"));
        match (labels.kind(), labels.num_outputs()) {
            (LabelKind::Classes, _) => ["prediction".into()].into_iter().chain(probabilities).collect(),
            // An unnamed label column would give `probability_0`, which reads as the probability of the negative class.
            (LabelKind::Binary, 1) if !labels.has_names() => vec!["probability_1".into()],
            (LabelKind::Binary, _) => probabilities.collect(),
            (LabelKind::Values, 1) => vec!["prediction".into()],
            (LabelKind::Values, _) => labels.all_names().map(Cow::into_owned).collect(),
        }
    }

    /// The most probable class, if the outputs are for classes or for a single binary label.
    pub fn class(self, row: &[f32]) -> Option<Cow<'a, str>> {
        match self {
            Self::Labels(labels) if labels.kind() == LabelKind::Classes => Some(labels.name(first_largest(row))),
            Self::Answer(labels) if !labels.has_names() => Some(u8::from(row[0] > 0.0).to_string().into()),
            Self::Answer(labels) if row[0] > 0.0 => Some(labels.name(0)),
            Self::Answer(labels) => {
                let other = || format!("not {}", labels.name(0)).into();
                Some(labels.negative.as_deref().map_or_else(other, Cow::Borrowed))
            }
            _ => None,
        }
    }

    /// Converts the logits of classes and binary labels to probabilities, and leaves other outputs unchanged.
    pub fn numbers(self, row: &[f32]) -> Vec<f32> {
        let (Self::Labels(labels) | Self::Answer(labels)) = self else {
            return row.into();
        };
        match labels.kind() {
            LabelKind::Classes => {
                let largest = row[first_largest(row)];
                let odds = row.iter().map(|logit| (logit - largest).exp());
                let total: f32 = odds.clone().sum();
                odds.map(|odds| odds / total).collect()
            }
            LabelKind::Binary => row.iter().map(|logit| (1.0 + (-logit).exp()).recip()).collect(),
            LabelKind::Values => row.into(),
        }
    }
}
