//! Reads Parquet and Arrow files one record batch at a time. The column types come from the file's schema.

use std::{
    borrow::Cow,
    fs::File,
    io::{Cursor, Read, Seek},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatchReader},
    compute::cast,
    datatypes::{DataType, Float64Type, TimeUnit},
    error::ArrowError,
    ipc::{
        Buffer,
        reader::{FileReader, StreamReader},
        root_as_message,
    },
    util::display::{ArrayFormatter, FormatOptions},
};
use bytes::Bytes;
use parquet::{arrow::arrow_reader::ParquetRecordBatchReaderBuilder, file::reader::ChunkReader};

use super::{Declared, Rows, Source, Visit};
use crate::{
    DataError,
    error::quoted,
    file::{Input, blame},
    limits::unpacked_bytes,
    read::Signature,
};

struct Batches {
    input: Input,
    format: Signature,
}

pub(super) fn open(input: &Input, format: Signature) -> Result<Source, DataError> {
    let batches = Batches { input: input.clone(), format };
    let schema = guarded(|| batches.reader()).map_err(|error| batches.blame(error))?.schema();
    let columns = schema.fields().iter();
    let (header, types) = columns.map(|column| (column.name().clone(), declared(column.data_type()))).unzip();
    let description = format!("a table in {format:?}, with the file's own types");
    Ok(Source { types: Some(types), ..Source::named(batches, header, description) })
}

/// Turns a panic into an error, because the Arrow and Parquet crates panic on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T, ArrowError>) -> Result<T, ArrowError> {
    let panicked = |_| Err(ArrowError::ParseError("it is damaged".into()));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(panicked)
}

fn declared(kind: &DataType) -> Declared {
    use DataType::{Boolean, Date32, Date64, Dictionary, Duration, FixedSizeList, LargeList, List, Null, Timestamp};
    match kind {
        Date32 | Date64 | Timestamp(..) => Declared::Times,
        Duration(_) => Declared::Numbers,
        Boolean | Null | Dictionary(..) => Declared::Text,
        List(item) | LargeList(item) | FixedSizeList(item, _) if item.data_type().is_numeric() => Declared::Lists,
        _ if kind.is_numeric() => Declared::Numbers,
        _ if kind.is_string() => Declared::Text,
        _ => Declared::Unreadable,
    }
}

/// Converts timestamps to seconds since 1970 in UTC, and durations to seconds.
fn in_seconds(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let ticks_per_second = match column.data_type() {
        DataType::Date32 => return in_seconds(&cast(column, &DataType::Date64)?),
        DataType::Date64 => 1e3,
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => match unit {
            TimeUnit::Second => 1.0,
            TimeUnit::Millisecond => 1e3,
            TimeUnit::Microsecond => 1e6,
            TimeUnit::Nanosecond => 1e9,
        },
        _ => return Ok(column.clone()),
    };
    let ticks = cast(column, &DataType::Int64)?;
    // Whole seconds are split off first, since nanoseconds since 1970 do not fit an f64.
    let per_second = ticks_per_second as i64;
    let seconds = |ticks: i64| (ticks / per_second) as f64 + (ticks % per_second) as f64 / ticks_per_second;
    Ok(Arc::new(ticks.as_primitive::<arrow::datatypes::Int64Type>().unary::<_, Float64Type>(seconds)))
}

