//! Where readers put the arrays that grow with the size of a file: in memory, or in a graph store.

use std::path::Path;

use burn_gnn_graph::{Nodes, Shared, Topology};

use crate::{
    DataError, Field,
    file::{Element, Input},
    graph::{Storage, check_whole_rows},
};

/// An array that grows at its end.
pub trait Append<T, Whole = Shared<T>> {
    fn push(&mut self, values: &[T]) -> Result<(), DataError>;

    fn finish(self: Box<Self>) -> Result<Whole, DataError>;
}

pub trait Sink {
    /// Integer ids below this are looked up in an array, which is several times faster than hashing.
    const DIRECT_IDS: usize;

    fn open(&self, path: &Path) -> Result<Input, DataError>;

    /// How much of a file to parse at once.
    fn part_bytes(&self) -> usize;

    fn values<T: Element>(&self, width: usize) -> Result<Box<dyn Append<T> + '_>, DataError>;

    fn feature_rows(&self, width: usize) -> Result<Box<dyn Append<f32, Field> + '_>, DataError>;

    fn topology(&self, nodes: Nodes, edges: impl Iterator<Item = (u32, u32)>) -> Result<Topology, DataError>;

    fn copy<T: Element>(&self, values: &[T], width: usize) -> Result<Shared<T>, DataError> {
        let mut array = self.values(width)?;
        array.push(values)?;
        array.finish()
    }

    /// Builds features of this shape in chunks. `compute` takes row indices and returns the values of those rows.
    fn computed(&self, [rows, width]: [usize; 2], compute: impl Fn(&[u32]) -> Vec<f32>) -> Result<Field, DataError> {
        let mut features = self.feature_rows(width)?;
        let run = self.part_bytes().div_ceil(width.max(1) * size_of::<f32>());
        for first in (0..rows).step_by(run) {
            let asked = Vec::from_iter(first as u32..rows.min(first + run) as u32);
            features.push(&compute(&asked))?;
        }
        features.finish()
    }

    /// Gathers these rows of a field, in this order. The index one past the last row gives a row of missing values.
    fn arranged(&self, field: &Field, rows: &[u32]) -> Result<Field, DataError> {
        let (count, width) = (field.rows(), field.width());
        if rows.iter().copied().eq(0..count as u32) {
            return Ok(field.clone());
        }
        if let Storage::Stored { .. } = field.storage() {
            return self.computed([rows.len(), width], |asked| {
                let mut values = Vec::with_capacity(asked.len() * width);
                for row in asked.iter().map(|&at| rows[at as usize]) {
                    if (row as usize) < count {
                        values.extend_from_slice(&field.select(&[row]).to_floats());
                    } else {
                        values.resize(values.len() + width, 0.0);
                    }
                }
                values
            });
        }
        // One column at a time fits in memory.
        Field::checked(match field.arranged(rows)?.storage().clone() {
            Storage::Numbers(values) => Storage::Numbers(self.copy(&values, 1)?),
            Storage::Codes { sizes, names, codes } => {
                Storage::Codes { codes: self.copy(&codes, sizes.len())?, sizes, names }
            }
            other => other,
        })
    }
}

pub struct Memory;

impl Sink for Memory {
    const DIRECT_IDS: usize = 1 << 22;

    fn open(&self, path: &Path) -> Result<Input, DataError> {
        Input::in_memory(path)
    }

    fn part_bytes(&self) -> usize {
        1 << 20
    }

    fn values<T: Element>(&self, _: usize) -> Result<Box<dyn Append<T> + '_>, DataError> {
        Ok(Box::new(Vec::new()))
    }

    fn feature_rows(&self, width: usize) -> Result<Box<dyn Append<f32, Field> + '_>, DataError> {
        check_whole_rows(0, width)?;
        Ok(Box::new(Floats { width, values: Vec::new() }))
    }

    fn topology(&self, nodes: Nodes, edges: impl Iterator<Item = (u32, u32)>) -> Result<Topology, DataError> {
        Ok(Topology::from_edges(nodes, edges)?)
    }
}

impl<T: Element> Append<T> for Vec<T> {
    fn push(&mut self, values: &[T]) -> Result<(), DataError> {
        self.extend_from_slice(values);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Shared<T>, DataError> {
        self.shrink_to_fit();
        Ok((*self).into())
    }
}

struct Floats {
    width: usize,
    values: Vec<f32>,
}

impl Append<f32, Field> for Floats {
    fn push(&mut self, rows: &[f32]) -> Result<(), DataError> {
        self.values.extend_from_slice(rows);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Field, DataError> {
        self.values.shrink_to_fit();
        Field::floats(self.width, self.values)
    }
}
