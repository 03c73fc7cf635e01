use std::fmt;

use half::{bf16, f16, vec::HalfFloatVecExt};

use super::{ArrayWriter, StoreWriter};
use crate::{
    DataError, Field, Precision,
    graph::{Storage, StoredFeatures, check_whole_rows},
};

/// Writes a feature matrix to a graph store in chunks of rows. [`StoreWriter::features`] creates one.
pub struct FeatureWriter<'a> {
    width: usize,
    rows: usize,
    array: Array<'a>,
}

enum Array<'a> {
    F32(ArrayWriter<'a, f32>),
    F16(ArrayWriter<'a, f16>),
    Bf16(ArrayWriter<'a, bf16>),
}

impl<'a> FeatureWriter<'a> {
    pub(super) fn new(store: &'a StoreWriter, width: usize) -> Result<Self, DataError> {
        check_whole_rows(0, width)?;
        let array = match store.precision {
            Precision::F32 => Array::F32(store.array(width)?),
            Precision::F16 => Array::F16(store.array(width)?),
            Precision::Bf16 => Array::Bf16(store.array(width)?),
        };
        Ok(Self { width, rows: 0, array })
    }

    /// Appends whole rows, given in row-major order.
    ///
    /// Returns an error if any value is not finite or is out of range for the store's precision. None of the rows are
    /// written in that case.
    pub fn push(&mut self, rows: &[f32]) -> Result<(), DataError> {
        check_whole_rows(rows.len(), self.width)?;
        let (largest, needed) = match self.array {
            Array::F32(_) => (f32::MAX, "finite"),
            Array::F16(_) => (f16::MAX.to_f32(), "within f16's limit of 65,504; store them as bf16 or f32"),
            Array::Bf16(_) => (bf16::MAX.to_f32(), "within the range of bf16"),
        };
        let fits = |value: &f32| value.abs() <= largest;
        if let Some(at) = rows.iter().position(|value| !fits(value)) {
            let (row, value) = (self.rows + at / self.width, rows[at]);
            let needed = if value.is_finite() { needed } else { "finite" };
            return Err(DataError::Invalid(format!("row {row} has {value}, but features must be {needed}")));
        }
        self.rows += rows.len() / self.width;
        match &mut self.array {
            Array::F32(array) => array.push(rows),
            Array::F16(array) => array.push(&Vec::from_f32_slice(rows)),
            Array::Bf16(array) => array.push(&Vec::from_f32_slice(rows)),
        }
    }

    /// Completes the matrix, and returns it as a field that stays on disk.
    pub fn finish(self) -> Result<Field, DataError> {
        let values = match self.array {
            Array::F32(array) => StoredFeatures::F32(array.finish()?),
            Array::F16(array) => StoredFeatures::F16(array.finish()?),
            Array::Bf16(array) => StoredFeatures::Bf16(array.finish()?),
        };
        Field::checked(Storage::Stored { width: self.width, values })
    }
}

impl fmt::Debug for FeatureWriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FeatureWriter[{}, {}]", self.rows, self.width)
    }
}
