//! Files as bytes or text, within the size limit, and the files of a folder.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;

use crate::{DataError, error::ensure, limits::MAX_FILE_BYTES};

/// A reader of the contents, which are unpacked if they are gzip.
pub fn unpacked<'a>(reader: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut reader = BufReader::with_capacity(1 << 16, reader);
    Ok(if reader.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(MultiGzDecoder::new(reader))
    } else {
        Box::new(reader)
    })
}

pub fn bytes(path: &Path) -> Result<Vec<u8>, DataError> {
    bytes_up_to(path, MAX_FILE_BYTES)
}

pub fn bytes_up_to(path: &Path, limit: u64) -> Result<Vec<u8>, DataError> {
    let len = fs::metadata(path).map_err(DataError::io(path))?.len();
    ensure!(
        len <= limit,
        blame(path),
        "its {len} bytes are over the limit of {limit}"
    );
    read_up_to(open(path)?, limit, path)
}

pub fn read_up_to(reader: impl Read, limit: u64, path: &Path) -> Result<Vec<u8>, DataError> {
    let (mut bytes, mut reader) = (Vec::new(), reader.take(limit));
    let damaged = unreadable(path);
    reader.read_to_end(&mut bytes).map_err(damaged)?;
    ensure!(
        reader.into_inner().read(&mut [0]).map_err(damaged)? == 0,
        blame(path),
        "unpacked, it is over the limit of {limit} bytes"
    );
    Ok(bytes)
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> DataError + Copy {
    move |cause| match cause.raw_os_error() {
        Some(_) => DataError::io(path)(cause),
        None => DataError::file(path, format!("it is damaged or cut short: {cause}")),
    }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>, DataError> {
    File::open(path)
        .and_then(unpacked)
        .map_err(DataError::io(path))
}

pub fn text(path: &Path) -> Result<String, DataError> {
    decode(&bytes(path)?, path).map(Cow::into_owned)
}

pub fn decode<'a>(bytes: &'a [u8], path: &Path) -> Result<Cow<'a, str>, DataError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    check_text(&text, is_malformed, path, 0)?;
    Ok(text)
}

/// Checks decoded text that follows some lines of its file.
pub fn check_text(
    text: &str,
    is_malformed: bool,
    path: &Path,
    lines_before: usize,
) -> Result<(), DataError> {
    let wrong = if is_malformed {
        text.find(char::REPLACEMENT_CHARACTER)
    } else {
        text.find('\0')
    };
    match wrong {
        Some(at) => Err(blame_line(
            path,
            lines_before + text[..at].matches('\n').count() + 1,
        )(
            "this is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8"
                .into(),
        )),
        None => Ok(()),
    }
}

pub fn blame(path: &Path) -> impl Fn(String) -> DataError + Copy {
    move |cause| DataError::file(path, cause)
}

pub fn blame_line(path: &Path, line: usize) -> impl Fn(String) -> DataError + Copy {
    move |cause| DataError::File {
        path: path.into(),
        line: Some(line),
        cause,
    }
}

/// The path, or the same with `.gz` if only that exists.
pub fn plain_or_packed(path: PathBuf) -> PathBuf {
    let packed = path.with_added_extension("gz");
    if !path.exists() && packed.exists() {
        packed
    } else {
        path
    }
}

/// A file's name in lower case and without `.gz`.
pub fn name(path: &Path) -> String {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    name.trim_end_matches(".gz").into()
}

/// What a folder holds, apart from hidden files.
pub struct Folder {
    pub path: PathBuf,
    /// By [`name`], with a plain file in place of its packed twin.
    pub entries: Vec<(String, PathBuf)>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, DataError> {
        let entries = fs::read_dir(path)
            .map_err(DataError::io(path))?
            .map(|entry| entry.map(|entry| (name(&entry.path()), entry.path())));
        let mut entries: Vec<_> = entries
            .collect::<Result<_, _>>()
            .map_err(DataError::io(path))?;
        entries.retain(|(name, _)| !name.starts_with('.'));
        entries.sort();
        entries.dedup_by(|later, earlier| later.0 == earlier.0);
        Ok(Self {
            path: path.into(),
            entries,
        })
    }

    pub fn has(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.entries.iter().any(|(name, _)| matches(name))
    }

    /// The one entry whose name matches, if there is any.
    pub fn find(&self, matches: impl Fn(&str) -> bool) -> Result<Option<&Path>, DataError> {
        let mut found = self.entries.iter().filter(|(name, _)| matches(name));
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, _))) => Err(DataError::file(
                &self.path,
                format!("it has both {first} and {second}; keep one data set to a folder"),
            )),
            (only, _) => Ok(only.map(|(_, path)| path.as_path())),
        }
    }

    pub fn require(
        &self,
        example: &str,
        matches: impl Fn(&str) -> bool,
    ) -> Result<&Path, DataError> {
        self.find(matches)?
            .ok_or_else(|| DataError::file(&self.path, format!("it has no file {example}")))
    }
}

/// The name without its extension, if that is one of a table's.
pub fn table_stem(name: &str) -> Option<&str> {
    [".csv", ".tsv", ".txt"]
        .iter()
        .find_map(|extension| name.strip_suffix(extension))
}
