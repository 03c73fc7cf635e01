//! A table of any size, a part at a time.

use std::{borrow::Cow, io::Read, path::Path};

use super::{Table, survey::Survey};
use crate::{
    DataError,
    error::ensure,
    read::file::{self, blame_line},
};

/// More than telling a table's layout looks at, unless its rows are very long.
const HEAD_BYTES: usize = 4 << 20;
const MAX_ROW_BYTES: usize = 64 << 20;

/// Decoded text that is taken from the front.
struct Text<'a> {
    path: &'a Path,
    reader: Box<dyn Read>,
    decoder: encoding_rs::Decoder,
    pending: String,
    lines_before: usize,
    is_whole: bool,
}

impl<'a> Text<'a> {
    fn open(path: &'a Path) -> Result<Self, DataError> {
        Ok(Self {
            path,
            reader: file::open(path)?,
            decoder: encoding_rs::UTF_8.new_decoder(),
            pending: String::new(),
            lines_before: 0,
            is_whole: false,
        })
    }

    fn read(&mut self, count: usize) -> Result<(), DataError> {
        let (mut bytes, mut limited) = (Vec::new(), self.reader.by_ref().take(count as u64));
        limited
            .read_to_end(&mut bytes)
            .map_err(file::unreadable(self.path))?;
        self.is_whole = bytes.len() < count;
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        self.pending.reserve(room.expect("the bytes are in memory"));
        let (.., is_malformed) =
            self.decoder
                .decode_to_string(&bytes, &mut self.pending, self.is_whole);
        file::check_text(&self.pending, is_malformed, self.path, self.lines_before)
    }
}

/// The start of a file, to tell its layout by.
pub fn head(path: &Path) -> Result<String, DataError> {
    let mut text = Text::open(path)?;
    text.read(HEAD_BYTES)?;
    if let Some(end) = text.pending.rfind(['\n', '\r']).filter(|_| !text.is_whole) {
        text.pending.truncate(end);
    }
    Ok(text.pending)
}

/// A first pass over the file of `head`, which settles the types of `columns` and shows `visit`
/// each row. Without such columns nothing is read.
pub fn survey(
    head: &Table,
    bytes: usize,
    columns: &[usize],
    mut visit: impl FnMut(&[Cow<str>]),
) -> Result<Vec<Survey>, DataError> {
    let mut surveys = vec![Survey::default(); head.width()];
    if !columns.is_empty() {
        in_parts(head, bytes, &[], |part| {
            let add = |cells: &[Cow<str>]| {
                columns.iter().for_each(|&at| surveys[at].add(&cells[at]));
                visit(cells);
                Ok(())
            };
            part.read_rows(add).map(drop)
        })?;
    }
    Ok(surveys)
}

/// Visits the file of `head` in parts of about `bytes`.
pub fn in_parts(
    head: &Table,
    bytes: usize,
    surveys: &[Survey],
    mut visit: impl FnMut(&Table) -> Result<(), DataError>,
) -> Result<(), DataError> {
    let mut text = Text::open(&head.path)?;
    while !text.is_whole {
        // Doubling keeps a row that is longer than a part from being parsed over and over.
        text.read(bytes.max(text.pending.len()))?;
        if head.has_spaces_between() && text.pending.contains('\t') {
            text.pending = text.pending.replace('\t', " ");
        }
        let (len, lines) = match text.is_whole {
            true => (text.pending.len(), 0),
            false => whole_rows(head, &text.pending),
        };
        visit(&head.part(&text.pending[..len], text.lines_before, surveys))?;
        text.pending.drain(..len);
        text.lines_before += lines;
        ensure!(
            text.pending.len() <= MAX_ROW_BYTES,
            blame_line(&head.path, text.lines_before + 1),
            "a quote is opened and not closed, or a row is over {MAX_ROW_BYTES} bytes"
        );
    }
    Ok(())
}

/// The bytes and the lines of the rows that no further text could change.
fn whole_rows(head: &Table, text: &str) -> (usize, usize) {
    // A carriage return at the very end may be half of a line break.
    let last_break = text.trim_end_matches('\r').rfind(['\n', '\r']);
    let text = &text[..last_break.map_or(0, |at| at + 1)];
    if !text.contains('"') {
        let count = |byte: u8| text.bytes().filter(|&own| own == byte).count();
        let lone_returns = match count(b'\r') {
            0 => 0,
            returns => returns - text.matches("\r\n").count(),
        };
        return (text.len(), count(b'\n') + lone_returns);
    }
    // Only parsing tells whether a line break is within quotes. The last row may be cut short.
    let (mut records, mut whole) = (head.records(text), (0, 0));
    while records.advance() == Ok(true) && !records.rest().0.is_empty() {
        let (rest, lines) = records.rest();
        whole = (text.len() - rest.len(), lines);
    }
    whole
}
