//! Writes a table as Parquet or Arrow, one record batch at a time.

use std::{io::Write, iter, mem, sync::Arc};

use arrow::{
    array::{ArrayRef, Float32Builder, Float64Builder, ListBuilder, RecordBatch, StringBuilder, UInt32Builder},
    error::ArrowError,
    ipc::writer::FileWriter,
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::cell::{Cell, CellType, Header};

/// A record batch ends with the row that brings it to this many values.
const BATCH_VALUES: usize = 1 << 20;
/// A Parquet row group, which the writer holds in memory, ends with the batch that brings it to this many bytes.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub(super) fn write_parquet<'a>(
    file: &mut dyn Write,
    header: &Header,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Result<(), ArrowError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // The writer needs a target that is `Send`, so its bytes pass through a buffer.
    let mut writer = ArrowWriter::try_new(Vec::new(), next_batch(header, iter::empty())?.schema(), Some(properties))?;
    for batch in batches(header, rows) {
        writer.write(&batch?)?;
        if writer.memory_size() >= ROW_GROUP_BYTES {
            writer.flush()?;
        }
        file.write_all(&mem::take(writer.inner_mut()))?;
    }
    Ok(file.write_all(&writer.into_inner()?)?)
}

pub(super) fn write_arrow<'a>(
    file: &mut dyn Write,
    header: &Header,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Result<(), ArrowError> {
    let mut writer = FileWriter::try_new(file, &next_batch(header, iter::empty())?.schema())?;
    batches(header, rows).try_for_each(|batch| writer.write(&batch?))?;
    writer.finish()
}

fn batches<'a>(
    header: &Header,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> impl Iterator<Item = Result<RecordBatch, ArrowError>> {
    let mut rows = rows.peekable();
    iter::from_fn(move || rows.peek().is_some().then(|| next_batch(header, &mut rows)))
}

fn next_batch<'a>(header: &Header, mut rows: impl Iterator<Item = Vec<Cell<'a>>>) -> Result<RecordBatch, ArrowError> {
    let (mut builders, mut values) = (Vec::from_iter(header.iter().map(|(_, kind)| Builder::new(*kind))), 0);
    while values < BATCH_VALUES
        && let Some(row) = rows.next()
    {
        values += builders.iter_mut().zip(row).map(|(builder, cell)| builder.append(cell)).sum::<usize>();
    }
    // Every batch must have the same schema, whether or not it has a missing value.
    let columns = header.iter().zip(builders).map(|((name, _), builder)| (name, builder.finish(), true));
    RecordBatch::try_from_iter_with_nullable(columns)
}

enum Builder {
    Text(StringBuilder),
    F32(Float32Builder),
    F64(Float64Builder),
    Vector(ListBuilder<Float32Builder>),
    Indices(ListBuilder<UInt32Builder>),
}

impl Builder {
    fn new(kind: CellType) -> Self {
        match kind {
            CellType::Text => Self::Text(StringBuilder::new()),
            CellType::F32 => Self::F32(Float32Builder::new()),
            CellType::F64 => Self::F64(Float64Builder::new()),
            CellType::Vector => Self::Vector(ListBuilder::default()),
            CellType::Indices => Self::Indices(ListBuilder::default()),
        }
    }

    /// Returns the number of values in the cell, which is at least 1.
    fn append(&mut self, cell: Cell) -> usize {
        match (self, cell) {
            (Self::Text(column), Cell::Text(text)) => column.append_value(text),
            (Self::F32(column), Cell::F32(number)) => column.append_value(number),
            (Self::F64(column), Cell::F64(number)) => column.append_option((!number.is_nan()).then_some(number)),
            (Self::Vector(column), Cell::Vector(values)) => {
                column.append_value(values.iter().copied().map(Some));
                return values.len().max(1);
            }
            (Self::Indices(column), Cell::Indices(values)) => {
                column.append_value(values.iter().copied().map(Some));
                return values.len().max(1);
            }
            _ => unreachable!("a cell has the type of its column"),
        }
        1
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Text(mut column) => Arc::new(column.finish()),
            Self::F32(mut column) => Arc::new(column.finish()),
            Self::F64(mut column) => Arc::new(column.finish()),
            Self::Vector(mut column) => Arc::new(column.finish()),
            Self::Indices(mut column) => Arc::new(column.finish()),
        }
    }
}
