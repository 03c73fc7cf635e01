//! Detects columns of times that are in different units.
//!
//! Beside dates, a table with a spreadsheet's day numbers would lie wholly in 1970, and every label would see its
//! future.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{DataError, error::ensure, file::parse_time};

/// Seconds since 1970, for the years from 1973 to beyond 5000.
pub(super) const UNIX_SECONDS: Range<f64> = 1e8..1e11;
/// Stands for the size of any date.
const DATE: f64 = 2e9;
/// Day numbers, years, `20240131` and milliseconds all differ from dates by more than this factor.
const OTHER_UNIT: f64 = 30.0;

/// The order of magnitude of a column of times.
#[derive(Debug, Clone)]
pub(super) struct TimeScale {
    /// Where the times come from.
    origin: PathBuf,
    size: f64,
}

impl TimeScale {
    /// `texts` are some of the times as they were written.
    pub fn of<'a>(origin: &Path, mut texts: impl Iterator<Item = &'a str>, times: &[f64]) -> Self {
        let largest = || times.iter().fold(0.0, |largest, time| time.abs().max(largest));
        Self {
            origin: origin.into(),
            size: if texts.any(|text| parse_time(text).is_some()) { DATE } else { largest() },
        }
    }

    pub fn is_unix(&self) -> bool {
        UNIX_SECONDS.contains(&self.size)
    }

    /// Returns an error if these times, or any of the others, are dates or Unix seconds and the rest cannot be.
    pub fn check_against(&self, others: &[Self]) -> Result<(), DataError> {
        for [unix, other] in others.iter().flat_map(|other| [[self, other], [other, self]]) {
            ensure!(
                !unix.is_unix() || other.is_unix() || (unix.size / other.size).ln().abs() < OTHER_UNIT.ln(),
                DataError::Invalid,
                "the times of {} are dates or seconds since 1970, but those of {} are numbers up to {}; give all times \
                 in the same unit",
                unix.origin.display(),
                other.origin.display(),
                other.size
            );
        }
        Ok(())
    }
}
