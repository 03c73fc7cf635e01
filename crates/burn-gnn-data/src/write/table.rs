//! Writes rows of cells in the format that a path's extension names.

use std::{
    io::{self, Write},
    path::Path,
};

use super::{
    cell::{Cell, Header},
    write_file,
};
use crate::DataError;

pub(super) fn write_rows<'a>(
    path: &Path,
    header: &Header,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Result<(), DataError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    write_file(path, |file| match extension.to_str() {
        Some("jsonl") => write_json(file, header, rows, ["", "\n", "\n"]),
        Some("json") => write_json(file, header, rows, ["[", ",\n", "]\n"]),
        #[cfg(feature = "parquet")]
        Some("parquet") => super::columnar::write_parquet(file, header, rows).map_err(io::Error::other),
        #[cfg(feature = "parquet")]
        Some("arrow" | "feather") => super::columnar::write_arrow(file, header, rows).map_err(io::Error::other),
        #[cfg(not(feature = "parquet"))]
        Some("parquet" | "arrow" | "feather") => Err(io::Error::other("its format needs the Cargo feature `parquet`")),
        _ => write_csv(file, header, rows),
    })
}

fn write_json<'a>(
    file: &mut dyn Write,
    header: &Header,
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
    [start, between, end]: [&str; 3],
) -> io::Result<()> {
    file.write_all(start.as_bytes())?;
    for (number, row) in rows.enumerate() {
        if number > 0 {
            file.write_all(between.as_bytes())?;
        }
        let mut serializer = serde_json::Serializer::new(&mut *file);
        serde::Serializer::collect_map(&mut serializer, header.iter().map(|(name, _)| name).zip(row))?;
    }
    file.write_all(end.as_bytes())
}

fn write_csv<'a>(file: &mut dyn Write, header: &Header, rows: impl Iterator<Item = Vec<Cell<'a>>>) -> io::Result<()> {
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(header.iter().map(|(name, _)| as_text(name)))?;
    for row in rows {
        writer.write_record(row.iter().map(|cell| match cell {
            Cell::Text(text) => as_text(text),
            Cell::F32(number) => number.to_string(),
            Cell::F64(number) if number.is_nan() => String::new(),
            Cell::F64(number) => number.to_string(),
            Cell::Vector(values) => format!("{values:?}"),
            Cell::Indices(values) => format!("{values:?}"),
        }))?;
    }
    writer.flush()
}

fn as_text(text: &str) -> String {
    let is_number = text
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()) && rest.parse::<f64>().is_ok());
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{text}") } else { text.into() }
}
