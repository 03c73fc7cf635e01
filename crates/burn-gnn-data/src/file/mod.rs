//! Files as bytes or as text, and the values in their cells.

mod input;
mod npy;
mod numbers;
mod times;

use std::{io, path::Path};

#[cfg(feature = "download")]
pub use input::unpacked;
pub use input::{Input, bytes, read_up_to, text};
pub use npy::{Element, NPY_HEADER_BYTES, npy_header};
pub use numbers::{Amount, DecimalMark, is_missing, is_missing_number, is_number, parse_number};
pub use times::{is_date, parse_time};

use crate::DataError;

pub fn blame(path: &Path) -> impl Fn(String) -> DataError + Copy {
    move |cause| DataError::file(path, cause)
}

pub fn blame_line(path: &Path, line: usize) -> impl Fn(String) -> DataError + Copy {
    move |cause| DataError::File { path: path.into(), line: Some(line), cause }
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> DataError + Copy {
    move |cause| match cause.raw_os_error() {
        Some(_) => DataError::io(path)(cause),
        None => DataError::file(path, format!("it is damaged or cut short: {cause}")),
    }
}

/// A file's name in lower case and without `.gz`.
pub fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.to_lowercase().trim_end_matches(".gz").into()
}
