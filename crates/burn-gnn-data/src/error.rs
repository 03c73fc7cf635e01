use std::{io, path::PathBuf};

use burn_gnn_graph::GraphError;

/// An error from reading, building, downloading or writing graph data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DataError {
    /// A file or folder could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// A file's contents are invalid or ambiguous.
    #[error("{}{}: {cause}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The line number, counted from 1, if the error is on one line. For Parquet and Arrow it is the row number.
        line: Option<usize>,
        /// What is wrong.
        cause: String,
    },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// A download failed, or its contents were not the expected ones.
    #[error("cannot download {url}: {cause}; you can download the files yourself and pass their folder instead")]
    #[non_exhaustive]
    Download {
        /// The URL.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// An argument is invalid, or the parts of a data set are inconsistent with each other.
    #[error("{0}")]
    Invalid(String),
    /// The graph could not be built.
    #[error(transparent)]
    Graph(#[from] GraphError),
}

impl DataError {
    pub(crate) fn file(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::File { path: path.into(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn write(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Write { path: path.into(), cause }
    }

    /// Adds the file's path to the error, unless the error already has a path.
    pub(crate) fn within(self, path: impl Into<PathBuf>) -> Self {
        match self {
            Self::Invalid(_) | Self::Graph(_) => Self::file(path, self),
            named => named,
        }
    }

    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}

/// Returns early with the formatted text, turned into an error by `$wrap`, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $wrap:expr, $($message:tt)+) => {
        if !$condition {
            return Err($wrap(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Formats a user's text for a message: quoted, escaped and truncated.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Formats the first few names of a list for a message.
pub(crate) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut shown: Vec<String> = names.into_iter().take(SHOWN + 1).map(|name| quoted(name.as_ref())).collect();
    if let Some(last) = shown.get_mut(SHOWN) {
        *last = "...".into();
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

/// Names a setting in a message, both as a method of the library and as a flag of the command.
pub(crate) fn setting(method: &str, flag: &str) -> String {
    format!("`{method}` (or `{flag}`)")
}
