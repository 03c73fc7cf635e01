//! A table's columns as a model's inputs.

use crate::{DataError, Field, Fields, Role};

/// Numeric columns side by side, which are computed some rows at a time.
#[derive(Clone)]
pub(crate) struct Numeric(Vec<(Field, Option<Scaling>)>);

/// Moves the named fields into `Role::Features` and `Role::Codes`.
pub(super) fn encode(
    fields: &mut Fields,
    columns: impl IntoIterator<Item: AsRef<str>>,
) -> Result<(), DataError> {
    let (rows, mut scaled) = (fields.rows(), None);
    encode_with(fields, columns, |numeric| {
        scaled.insert(numeric).all_rows(rows)
    })?;
    fields.scaled_columns = scaled.filter(|numeric| numeric.0.iter().any(|part| part.1.is_some()));
    Ok(())
}

impl Fields {
    pub(super) fn has_scaled_inputs(&self) -> bool {
        self.scaled_columns.is_some()
    }

    /// Scales all rows by the statistics of these.
    pub(super) fn fit_inputs_on(&mut self, rows: &[u32]) -> Result<(), DataError> {
        let Some(mut numeric) = self.scaled_columns.take() else {
            return Ok(());
        };
        for (field, scaling) in numeric.0.iter_mut().filter(|part| part.1.is_some()) {
            *scaling = field.select(rows).scalars().map(|own| Scaling::of(&own));
        }
        self.insert(Role::Features, numeric.all_rows(self.rows())?)?;
        self.scaled_columns = Some(numeric);
        Ok(())
    }

    /// These rows, which can still be fitted again.
    pub(super) fn rearrange(&self, rows: &[u32]) -> Self {
        let mut selected = self.select(rows);
        selected.scaled_columns = self.scaled_columns.as_ref().map(|Numeric(parts)| {
            let parts = parts
                .iter()
                .map(|(field, scaling)| (field.select(rows), *scaling));
            Numeric(parts.collect())
        });
        selected
    }
}

/// The same, with a choice of where the features go.
pub(crate) fn encode_with(
    fields: &mut Fields,
    columns: impl IntoIterator<Item: AsRef<str>>,
    keep: impl FnOnce(Numeric) -> Result<Field, DataError>,
) -> Result<(), DataError> {
    let scaled = fields.scaled_columns.take();
    let given = fields.remove(Role::Features).map(|field| (field, None));
    let mut numeric = scaled.map_or_else(|| Vec::from_iter(given), |scaled| scaled.0);
    let mut coded = Vec::from_iter(fields.remove(Role::Codes));
    for name in columns {
        let field = fields.require(name.as_ref())?.clone();
        fields.remove(name.as_ref().into());
        if field.code_sizes().is_empty() {
            let scaling = field.scalars().map(|values| Scaling::of(&values));
            numeric.push((field, scaling));
        } else {
            coded.push(field);
        }
    }
    if !numeric.is_empty() {
        fields.insert(Role::Features, keep(Numeric(numeric))?)?;
    }
    if !coded.is_empty() {
        fields.insert(Role::Codes, codes_side_by_side(fields.rows(), &coded)?)?;
    }
    Ok(())
}

impl Numeric {
    pub fn width(&self) -> usize {
        self.0.iter().map(width_of).sum()
    }

    fn all_rows(&self, count: usize) -> Result<Field, DataError> {
        Field::floats(self.width(), self.rows(&Vec::from_iter(0..count as u32)))
    }

    pub fn rows(&self, rows: &[u32]) -> Vec<f32> {
        let (total, mut first) = (self.width(), 0);
        let mut out = vec![0.0; rows.len() * total];
        for part @ (field, scaling) in &self.0 {
            let (field, width) = (field.select(rows), width_of(part));
            let values = match scaling.zip(field.scalars()) {
                Some((scaling, values)) => scaling.apply(&values).into(),
                None => field.to_floats(),
            };
            for (out, row) in out.chunks_exact_mut(total).zip(values.chunks_exact(width)) {
                out[first..][..width].copy_from_slice(row);
            }
            first += width;
        }
        out
    }
}

fn width_of((field, scaling): &(Field, Option<Scaling>)) -> usize {
    scaling.map_or(field.width(), |scaling| scaling.width)
}

/// To mean 0 and variance 1.
#[derive(Clone, Copy)]
struct Scaling {
    /// Values are divided by it first, so that no square overflows.
    largest: f64,
    mean: f64,
    scale: f64,
    /// Two if a second column marks what is missing.
    width: usize,
}

impl Scaling {
    fn of(values: &[f64]) -> Self {
        let known = || values.iter().filter(|value| !value.is_nan());
        let count = known().count();
        let largest = known().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let mean = known().map(|value| value / largest).sum::<f64>() / count.max(1) as f64;
        let variance = known()
            .map(|value| (value / largest - mean).powi(2))
            .sum::<f64>()
            / count.max(1) as f64;
        Self {
            largest,
            mean,
            scale: if variance > 0.0 {
                variance.sqrt().recip()
            } else {
                0.0
            },
            width: if count < values.len() { 2 } else { 1 },
        }
    }

    fn apply(self, values: &[f64]) -> Vec<f32> {
        let row = |value: &f64| {
            if value.is_nan() {
                [0.0, 1.0]
            } else if self.scale == 0.0 {
                [0.0, 0.0]
            } else {
                [
                    ((value / self.largest - self.mean) * self.scale) as f32,
                    0.0,
                ]
            }
        };
        let rows = values.iter().map(row);
        rows.flat_map(|row| row.into_iter().take(self.width))
            .collect()
    }
}

fn codes_side_by_side(rows: usize, parts: &[Field]) -> Result<Field, DataError> {
    let columns: Option<Vec<_>> = parts
        .iter()
        .map(|part| Some((part.code_sizes().len(), part.as_codes()?)))
        .collect();
    if let Some(columns) = columns {
        let codes = (0..rows).flat_map(|row| {
            columns
                .iter()
                .flat_map(move |(width, codes)| &codes[row * width..][..*width])
        });
        return Field::codes(
            parts.iter().flat_map(Field::code_sizes).copied(),
            codes.copied().collect(),
        );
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
