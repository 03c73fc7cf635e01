//! Reads a delimited text table of any size, and checks each row against the detected layout.

use std::borrow::Cow;

use super::{
    Comments, Expected, Records, Rows, Source, TableOptions, Visit, layout::Layout, lines::Lines, networkx,
    records::COMMENT_MARKS,
};
use crate::{
    DataError,
    error::{ensure, quoted, setting},
    file::{Input, blame, blame_line},
};

/// How many bytes at the start of a file are used to detect its layout.
const HEAD_BYTES: usize = 4 << 20;

pub(super) fn open(
    input: &Input,
    part_bytes: usize,
    options: &TableOptions,
    expected: &Expected,
) -> Result<Source, DataError> {
    let is_usable = |own: char| own == '\t' || own == ' ' || (own.is_ascii_punctuation() && own != '"');
    ensure!(
        options.dialect.delimiter.is_none_or(is_usable),
        blame(&input.path),
        "the delimiter must be a tab, a space or ASCII punctuation other than a quote"
    );
    let head = input.head(HEAD_BYTES)?;
    let lines = |delimiter, comments| Lines { input: input.clone(), part_bytes, delimiter, comments };
    if let Some(delimiter) = networkx::delimiter(&head).filter(|_| expected.is_of_edges) {
        return networkx::open(lines(delimiter, Comments::All));
    }
    let detected = Layout::detect(&head, &options.dialect, expected);
    let layout = detected.map_err(|(line, cause)| blame_line(&input.path, line)(cause))?;
    let (delimiter, header) = (char::from(layout.delimiter), &layout.header);
    let first_row = if header.names.is_some() { "a header" } else { "no header" };
    Ok(Source {
        description: format!("a table split at {delimiter:?}, with {first_row}, since {}", header.reason),
        header: header.names.clone(),
        width: layout.width,
        types: None,
        has_ids_first: false,
        has_semicolons: delimiter == ';',
        preamble: layout.preamble.clone(),
        rows: Box::new(TextRows { lines: lines(layout.delimiter, layout.comments), layout, options: options.clone() }),
    })
}

struct TextRows {
    lines: Lines,
    layout: Layout,
    options: TableOptions,
}

impl TextRows {
    /// If the ids are text, a comment inside the table that has as many cells as a row may well be a row, so it is an
    /// error.
    fn check_comment(&self, (line, comment): (usize, &str)) -> Result<(), DataError> {
        let Layout { delimiter, width, comments, ref header, .. } = self.layout;
        let is_row = |cells: &[Cow<str>]| cells.len() == width && !cells[0].trim_matches(['#', '%', '/']).is_empty();
        ensure!(
            comments != Comments::Spaced
                || line < header.first_line
                || width < 2
                || !is_row(&Records::split(comment, delimiter)),
            blame_line(&self.lines.input.path, line),
            "{} may be a comment, or a row; say whether the file has comments with {}",
            quoted(comment),
            setting("with_comments", "--comments true|false")
        );
        Ok(())
    }
}

impl Rows for TextRows {
    fn scan(&self, visit: Visit) -> Result<(), DataError> {
        let Layout { delimiter, width, has_tail, comments, ref header, .. } = self.layout;
        self.lines.scan(|records| {
            records.skipped.iter().try_for_each(|&comment| self.check_comment(comment))?;
            let (line, cells) = (records.line, &mut records.cells);
            // Concatenated files repeat their header.
            let is_header = header.names.as_ref().is_some_and(|names| names == cells);
            if line < header.first_line || is_header || cells.iter().all(|cell| cell.is_empty()) {
                return Ok(true);
            }
            if has_tail && cells.len() >= width {
                let list = format!("[{}]", cells.split_off(width - 1).join(","));
                cells.push(list.into());
            }
            if cells.get(width..).is_some_and(|extra| extra.iter().all(|cell| cell.is_empty())) {
                return visit(line, &cells[..width]);
            }
            let is_comment = comments != Comments::None && cells[0].starts_with(COMMENT_MARKS);
            if self.options.has_short_rows && cells.len() < width && !is_comment {
                cells.resize(width, "".into());
                return visit(line, cells);
            }
            let may_be_stated = self.options.has_schema && cells.len() < width;
            ensure!(
                is_comment,
                blame_line(&self.lines.input.path, line),
                "expected {width} columns, but {} has {} column{}{}",
                quoted(&cells.join(&char::from(delimiter).to_string())),
                cells.len(),
                if cells.len() == 1 { "" } else { "s" },
                if may_be_stated {
                    "; if its last values are missing, set `short_rows = true` in the schema"
                } else {
                    ""
                }
            );
            Ok(true)
        })
    }
}
