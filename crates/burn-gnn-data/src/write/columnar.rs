//! A table of predictions as Parquet or Arrow.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float32Builder, RecordBatch, StringBuilder},
    error::ArrowError,
    ipc::writer::FileWriter,
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::cell::Cell;

/// The first `texts` columns are text, and the others f32.
pub(super) fn encode<'a>(
    is_parquet: bool,
    header: &[String],
    texts: usize,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Result<Vec<u8>, ArrowError> {
    let mut of_text = Vec::from_iter((0..texts).map(|_| StringBuilder::new()));
    let mut of_numbers = Vec::from_iter((texts..header.len()).map(|_| Float32Builder::new()));
    for (column, cell) in rows.flat_map(|row| row.into_iter().enumerate()) {
        match cell {
            Cell::Text(text) => of_text[column].append_value(text),
            Cell::Number(number) => of_numbers[column - texts].append_value(number),
        }
    }
    let of_text = of_text.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
    let of_numbers = of_numbers.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
    let batch = RecordBatch::try_from_iter(header.iter().zip(of_text.chain(of_numbers)))?;
    if is_parquet {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))?;
        writer.write(&batch)?;
        return Ok(writer.into_inner()?);
    }
    let mut writer = FileWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(&batch)?;
    writer.into_inner()
}
