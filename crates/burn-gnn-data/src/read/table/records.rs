//! Splits text into rows of cells, and tracks each row's line number.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::{error::ensure, limits::MAX_COLUMNS};

pub const COMMENT_MARKS: [char; 2] = ['#', '%'];

/// Whether text starts with what a spreadsheet writes for a formula that failed.
pub fn is_spreadsheet_error(text: &str) -> bool {
    ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"]
        .iter()
        .any(|error| text.starts_with(error))
}

/// Which lines that start with a comment's mark are skipped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comments {
    All,
    /// Skips a line unless a word follows the mark directly, as in the id `#rust`.
    Spaced,
    None,
}

/// Skips empty lines and comments, and trims cells. A space as the delimiter stands for a run of them.
pub struct Records<'a> {
    rest: &'a str,
    reader: Reader,
    unquoted: Vec<u8>,
    delimiter: u8,
    comments: Comments,
    next_line: usize,
    /// The line on which the current row starts, counted from 1.
    pub line: usize,
    /// The text from the start of the current row onwards.
    pub start: &'a str,
    pub cells: Vec<Cow<'a, str>>,
    pub follows_blank: bool,
    /// The comments just before the current row, each with its line number.
    pub skipped: Vec<(usize, &'a str)>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8, comments: Comments) -> Self {
        Self {
            rest: text,
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            unquoted: vec![0; 256],
            delimiter,
            comments,
            next_line: 1,
            line: 0,
            start: text,
            cells: Vec::new(),
            follows_blank: false,
            skipped: Vec::new(),
        }
    }

    /// The cells of one line.
    pub fn split(line: &'a str, delimiter: u8) -> Vec<Cow<'a, str>> {
        let mut records = Self::new(line, delimiter, Comments::None);
        records.advance().map_or_else(|_| Vec::new(), |_| records.cells)
    }

    /// Offsets the line numbers, for text that starts after this many lines of its file.
    pub fn after(mut self, lines: usize) -> Self {
        self.next_line += lines;
        self
    }

    /// The bytes that are left, and the number of the lines before them.
    pub fn rest(&self) -> (usize, usize) {
        (self.rest.len(), self.next_line - 1)
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool, String> {
        self.cells.clear();
        if !self.skip_to_row() {
            return Ok(false);
        }
        (self.line, self.start) = (self.next_line, self.rest);
        while !self.read_cell()? {
            ensure!(self.cells.len() < MAX_COLUMNS, String::from, "the row is over the limit of {MAX_COLUMNS} columns");
            self.skip_padding();
        }
        if self.delimiter == b' ' {
            self.cells.pop_if(|last| last.is_empty());
        }
        Ok(true)
    }

    #[inline]
    fn skip_padding(&mut self) {
        let is_padding = |&byte: &u8| byte == b' ' || (byte == b'\t' && self.delimiter != b'\t');
        self.rest = &self.rest[self.rest.bytes().take_while(is_padding).count()..];
    }

    fn skip_to_row(&mut self) -> bool {
        self.follows_blank = false;
        self.skipped.clear();
        loop {
            // Concatenated files keep their byte-order marks.
            self.rest = self.rest.trim_start_matches('\u{feff}');
            self.skip_padding();
            let is_word = |next: &u8| !next.is_ascii_whitespace() && !b"#%".contains(next);
            match self.rest.as_bytes() {
                [] => return false,
                [b'\r' | b'\n', ..] => self.follows_blank = true,
                _ if self.comments == Comments::None => return true,
                [b'#', ..] if is_spreadsheet_error(self.rest) => return true,
                [b'#' | b'%', next, ..] if self.comments == Comments::Spaced && is_word(next) => {
                    return true;
                }
                [b'#' | b'%', ..] | [b'/', b'/', b' ', ..] => {
                    let end = self.rest.find(['\r', '\n']).unwrap_or(self.rest.len());
                    self.skipped.push((self.next_line, &self.rest[..end]));
                    self.rest = &self.rest[end..];
                }
                _ => return true,
            }
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let len = if self.rest.starts_with("\r\n") { 2 } else { self.rest.len().min(1) };
        (self.rest, self.next_line) = (&self.rest[len..], self.next_line + 1);
    }

    /// Returns whether the cell ends its row.
    #[inline]
    fn read_cell(&mut self) -> Result<bool, String> {
        let (mut read, mut written) = (0, 0);
        let (len, is_last) = loop {
            let (input, output) = (&self.rest.as_bytes()[read..], &mut self.unquoted[written..]);
            let (result, consumed, produced) = self.reader.read_field(input, output);
            (read, written) = (read + consumed, written + produced);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.unquoted.resize(2 * self.unquoted.len(), 0),
                ReadFieldResult::Field { record_end } => {
                    break (read - consumed.min(1), record_end);
                }
                ReadFieldResult::End => break (read, true),
            }
        };
        let raw = self.rest[..len].trim();
        self.rest = &self.rest[len + usize::from(!is_last)..];
        if is_last {
            self.end_line();
        }
        if raw.starts_with('"') {
            // `csv_core` lets an unclosed quote swallow the rows after it.
            let breaks = raw.matches('\n').count();
            let is_closed = raw.matches('"').count().is_multiple_of(2) && (breaks == 0 || raw.ends_with('"'));
            ensure!(is_closed, String::from, "a quote is opened and not closed");
            self.next_line += breaks;
            if raw.ends_with('"') {
                let unquoted = String::from_utf8_lossy(&self.unquoted[..written]);
                self.cells.push(unquoted.trim().to_owned().into());
                return Ok(is_last);
            }
        }
        self.cells.push(raw.into());
        Ok(is_last)
    }
}
