//! Notes on how a reader interpreted each file, column and array.

use std::{
    cell::RefCell,
    fmt,
    path::{Path, PathBuf},
};

use crate::DataError;

/// A note on how a reader interpreted a file, or one of its columns or arrays.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// The file or folder.
    pub path: PathBuf,
    /// The interpretation, such as `column "w": the weights`.
    pub text: String,
    /// Whether the note is a warning that data was left unused although you did not ask to skip it.
    pub is_warning: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.text)
    }
}

#[derive(Default)]
pub struct Notes(pub RefCell<Vec<Note>>);

impl Notes {
    /// Runs a reader whose API returns no notes, and prints its warnings to standard error.
    pub fn aloud<T>(read: impl FnOnce(&Self) -> Result<T, DataError>) -> Result<T, DataError> {
        let notes = Self::default();
        let found = read(&notes)?;
        let warnings = notes.0.take().into_iter().filter(|note| note.is_warning);
        warnings.for_each(|note| eprintln!("warning: {note}"));
        Ok(found)
    }

    pub fn add(&self, path: &Path, text: impl ToString) {
        self.push(path, text.to_string(), false);
    }

    pub fn warn(&self, path: &Path, text: impl ToString) {
        self.push(path, text.to_string(), true);
    }

    fn push(&self, path: &Path, text: String, is_warning: bool) {
        let path = path.into();
        self.0.borrow_mut().push(Note { path, text, is_warning });
    }
}
