//! A saved model's outputs, by the user's ids.

use std::{borrow::Cow, path::Path};

use super::{
    predictions::{Meaning, PAIR_COLUMNS, write_keys, write_table},
    write_file,
};
use crate::{DataError, Field, LabelKind, Labels, file::npy_header};

/// A predictor's outputs, with one row for each requested node, graph or link, in the order of the request.
///
/// Methods that take a row index panic if it is out of range.
#[derive(Debug, Clone)]
pub struct Scores {
    key_names: Vec<String>,
    keys: Vec<String>,
    outputs: Field,
    labels: Option<Labels>,
    warnings: Vec<String>,
}

impl Scores {
    /// `keys` holds an id for each row or, if `are_pairs` is set, a source, a relation and a target for each row.
    /// Outputs without labels are link scores or embeddings.
    #[doc(hidden)]
    pub fn new(
        keys: Vec<String>,
        are_pairs: bool,
        outputs: Field,
        labels: Option<Labels>,
        warnings: Vec<String>,
    ) -> Self {
        let names = if are_pairs { PAIR_COLUMNS } else { &["id"] };
        Self { key_names: names.iter().map(|&name| name.into()).collect(), keys, outputs, labels, warnings }
    }

    /// Replaces what identifies the rows. `keys` holds a value for each name, row after row.
    pub(crate) fn with_keys(self, key_names: Vec<String>, keys: Vec<String>) -> Self {
        Self { key_names, keys, ..self }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.outputs.rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns what identifies a row: a node's id, a graph's index, a link's source, relation and target, or a
    /// label row's entity and time.
    pub fn key(&self, row: usize) -> &[String] {
        &self.keys[row * self.key_names.len()..][..self.key_names.len()]
    }

    /// Returns the name of a row's most probable class, if the model predicts classes or a single binary label.
    pub fn class(&self, row: usize) -> Option<Cow<'_, str>> {
        self.meaning().class(self.row(row))
    }

    /// Returns a row's values. Depending on the model, these are the probabilities of the classes or binary labels,
    /// regression outputs in the labels' units, a link's score, or an embedding.
    pub fn values(&self, row: usize) -> Vec<f32> {
        self.meaning().numbers(self.row(row))
    }

    /// Returns the outputs of all rows, before any softmax or sigmoid.
    pub fn outputs(&self) -> &Field {
        &self.outputs
    }

    /// Returns warnings about data that the model did not see in training, such as unknown categories, in the new rows
    /// or graphs that were scored.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes the rows as a table, in the formats of [`write_predictions`](crate::write_predictions). Unlike that
    /// function, it also writes the predicted class for a single binary label.
    ///
    /// If the path ends in `.npy`, the [`values`](Self::values) are written as an `f32` matrix instead, and the keys of
    /// the rows go into a second file, `<path>.ids.csv`.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), DataError> {
        let (path, names) = (path.as_ref(), Vec::from_iter(self.key_names.iter().map(String::as_str)));
        let keys = (0..self.len()).map(|row| self.key(row).iter().map(Cow::from).collect());
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            return write_table(path, &names, keys, &self.outputs, self.meaning());
        }
        write_file(path, |file| {
            file.write_all(&npy_header("<f4", [self.len(), self.outputs.width()]))?;
            let mut values = (0..self.len()).flat_map(|row| self.values(row));
            values.try_for_each(|value| file.write_all(&value.to_le_bytes()))
        })?;
        write_keys(&path.with_added_extension("ids.csv"), &names, keys)
    }

    fn row(&self, row: usize) -> &[f32] {
        let width = self.outputs.width();
        &self.outputs.as_floats().unwrap_or_default()[row * width..][..width]
    }

    fn meaning(&self) -> Meaning<'_> {
        match &self.labels {
            Some(labels) if labels.kind() == LabelKind::Binary && labels.width() == 1 => Meaning::Answer(labels),
            Some(labels) => Meaning::Labels(labels),
            None if self.key_names == PAIR_COLUMNS && self.outputs.width() == 1 => Meaning::Score,
            None => Meaning::Embedding(self.outputs.width()),
        }
    }
}
