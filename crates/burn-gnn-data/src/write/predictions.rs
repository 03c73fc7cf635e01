//! Predictions as a table: CSV for spreadsheets, and JSON for programs.

use std::{borrow::Cow, io, io::Write, path::Path};

use super::{cell::Cell, write_file};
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
    let mut header = Vec::from_iter(key_names.iter().map(|name| name.to_string()));
    header.extend(meaning.column_names());
    let outputs = outputs.to_floats();
    let rows = keys.zip(outputs.chunks_exact(width)).map(|(keys, row)| {
        let texts = keys.into_iter().chain(meaning.class(row)).map(Cell::Text);
        Vec::from_iter(texts.chain(meaning.numbers(row).into_iter().map(Cell::Number)))
    });
    let has_class = meaning.class(&vec![0.0; width]).is_some();
    write_rows(path, &header, key_names.len() + usize::from(has_class), rows)
}

/// A table of the keys alone.
pub(super) fn write_keys<'a>(
    path: &Path,
    key_names: &[&str],
    keys: impl Iterator<Item = Vec<Cow<'a, str>>>,
) -> Result<(), DataError> {
    let header = Vec::from_iter(key_names.iter().map(|name| name.to_string()));
    write_rows(path, &header, header.len(), keys.map(|keys| keys.into_iter().map(Cell::Text).collect()))
}

/// The first `texts` columns are text.
#[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
fn write_rows<'a>(
    path: &Path,
    header: &[String],
    texts: usize,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Result<(), DataError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    write_file(path, |file| match extension.to_str() {
        Some("jsonl") => write_json(file, header, rows, ["", "\n", "\n"]),
        Some("json") => write_json(file, header, rows, ["[", ",\n", "]\n"]),
        #[cfg(feature = "parquet")]
        Some(format @ ("parquet" | "arrow" | "feather")) => {
            let bytes = super::columnar::encode(format == "parquet", header, texts, rows);
            file.write_all(&bytes.map_err(io::Error::other)?)
        }
        #[cfg(not(feature = "parquet"))]
        Some("parquet" | "arrow" | "feather") => Err(io::Error::other("its format needs the Cargo feature `parquet`")),
        _ => write_csv(file, header, rows),
    })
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

fn write_json<'a>(
    file: &mut dyn Write,
    header: &[String],
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
    [start, between, end]: [&str; 3],
) -> io::Result<()> {
    file.write_all(start.as_bytes())?;
    for (number, row) in rows.enumerate() {
        if number > 0 {
            file.write_all(between.as_bytes())?;
        }
        let mut serializer = serde_json::Serializer::new(&mut *file);
        serde::Serializer::collect_map(&mut serializer, header.iter().zip(row))?;
    }
    file.write_all(end.as_bytes())
}

fn write_csv<'a>(file: &mut dyn Write, header: &[String], rows: impl Iterator<Item = Vec<Cell<'a>>>) -> io::Result<()> {
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(header.iter().map(|name| as_text(name)))?;
    for row in rows {
        writer.write_record(row.iter().map(|cell| match cell {
            Cell::Text(text) => as_text(text),
            Cell::Number(number) => number.to_string(),
        }))?;
    }
    writer.flush()
}

fn as_text(text: &str) -> String {
    let is_number = text
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()) && rest.parse::<f64>().is_ok());
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{text}") } else { text.into() }
}
