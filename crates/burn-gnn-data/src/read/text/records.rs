//! Text as rows of cells, each with its line.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::{error::ensure, limits::MAX_COLUMNS};

pub const COMMENT_MARKS: [char; 2] = ['#', '%'];

/// Whether text starts with what a spreadsheet writes for a formula that failed.
pub fn is_spreadsheet_error(text: &str) -> bool {
    [
        "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!",
    ]
    .iter()
    .any(|error| text.starts_with(error))
}

/// Which lines that start with a comment's mark are skipped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comments {
    All,
    /// Where no id follows the mark at once, as it does in `#rust`.
    Spaced,
}

/// Skips empty lines and comments, and trims cells. A space as the delimiter stands for a run of them.
pub struct Records<'a> {
    rest: &'a str,
    reader: Reader,
    unquoted: Vec<u8>,
    delimiter: u8,
    comments: Comments,
    next_line: usize,
    /// Where the present row starts, from 1.
    pub line: usize,
    pub cells: Vec<Cow<'a, str>>,
    /// What was skipped just before the present row.
    pub follows_blank: bool,
    pub follows_comment: Option<&'a str>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8, comments: Comments) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            rest: text,
            reader,
            unquoted: vec![0; 256],
            delimiter,
            comments,
            next_line: 1,
            line: 0,
            cells: Vec::new(),
            follows_blank: false,
            follows_comment: None,
        }
    }

    /// The same for text that follows some lines of its file.
    pub fn after(mut self, lines: usize) -> Self {
        self.next_line += lines;
        self
    }

    /// The text that is left, and the number of the lines before it.
    pub fn rest(&self) -> (&'a str, usize) {
        (self.rest, self.next_line - 1)
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool, String> {
        self.cells.clear();
        if !self.skip_to_row() {
            return Ok(false);
        }
        self.line = self.next_line;
        while !self.read_cell()? {
            ensure!(
                self.cells.len() < MAX_COLUMNS,
                String::from,
                "the row is over the limit of {MAX_COLUMNS} columns"
            );
            self.skip_padding();
        }
        if self.delimiter == b' ' {
            self.cells.pop_if(|last| last.is_empty());
        }
        Ok(true)
    }

    #[inline]
    fn skip_padding(&mut self) {
        let padding = self
            .rest
            .bytes()
            .take_while(|&byte| byte == b' ' || (byte == b'\t' && self.delimiter != b'\t'))
            .count();
        self.rest = &self.rest[padding..];
    }

    fn skip_to_row(&mut self) -> bool {
        (self.follows_blank, self.follows_comment) = (false, None);
        loop {
            self.skip_padding();
            match self.rest.as_bytes() {
                [] => return false,
                [b'\r' | b'\n', ..] => self.follows_blank = true,
                [b'#', ..] if is_spreadsheet_error(self.rest) => return true,
                [b'#' | b'%', next, ..]
                    if self.comments == Comments::Spaced
                        && !next.is_ascii_whitespace()
                        && !b"#%".contains(next) =>
                {
                    return true;
                }
                [b'#' | b'%', ..] | [b'/', b'/', b' ', ..] => {
                    let (comment, rest) = self
                        .rest
                        .split_at(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
                    (self.follows_comment, self.rest) = (Some(comment), rest);
                }
                _ => return true,
            }
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let len = if self.rest.starts_with("\r\n") {
            2
        } else {
            self.rest.len().min(1)
        };
        (self.rest, self.next_line) = (&self.rest[len..], self.next_line + 1);
    }

    /// Returns whether the cell ends its row.
    #[inline]
    fn read_cell(&mut self) -> Result<bool, String> {
        let len = if self.rest.starts_with('"') {
            self.read_quoted()?
        } else {
            // Most cells have no quotes, and are borrowed as they stand.
            let len = self
                .rest
                .bytes()
                .position(|byte| byte == self.delimiter || byte == b'\n' || byte == b'\r')
                .unwrap_or(self.rest.len());
            let cell = &self.rest[..len];
            let is_bare = cell
                .bytes()
                .next()
                .zip(cell.bytes().next_back())
                .is_some_and(|(first, last)| first.is_ascii_graphic() && last.is_ascii_graphic());
            self.cells
                .push(if is_bare { cell } else { cell.trim() }.into());
            len
        };
        let is_last = self.rest.as_bytes().get(len) != Some(&self.delimiter);
        self.rest = &self.rest[len + usize::from(!is_last)..];
        if is_last {
            self.end_line();
        }
        Ok(is_last)
    }

    /// Returns the cell's length in the text.
    #[inline(never)]
    fn read_quoted(&mut self) -> Result<usize, String> {
        let (mut read, mut written) = (0, 0);
        let len = loop {
            let (result, consumed, produced) = self
                .reader
                .read_field(&self.rest.as_bytes()[read..], &mut self.unquoted[written..]);
            (read, written) = (read + consumed, written + produced);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.unquoted.resize(2 * self.unquoted.len(), 0),
                ReadFieldResult::Field { .. } | ReadFieldResult::End => {
                    break read - consumed.min(1);
                }
            }
        };
        // The library lets an open quote swallow the rows after it.
        let raw = self.rest[..len].trim();
        let breaks = raw.matches('\n').count();
        ensure!(
            raw.matches('"').count().is_multiple_of(2) && (breaks == 0 || raw.ends_with('"')),
            String::from,
            "a quote is opened and not closed"
        );
        self.next_line += breaks;
        self.cells.push(if raw.ends_with('"') {
            String::from_utf8_lossy(&self.unquoted[..written])
                .trim()
                .to_owned()
                .into()
        } else {
            raw.into()
        });
        Ok(len)
    }
}