impl Batches {
    fn reader(&self) -> Result<Box<dyn RecordBatchReader>, ArrowError> {
        struct Held(Arc<Vec<u8>>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let held = self.input.held().map(|bytes| Bytes::from_owner(Held(bytes.clone())));
        match (self.format, held) {
            (Signature::Parquet, Some(bytes)) => parquet(unpacked_bytes(bytes.len() as u64), bytes),
            (Signature::Parquet, None) => parquet(u64::MAX, File::open(&self.input.path)?),
            (_, Some(bytes)) => {
                check_size(unpacked_ipc_bytes(&bytes), unpacked_bytes(bytes.len() as u64))?;
                ipc(Cursor::new(bytes))
            }
            (_, None) => ipc(File::open(&self.input.path)?),
        }
    }

    fn blame(&self, error: ArrowError) -> DataError {
        blame(&self.input.path)(match error {
            ArrowError::MemoryError(cause) => cause,
            other => format!("it cannot be read as {:?}: {other}", self.format),
        })
    }
}

/// Opens a Parquet file after checking its number of values. Runs of equal values take almost no space, so the file's
/// size does not bound its number of rows.
fn parquet(most_bytes: u64, file: impl ChunkReader + 'static) -> Result<Box<dyn RecordBatchReader>, ArrowError> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let chunks = builder.metadata().row_groups().iter().flat_map(|group| group.columns());
    let values = chunks.fold(0u64, |sum, chunk| sum.saturating_add(chunk.num_values() as u64));
    check_size(values.saturating_mul(size_of::<f32>() as u64), most_bytes)?;
    Ok(Box::new(builder.build()?))
}

fn check_size(bytes: u64, limit: u64) -> Result<(), ArrowError> {
    let cause = || {
        format!(
            "it is too large: its {bytes} bytes after decompression are over the limit of {limit}; \
             convert it to a store (`--store`)"
        )
    };
    if bytes > limit { Err(ArrowError::MemoryError(cause())) } else { Ok(()) }
}

/// The total decompressed size that an Arrow file's buffers declare. The Arrow crate allocates this much without
/// checking it.
fn unpacked_ipc_bytes(file: &[u8]) -> u64 {
    let start = file.windows(4).position(|bytes| bytes == [0xff; 4]).unwrap_or(0);
    let mut rest = &file[start..];
    let next_message = || {
        let length = u32::from_le_bytes(*rest.split_off(..8)?.last_chunk()?);
        let message = root_as_message(rest.split_off(..length as usize)?).ok()?;
        let body = rest.split_off(..usize::try_from(message.bodyLength()).ok()?)?;
        let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
        let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        let stated = |buffer: &Buffer| {
            let first = body.get(usize::try_from(buffer.offset()).ok()?..).filter(|_| buffer.length() > 0)?;
            u64::try_from(i64::from_le_bytes(*first.first_chunk()?)).ok()
        };
        Some(buffers.into_iter().flatten().filter_map(stated).fold(0, u64::saturating_add))
    };
    std::iter::from_fn(next_message).fold(0, u64::saturating_add)
}

fn ipc(mut file: impl Read + Seek + 'static) -> Result<Box<dyn RecordBatchReader>, ArrowError> {
    let mut start = [0; 6];
    file.read_exact(&mut start)?;
    file.rewind()?;
    Ok(match &start {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None)?),
        _ => Box::new(StreamReader::try_new_buffered(file, None)?),
    })
}

impl Rows for Batches {
    /// Each number is given as the shortest text that reads back exactly, and a row's line is its number from 1.
    fn scan(&self, visit: Visit) -> Result<(), DataError> {
        let (damaged, style) = (|error| self.blame(error), FormatOptions::new().with_null(""));
        let (mut line, mut texts) = (0, Vec::new());
        let mut reader = guarded(|| self.reader()).map_err(damaged)?;
        while let Some(batch) = guarded(|| reader.next().transpose()).map_err(damaged)? {
            let columns = batch.columns().iter().map(in_seconds).collect::<Result<Vec<_>, _>>().map_err(damaged)?;
            let mut formatters = Vec::new();
            for column in &columns {
                let is_readable = declared(column.data_type()) != Declared::Unreadable;
                formatters.push(
                    is_readable
                        .then(|| ArrayFormatter::try_new(column, &style))
                        .transpose()
                        .map_err(damaged)?,
                );
            }
            texts.resize(columns.len(), String::new());
            for row in 0..batch.num_rows() {
                for (at, (text, formatter)) in texts.iter_mut().zip(&formatters).enumerate() {
                    text.clear();
                    let written = formatter.as_ref().map_or(Ok(()), |formatter| formatter.value(row).write(text));
                    let name = || quoted(batch.schema_ref().field(at).name());
                    written.map_err(|error| blame(&self.input.path)(format!("in column {}, {error}", name())))?;
                }
                line += 1;
                if !visit(line, &Vec::from_iter(texts.iter().map(Cow::from)))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
