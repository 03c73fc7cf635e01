//! A database's schema as a TOML file.

use std::{fs::File, io, path::Path};

use burn_gnn::data::{Schema, write_file};
use encoding_rs_io::DecodeReaderBytes;

use crate::{Failure, table_flags::TableFlags};

const PREFACE: &str = "\
# Proposed from the names and the first rows of the tables. Check it before you train:
#
# - A label sees only the rows whose time is before its own. A table without a time is always seen whole.
# - Move to `ignore` any column that is filled in or updated after its row's time, such as a customer's total to date.
#
# key           The primary key
# foreign_keys  For each column, the table that it points to
# time          The column with the time at which a row became known
# time_from     A foreign key. A row takes its time from the row that it points to
# time_offset   A number that is added to the times. For dates it is in seconds
# timeless      true if all rows are known from the start, although they point to rows that have times
# short_rows    true if rows may end early, because their last values are missing
# numbers, heavy_tailed, categories, dates, ignore    The kinds of the other columns

";

pub fn read(path: &Path) -> Result<Schema, Failure> {
    let text = File::open(path).and_then(|file| io::read_to_string(DecodeReaderBytes::new(file)));
    let text = text.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(toml::from_str(&text).map_err(|cause| format!("{}: {cause}", path.display()))?)
}

pub fn write(path: &Path, schema: &Schema) -> Result<(), Failure> {
    let text = format!("{PREFACE}{}", toml::to_string(schema)?);
    Ok(write_file(path, |file| file.write_all(text.as_bytes()))?)
}

/// The schema that is detected for a path, if it is a folder of tables that foreign keys join.
pub fn of_database(path: &Path, flags: &TableFlags) -> Option<Schema> {
    let schema = flags.database_reader(path).detect_schema().ok()?;
    schema.tables.values().any(|table| !table.foreign_keys.is_empty()).then_some(schema)
}
