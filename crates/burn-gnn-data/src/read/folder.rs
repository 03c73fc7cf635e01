//! The files of a folder, and which of them were read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Notes;
use crate::{DataError, error::listed, file};

/// What a folder holds, apart from hidden files and documents.
pub struct Folder<'a> {
    pub path: PathBuf,
    /// The entries, sorted by [`file::name`]. If a file exists both plain and compressed with gzip, only the plain one
    /// is listed.
    pub entries: Vec<(String, PathBuf)>,
    pub notes: &'a Notes,
}

impl<'a> Folder<'a> {
    pub fn open(path: &Path, notes: &'a Notes) -> Result<Self, DataError> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).map_err(DataError::io(path))? {
            let entry = entry.map_err(DataError::io(path))?.path();
            entries.push((file::name(&entry), entry));
        }
        let starts = [".", "readme", "license", "licence", "release_", "__macosx", "thumbs.db", "desktop.ini"];
        entries.retain(|(name, _)| !name.ends_with(".md") && !starts.iter().any(|start| name.starts_with(start)));
        entries.sort();
        entries.dedup_by(|later, earlier| later.0 == earlier.0);
        Ok(Self { path: path.into(), entries, notes })
    }

    /// Reads a folder, and warns on standard error of what `read` leaves unused.
    pub fn read<T>(path: &Path, read: impl FnOnce(&Folder) -> Result<T, DataError>) -> Result<T, DataError> {
        Notes::aloud(|notes| {
            let folder = Folder::open(path, notes)?;
            read(&folder).inspect(|_| folder.warn_of_unused())
        })
    }

    pub fn has(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.entries.iter().any(|(name, _)| matches(name))
    }

    /// Returns the entry whose name matches, if there is one. Several matches are an error.
    pub fn find(&self, matches: impl Fn(&str) -> bool) -> Result<Option<&Path>, DataError> {
        let mut found = self.entries.iter().filter(|(name, _)| matches(name));
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, _))) => Err(DataError::file(
                &self.path,
                format!("it has both {first} and {second}; keep each data set in its own folder"),
            )),
            (only, _) => Ok(only.map(|(_, path)| path.as_path())),
        }
    }

    pub fn require(&self, example: &str, matches: impl Fn(&str) -> bool) -> Result<&Path, DataError> {
        let found = self.find(matches)?;
        found.ok_or_else(|| DataError::file(&self.path, format!("it has no file {example}")))
    }

    /// Opens the subfolder with this name, if there is one.
    pub fn inner(&self, name: &str) -> Result<Option<Self>, DataError> {
        let name = name.to_lowercase();
        let found = self.find(|own| own == name)?.filter(|path| path.is_dir());
        found.map(|path| Self::open(path, self.notes)).transpose()
    }

    /// Warns about the files that were not used. A file counts as used once it has a note.
    pub fn warn_of_unused(&self) {
        let unused = self.unused();
        let names = unused.iter().map(|path| path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy());
        if !unused.is_empty() {
            self.notes.warn(&self.path, format!("not used: {}", listed(names)));
        }
    }

    fn unused(&self) -> Vec<PathBuf> {
        let is_used = |path: &Path| self.notes.0.borrow().iter().any(|note| note.path.starts_with(path));
        let within = |(_, path): &(String, PathBuf)| match is_used(path) {
            true => Self::open(path, self.notes).map_or_else(|_| Vec::new(), |inner| inner.unused()),
            false => vec![path.clone()],
        };
        self.entries.iter().flat_map(within).collect()
    }
}

/// Returns the file name without its extension, if the extension is that of a table format.
pub fn table_stem(name: &str) -> Option<&str> {
    let extensions = [".csv", ".tsv", ".txt", ".parquet", ".arrow", ".feather"];
    extensions.iter().find_map(|extension| name.strip_suffix(extension))
}
