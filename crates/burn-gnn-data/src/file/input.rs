//! Opens, decompresses and decodes files. All readers go through this module.

use std::{
    borrow::Cow,
    fmt,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::{blame, blame_line, unreadable};
use crate::{
    DataError,
    error::ensure,
    limits::{MAX_FILE_BYTES, unpacked_bytes},
};

/// If a compressed file expands beyond this size, its full size is measured before it is held in memory.
const UNMEASURED_BYTES: u64 = 64 << 20;
/// Enough bytes to detect any format.
const START_BYTES: u64 = 1024;

/// A file that can be read several times.
#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    /// The file's contents, or `None` if it stays on disk.
    held: Option<Arc<Vec<u8>>>,
}

impl Input {
    pub fn in_memory(path: &Path) -> Result<Self, DataError> {
        Ok(Self { path: path.into(), held: Some(bytes(path, MAX_FILE_BYTES)?.into()) })
    }

    /// Leaves the file on disk, so it may have any size. A pipe can be read only once, so it is read into memory
    /// instead.
    pub fn on_disk(path: &Path) -> Result<Self, DataError> {
        if !path.is_file() {
            return Self::in_memory(path);
        }
        Ok(Self { path: path.into(), held: None })
    }

    #[cfg(feature = "parquet")]
    pub fn held(&self) -> Option<&Arc<Vec<u8>>> {
        self.held.as_ref()
    }

    pub fn open(&self) -> Result<Box<dyn Read + '_>, DataError> {
        match &self.held {
            Some(bytes) => Ok(Box::new(&bytes[..])),
            None => open(&self.path),
        }
    }

    pub fn start(&self) -> Result<Vec<u8>, DataError> {
        let mut start = Vec::new();
        let done = self.open()?.take(START_BYTES).read_to_end(&mut start);
        done.map(|_| start).map_err(unreadable(&self.path))
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, DataError> {
        match &self.held {
            Some(bytes) => Ok(bytes[..].into()),
            None => bytes(&self.path, MAX_FILE_BYTES).map(Cow::from),
        }
    }

    pub fn text(&self) -> Result<String, DataError> {
        let mut parts = self.text_parts()?;
        parts.read(usize::MAX)?;
        Ok(parts.pending)
    }

    /// The first `bytes` or so of the text.
    pub fn head(&self, bytes: usize) -> Result<String, DataError> {
        let mut parts = self.text_parts()?;
        parts.read(bytes)?;
        if let Some(end) = parts.pending.rfind(['\n', '\r']).filter(|_| !parts.is_whole) {
            parts.pending.truncate(end);
        }
        Ok(parts.pending)
    }

    /// Returns an input that holds only the first `bytes` or so of the text.
    pub fn shortened(&self, bytes: usize) -> Result<Self, DataError> {
        Ok(Self { path: self.path.clone(), held: Some(self.head(bytes)?.into_bytes().into()) })
    }

    pub fn text_parts(&self) -> Result<TextParts<'_>, DataError> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.utf8_passthru(true).strip_bom(true).build(self.open()?);
        Ok(TextParts {
            path: &self.path,
            reader: BufReader::new(Box::new(decoded)),
            pending: String::new(),
            lines_before: 0,
            is_whole: false,
        })
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// A buffer of decoded text. `read` appends to `pending`, and the caller removes text from its front.
pub struct TextParts<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read + 'a>>,
    pub pending: String,
    /// The number of lines that the caller has removed from `pending`.
    pub lines_before: usize,
    pub is_whole: bool,
}

impl TextParts<'_> {
    /// Appends `count` bytes, plus any that are needed to complete the last character.
    pub fn read(&mut self, count: usize) -> Result<(), DataError> {
        let (mut bytes, damaged) = (Vec::new(), unreadable(self.path));
        let mut limited = self.reader.by_ref().take(count as u64);
        self.is_whole = limited.read_to_end(&mut bytes).map_err(damaged)? < count;
        for _ in 1..char::MAX_LEN_UTF8 {
            if let [next @ 0x80..0xc0, ..] = *self.reader.fill_buf().map_err(damaged)? {
                bytes.push(next);
                self.reader.consume(1);
            }
        }
        let wrong = match str::from_utf8(&bytes).map(|text| (text, text.find('\0'))) {
            Ok((text, None)) => {
                self.pending.push_str(text);
                return Ok(());
            }
            Ok((_, Some(at))) => at,
            Err(error) => error.valid_up_to(),
        };
        let before = self.pending.bytes().chain(bytes[..wrong].iter().copied());
        let line = self.lines_before + before.filter(|&byte| byte == b'\n').count() + 1;
        let cause = "this is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8";
        Err(blame_line(self.path, line)(cause.into()))
    }
}

/// Wraps a reader so that gzip data is decompressed. Other data passes through unchanged.
pub fn unpacked<'a>(reader: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut reader = BufReader::with_capacity(1 << 16, reader);
    Ok(if reader.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(MultiGzDecoder::new(reader))
    } else {
        Box::new(reader)
    })
}

fn open(path: &Path) -> Result<Box<dyn Read>, DataError> {
    File::open(path).and_then(unpacked).map_err(DataError::io(path))
}

pub fn text(path: &Path) -> Result<String, DataError> {
    Input::in_memory(path)?.text()
}

/// Reads and decompresses a whole file. A file that exceeds the limit gives an error without being held in memory.
pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>, DataError> {
    let metadata = fs::metadata(path).map_err(DataError::io(path))?;
    let len = metadata.len();
    ensure!(len <= limit, blame(path), "its {len} bytes are over the limit of {limit}");
    if !metadata.is_file() {
        return read_up_to(open(path)?, limit, path);
    }
    let (mut bytes, mut reader) = (Vec::with_capacity(len as usize), open(path)?);
    let unmeasured = UNMEASURED_BYTES.max(len);
    let mut first = reader.by_ref().take(unmeasured + 1);
    if first.read_to_end(&mut bytes).map_err(unreadable(path))? as u64 <= unmeasured {
        return Ok(bytes);
    }
    drop(bytes);
    let limit = limit.min(unpacked_bytes(len));
    let rest = io::copy(&mut reader.take(limit), &mut io::sink()).map_err(unreadable(path))?;
    ensure!(
        unmeasured + rest < limit,
        blame(path),
        "it is too large: its {len} bytes decompress to a size over the limit of {limit}; \
         decompress it first, or convert it to a store (`--store`)"
    );
    read_up_to(open(path)?, limit, path)
}

pub fn read_up_to(reader: impl Read, limit: u64, path: &Path) -> Result<Vec<u8>, DataError> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    ensure!(
        bytes.len() as u64 <= limit,
        blame(path),
        "it is too large: its decompressed size is over the limit of {limit} bytes"
    );
    Ok(bytes)
}
