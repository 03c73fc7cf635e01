//! The fields of a table's parts, joined on disk.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{
    DataError, Field, Fields, Names, Role, StoreWriter, graph::Storage, store::ArrayWriter,
};

pub(super) struct Spill<'a> {
    store: &'a StoreWriter,
    rows: usize,
    columns: BTreeMap<Role, Spilled<'a>>,
}

enum Spilled<'a> {
    Weights(ArrayWriter<'a, f32>),
    Numbers(ArrayWriter<'a, f64>),
    /// Numbered as they come.
    Categories(ArrayWriter<'a, u32>, IndexSet<String, RandomState>),
}

impl<'a> Spill<'a> {
    pub fn new(store: &'a StoreWriter) -> Self {
        Self {
            store,
            rows: 0,
            columns: BTreeMap::new(),
        }
    }

    /// Every part has the same columns of the same types, as one survey settled them.
    pub fn push(&mut self, part: &Fields) -> Result<(), DataError> {
        self.rows += part.rows();
        for (role, field) in part.iter() {
            if !self.columns.contains_key(role) {
                let column = Spilled::like(field, self.store)?;
                self.columns.insert(role.clone(), column);
            }
            let column = self.columns.get_mut(role);
            column.expect("it was just added").push(field)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Fields, DataError> {
        let mut fields = Fields::new(self.rows);
        for (role, column) in self.columns {
            fields.insert(role, column.finish(self.store)?)?;
        }
        Ok(fields)
    }
}

impl<'a> Spilled<'a> {
    fn like(field: &Field, store: &'a StoreWriter) -> Result<Self, DataError> {
        Ok(match field.storage() {
            Storage::Floats { .. } => Self::Weights(store.array(1)?),
            Storage::Numbers(_) => Self::Numbers(store.array(1)?),
            _ => Self::Categories(store.array(1)?, IndexSet::default()),
        })
    }

    fn push(&mut self, field: &Field) -> Result<(), DataError> {
        match self {
            Self::Weights(array) => array.push(field.as_floats().unwrap_or_default()),
            Self::Numbers(array) => array.push(field.as_numbers().unwrap_or_default()),
            Self::Categories(array, seen) => {
                let names = field.names().into_iter().flat_map(Names::iter);
                let numbers: Vec<_> = names.map(|name| seen.insert_full(name.into()).0).collect();
                let codes = field.as_codes().unwrap_or_default().iter();
                array.extend(codes.map(|&code| numbers[code as usize] as u32))
            }
        }
    }

    fn finish(self, store: &StoreWriter) -> Result<Field, DataError> {
        Field::checked(match self {
            Self::Weights(array) => Storage::Floats {
                width: 1,
                values: array.finish()?,
            },
            Self::Numbers(array) => Storage::Numbers(array.finish()?),
            Self::Categories(array, seen) => {
                let distinct = Field::categories(seen.iter().map(String::as_str))?;
                let (ranks, mut codes) = (distinct.as_codes().unwrap_or_default(), store.array(1)?);
                codes.extend(array.finish()?.iter().map(|&code| ranks[code as usize]))?;
                Storage::Codes {
                    sizes: distinct.code_sizes().into(),
                    names: distinct.names().cloned(),
                    codes: codes.finish()?,
                }
            }
        })
    }
}

/// A node file's field with its rows in the order of the nodes, on disk. A row past its end is missing.
pub(super) fn arranged(
    store: &StoreWriter,
    field: &Field,
    row_of: &[u32],
) -> Result<Field, DataError> {
    let (rows, width) = (field.rows(), field.width());
    if row_of.iter().copied().eq(0..rows as u32) {
        return Ok(field.clone());
    }
    if let Storage::Stored { .. } = field.storage() {
        return store.computed([row_of.len(), width], |nodes| {
            let mut values = Vec::with_capacity(nodes.len() * width);
            for row in nodes.iter().map(|&node| row_of[node as usize]) {
                match (row as usize) < rows {
                    true => values.extend_from_slice(&field.select(&[row]).to_floats()),
                    false => values.resize(values.len() + width, 0.0),
                }
            }
            values
        });
    }
    // One column at a time fits in memory.
    Field::checked(match field.arranged(row_of)?.storage().clone() {
        Storage::Numbers(values) => Storage::Numbers(store.copy(&values, 1)?),
        Storage::Codes {
            sizes,
            names,
            codes,
        } => Storage::Codes {
            codes: store.copy(&codes, sizes.len())?,
            sizes,
            names,
        },
        other => other,
    })
}
