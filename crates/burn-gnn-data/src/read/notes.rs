//! What a reader took each file, column and array for.

use std::{
    cell::RefCell,
    fmt,
    path::{Path, PathBuf},
};

use crate::DataError;

/// One thing that a reader decided about a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// The file or folder.
    pub path: PathBuf,
    /// What was decided, such as `column "w": the weights`.
    pub text: String,
    /// Whether data was left unused, without the user having asked for that.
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
    /// For readers that return no notes: their warnings go to standard error.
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
