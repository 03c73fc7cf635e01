//! The raw columns of a node or edge set, which are encoded and concatenated into its input features.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Column, Encoding, Tally};
use crate::{
    DataError, Field,
    graph::{Storage, StoredFeatures},
};

/// About this many features are computed at a time.
const VALUES_PER_RUN: usize = 1 << 20;

/// The raw columns that a set's inputs are encoded from. They are kept so that a split or a saved model can encode them
/// again.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Inputs {
    pub parts: Vec<Part>,
    /// One entry for each row normalisation: the number of leading numeric columns that it scales to unit L1 norm.
    pub normalized: Vec<usize>,
    /// Whether the columns are in a store, in which case the features must not be held in memory all at once.
    pub is_on_disk: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Part {
    pub column: Column,
    pub field: Field,
    pub fit: Fit,
}

/// The rows that a column's encoding was fitted on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fit {
    /// All rows, until a split defines the training rows.
    Provisional,
    /// The training rows, until there is another split.
    Training,
    /// No split refits the encoding, because it comes from a saved model or there is nothing to fit.
    Fixed,
}

impl Inputs {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.parts.iter().map(|part| &part.column)
    }

    pub fn feature_width(&self) -> usize {
        self.columns().filter_map(Column::feature_width).sum()
    }

    pub fn numeric(&self) -> impl Iterator<Item = &Part> {
        (self.parts.iter()).filter(|part| part.column.feature_width().is_some())
    }

    /// The numeric features of these rows, in row-major order.
    pub fn rows(&self, rows: &[u32], owner: &str, tally: &mut Tally) -> Result<Vec<f32>, DataError> {
        let (total, mut first) = (self.feature_width(), 0);
        let mut out = vec![0.0; rows.len() * total];
        for Part { column, field, .. } in self.numeric() {
            let encoded = column.encode(&field.select(rows), owner, tally)?;
            let (width, values) = (encoded.width(), encoded.to_floats());
            for (out, row) in out.chunks_exact_mut(total).zip(values.chunks_exact(width)) {
                out[first..][..width].copy_from_slice(row);
            }
            first += width;
        }
        for &columns in &self.normalized {
            let width: usize = self.columns().filter_map(Column::feature_width).take(columns).sum();
            (out.chunks_exact_mut(total)).for_each(|row| normalize(&mut row[..width]));
        }
        Ok(out)
    }

    /// The numeric features of all rows, if there are numeric columns.
    pub fn features(&self, owner: &str, tally: &mut Tally) -> Result<Option<Field>, DataError> {
        let (numeric, width) = (Vec::from_iter(self.numeric()), self.feature_width());
        let rows = match numeric[..] {
            [] => return Ok(None),
            [only] if self.normalized.is_empty() && matches!(only.column.encoding, Encoding::Floats { .. }) => {
                return only.column.encode(&only.field, owner, tally).map(Some);
            }
            [first, ..] => first.field.rows(),
        };
        let mut values = Vec::with_capacity(if self.is_on_disk { 0 } else { rows * width });
        let run = VALUES_PER_RUN.div_ceil(width.max(1));
        for first in (0..rows.max(1)).step_by(run) {
            let asked = Vec::from_iter(first as u32..rows.min(first + run) as u32);
            let found = self.rows(&asked, owner, tally)?;
            if !self.is_on_disk {
                values.extend(found);
            }
        }
        let storage = if self.is_on_disk {
            let values = StoredFeatures::Computed(Arc::new(self.clone()));
            Storage::Stored { width, values }
        } else {
            let values = values.into();
            Storage::Floats { width, values }
        };
        Field::checked(storage).map(Some)
    }

    /// The categorical features of all rows, if there are categorical columns.
    pub fn codes(&self, owner: &str, tally: &mut Tally) -> Result<Option<Field>, DataError> {
        let coded = (self.parts.iter()).filter(|part| part.column.feature_width().is_none());
        let encoded = coded.map(|part| part.column.encode(&part.field, owner, tally));
        let parts = encoded.collect::<Result<Vec<_>, _>>()?;
        let joined = |first: &Field| side_by_side(first.rows(), &parts);
        parts.first().map(joined).transpose()
    }

    /// Applies `change` to each column's raw values, for example to gather rows.
    pub fn map_fields(&self, change: impl Fn(&Field) -> Field) -> Self {
        let part = |part: &Part| Part { field: change(&part.field), ..part.clone() };
        Self { parts: self.parts.iter().map(part).collect(), normalized: self.normalized.clone(), is_on_disk: false }
    }
}

/// Scales a row to unit L1 norm. A row of zeros is left unchanged.
fn normalize(row: &mut [f32]) {
    let total: f64 = row.iter().map(|value| f64::from(value.abs())).sum();
    if total > 0.0 {
        (row.iter_mut()).for_each(|value| *value = (f64::from(*value) / total) as f32);
    }
}

fn side_by_side(rows: usize, parts: &[Field]) -> Result<Field, DataError> {
    let columns: Option<Vec<_>> = parts.iter().map(|part| Some((part.code_sizes().len(), part.as_codes()?))).collect();
    if let Some(columns) = columns {
        let codes =
            (0..rows).flat_map(|row| columns.iter().flat_map(move |(width, codes)| &codes[row * width..][..*width]));
        return Field::checked(Storage::Codes {
            sizes: parts.iter().flat_map(Field::code_sizes).copied().collect(),
            names: None,
            codes: Vec::from_iter(codes.copied()).into(),
        });
    }
    let list = |row: usize| {
        let mut next = 0;
        parts.iter().flat_map(move |part| {
            let first = next;
            next += part.width() as u32;
            part.row_codes(row).map(move |code| first + code)
        })
    };
    Field::lists(parts.iter().map(Field::width).sum(), (0..rows).map(list))
}
