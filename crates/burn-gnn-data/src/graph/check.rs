//! Validation of a field's contents, whether they come from a caller or from a store.

use super::{Storage, UNKNOWN};
use crate::{DataError, error::ensure, limits::MAX_CODES};

pub(super) fn storage(storage: &Storage) -> Result<(), DataError> {
    match storage {
        Storage::Floats { width, values } => check_whole_rows(values.len(), *width),
        Storage::Stored { width, values } => check_whole_rows(values.len(), *width),
        Storage::Numbers(_) => Ok(()),
        Storage::Codes { sizes, names, codes } => {
            check_whole_rows(codes.len(), sizes.len())?;
            check_vocabulary(sizes.iter().copied().fold(0, usize::saturating_add))?;
            ensure!(
                names.as_ref().is_none_or(|names| **sizes == [names.len()]),
                DataError::Invalid,
                "the number of category names does not match the size of the vocabulary"
            );
            for (row, codes) in codes.chunks_exact(sizes.len()).enumerate() {
                let mut codes = (codes.iter().zip(&**sizes)).filter(|(code, _)| **code != UNKNOWN);
                codes.try_for_each(|(&code, &size)| check_code(row, code, size))?;
            }
            Ok(())
        }
        Storage::Lists { size: [size], offsets, codes } => {
            check_vocabulary(*size)?;
            ensure!(
                offsets.is_sorted() && offsets.last() == Some(&(codes.len() as u64)),
                DataError::Invalid,
                "the list offsets must be sorted, and end at the total length of the lists"
            );
            for (row, ends) in offsets.windows(2).enumerate() {
                let mut codes = codes[ends[0] as usize..ends[1] as usize].iter();
                codes.try_for_each(|&code| check_code(row, code, *size))?;
            }
            Ok(())
        }
    }
}

/// Rejects `UNKNOWN`, which only a fitted encoding may produce. From any other source, that value is a -1 that was cast
/// to `u32`.
pub(super) fn known(codes: &[u32]) -> Result<(), DataError> {
    match codes.iter().position(|&code| code == UNKNOWN) {
        Some(at) => Err(DataError::Invalid(format!(
            "the category index at position {at} is {UNKNOWN}, which is out of range; it may be a -1 cast to u32"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn check_whole_rows(count: usize, width: usize) -> Result<(), DataError> {
    ensure!(
        width > 0 && count.is_multiple_of(width),
        DataError::Invalid,
        "{count} values do not make whole rows of width {width}"
    );
    Ok(())
}

fn check_vocabulary(size: usize) -> Result<(), DataError> {
    ensure!(size <= MAX_CODES, DataError::Invalid, "{size} categories are over the limit of {MAX_CODES}");
    Ok(())
}

fn check_code(row: usize, code: u32, size: usize) -> Result<(), DataError> {
    ensure!(
        (code as usize) < size,
        DataError::Invalid,
        "row {row} has the category index {code}, but indices must be in 0..{size}"
    );
    Ok(())
}
