//! What the top of a file says of its table: the delimiter, the width, the header and any title.

use super::{records::Comments, top::Top};

/// What is wrong, and on which line.
pub type AtLine = (usize, String);

/// What a reader knows of its table beforehand.
pub struct Expected<'a> {
    pub least_columns: usize,
    /// Whether these cells, as [`plain_name`]s and as they stand, name the columns that it looks for.
    pub is_header: &'a dyn Fn(&[String], &[String]) -> bool,
}

/// A column's name in lower case, with only its letters and digits.
pub fn plain_name(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

#[derive(Clone)]
pub struct Layout {
    pub delimiter: u8,
    pub comments: Comments,
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// Data starts on this line or later.
    pub first_line: usize,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
}

impl Layout {
    pub fn detect(
        text: &str,
        delimiter: Option<u8>,
        has_header: Option<bool>,
        expected: &Expected,
    ) -> Result<Self, AtLine> {
        let mut top = Top::best(text, delimiter, Comments::All, expected)?;
        if !top
            .numeric_columns()
            .first()
            .is_some_and(|&is_numeric| is_numeric)
        {
            top = Top::best(text, delimiter, Comments::Spaced, expected)?;
        }
        let (header, first) = top.find_header(has_header, expected)?;
        let first_line = top.rows.get(first).map_or_else(
            || top.rows.last().map_or(1, |last| last.line + 1),
            |row| row.line,
        );
        let width = header.as_ref().map_or(top.width, |header| {
            header
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |last| last + 1)
                .max(top.width.min(header.len()))
        });
        let sample = top
            .rows
            .drain(first..)
            .map(|row| row.cells)
            .filter(|cells| cells.len() >= width)
            .collect();
        Ok(Self {
            delimiter: top.delimiter,
            comments: top.comments,
            width,
            header,
            first_line,
            sample,
        })
    }
}

pub fn names_columns(cells: &[String], expected: &Expected) -> bool {
    (expected.is_header)(
        &cells
            .iter()
            .map(|cell| plain_name(cell))
            .collect::<Vec<_>>(),
        cells,
    )
}
