//! A saved model's outputs, by the user's ids.

use std::{borrow::Cow, path::Path};

use super::{
    predictions::{Meaning, PAIR_COLUMNS, write_keys, write_table},
    write_file,
};
use crate::{DataError, Field, LabelKind, Labels, file::npy_header};

/// What a predictor gives: a row for each node, graph or pair that was asked for, in that order.
///
/// Methods that take a row panic if there is no such row.
#[derive(Debug, Clone)]
pub struct Scores {
    key_names: &'static [&'static str],
    keys: Vec<String>,
    outputs: Field,
    labels: Option<Labels>,
    warnings: Vec<String>,
}

impl Scores {
    /// `keys` has an id for each row, or for pairs a source, a relation and a target. Outputs without labels
    /// are the scores of pairs, or embeddings.
    #[doc(hidden)]
    pub fn new(
        keys: Vec<String>,
        are_pairs: bool,
        outputs: Field,
        labels: Option<Labels>,
        warnings: Vec<String>,
    ) -> Self {
        Self { key_names: if are_pairs { PAIR_COLUMNS } else { &["id"] }, keys, outputs, labels, warnings }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.outputs.rows()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A node's id, a graph's number, or a pair's source, relation and target.
    pub fn key(&self, row: usize) -> &[String] {
        &self.keys[row * self.key_names.len()..][..self.key_names.len()]
    }

    /// The name of the likeliest class, if the model predicts classes or one binary label.
    pub fn class(&self, row: usize) -> Option<Cow<'_, str>> {
        self.meaning().class(self.row(row))
    }

    /// The probability of each class or binary label, the values in the labels' units, a pair's score, or an embedding.
    pub fn values(&self, row: usize) -> Vec<f32> {
        self.meaning().numbers(self.row(row))
    }

    /// All rows before any softmax or sigmoid.
    pub fn outputs(&self) -> &Field {
        &self.outputs
    }

    /// What the model has not seen in the new rows or the graphs that were scored, such as unknown categories.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes the rows as [`write_predictions`](crate::write_predictions) does, with the predicted class
    /// also for one binary label.
    ///
    /// A path that ends in `.npy` gets the [`values`](Self::values) as a matrix of f32, and the keys of its rows go
    /// into a second file, whose name adds `.ids.csv`.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), DataError> {
        let path = path.as_ref();
        let keys = (0..self.len()).map(|row| self.key(row).iter().map(Cow::from).collect());
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            return write_table(path, self.key_names, keys, &self.outputs, self.meaning());
        }
        write_file(path, |file| {
            file.write_all(&npy_header("<f4", [self.len(), self.outputs.width()]))?;
            let mut values = (0..self.len()).flat_map(|row| self.values(row));
            values.try_for_each(|value| file.write_all(&value.to_le_bytes()))
        })?;
        write_keys(&path.with_added_extension("ids.csv"), self.key_names, keys)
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
