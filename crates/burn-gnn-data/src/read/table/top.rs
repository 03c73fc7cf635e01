//! Detects the delimiter of a text table from its first rows.

use std::collections::BTreeMap;

use super::{
    Expected, SAMPLE_CELLS, SAMPLE_ROWS,
    records::{Comments, Records},
};
use crate::file::{Amount, is_missing_number, is_number, parse_time};

/// The candidate delimiters. In a tie, the earlier one wins.
const DELIMITERS: [u8; 5] = *b"\t;,| ";
/// Names and titles contain spaces too, so the space wins as the delimiter only if its `agreement` is higher by this
/// margin.
const MARGIN_OF_SPACES: f64 = 0.25;
/// The maximum number of bytes that are copied to replace tabs with spaces.
const SPACED_BYTES: usize = 1 << 20;

/// How many rows are searched for a header.
pub const TITLE_ROWS: usize = 30;

/// An error's line number and cause.
pub type AtLine = (usize, String);

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
    pub is_quoted: bool,
    pub follows_blank: bool,
    pub comments: Vec<String>,
}

impl Row {
    pub fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    pub fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first rows of a file, split at one delimiter.
pub struct Top {
    pub delimiter: u8,
    pub comments: Comments,
    pub rows: Vec<Row>,
    /// The commonest number of cells, without columns at the end that are empty throughout.
    pub width: usize,
    /// For each column, whether it holds numbers or times, going by the later half of the rows.
    pub numeric: Vec<bool>,
    /// The share of rows that have the commonest number of cells.
    agreement: f64,
    /// The error that stopped the parsing, if any.
    fault: Option<AtLine>,
}

impl Top {
    /// Splits the text at the delimiter that gives known column names, or else the most rows of equal width.
    pub fn best(text: &str, stated: Option<u8>, comments: Comments, expected: &Expected) -> Result<Self, AtLine> {
        let mut best = Self::read(text, stated.unwrap_or(DELIMITERS[0]), comments);
        let mut fault = None;
        for delimiter in DELIMITERS.into_iter().skip(1).filter(|_| stated.is_none()) {
            let mut other = Self::read(text, delimiter, comments);
            fault = fault.or(other.fault.take());
            let agrees_more = match delimiter {
                b' ' if best.delimiter == b',' && other.has_only_decimal_commas() => other.agreement >= best.agreement,
                b' ' if best.agreement > 0.0 => other.agreement > best.agreement + MARGIN_OF_SPACES,
                _ => other.agreement > best.agreement,
            };
            if other.agreement > 0.0 && (other.is_named(expected), agrees_more) > (best.is_named(expected), false) {
                best = other;
            }
        }
        // If no delimiter gives a table, the likely cause is the error that stopped one of the attempts.
        fault.filter(|_| best.agreement == 0.0).map_or(Ok(best), Err)
    }

    fn read(text: &str, delimiter: u8, comments: Comments) -> Self {
        let spaced = (delimiter == b' ').then(|| text[..text.floor_char_boundary(SPACED_BYTES)].replace('\t', " "));
        let mut records = Records::new(spaced.as_deref().unwrap_or(text), delimiter, comments);
        let (mut rows, mut cells, mut follows_blank, mut fault) = (Vec::new(), 0, false, None);
        while rows.len() < SAMPLE_ROWS && (cells < SAMPLE_CELLS || rows.len() < TITLE_ROWS) {
            let advanced = records.advance();
            if advanced != Ok(true) {
                fault = advanced.err().map(|cause| (records.line, cause));
                break;
            }
            let row = Row {
                line: records.line,
                cells: records.cells.iter().map(|cell| cell.to_string()).collect(),
                is_quoted: records.start.starts_with('"'),
                follows_blank: follows_blank || records.follows_blank,
                comments: records.skipped.iter().map(|(_, comment)| comment.to_string()).collect(),
            };
            follows_blank = row.used_width() == 0;
            if !follows_blank {
                cells += row.cells.len();
                rows.push(row);
            }
        }
        // For each number of cells: its rows, the most cells in use, and where it was first seen.
        let mut widths = BTreeMap::<usize, (usize, usize, usize)>::new();
        for row in rows.iter().filter(|row| row.cells.len() > 1) {
            let seen = widths.entry(row.cells.len()).or_insert((0, 0, row.line));
            *seen = (seen.0 + 1, seen.1.max(row.used_width()), seen.2);
        }
        let commonest =
            (widths.into_values()).max_by_key(|&(count, _, first_line)| (count, std::cmp::Reverse(first_line)));
        let (count, width, _) = commonest.unwrap_or((0, 1, 0));
        let agreement = count as f64 / rows.len().max(1) as f64;
        let mut top = Self { delimiter, comments, width, numeric: Vec::new(), agreement, rows, fault };
        top.numeric = top.columns_mostly(is_value);
        top
    }

    /// For each column, whether most non-missing cells in the later half of the rows pass a test.
    pub fn columns_mostly(&self, test: fn(&str) -> bool) -> Vec<bool> {
        let fitting = Vec::from_iter(self.rows.iter().filter(|row| self.fits(row)));
        let passes = |column: usize| {
            let cells = fitting[fitting.len() / 2..].iter().map(|row| &row.cells[column]);
            let known = cells.filter(|cell| !is_missing_number(cell));
            2 * known.clone().filter(|cell| test(cell)).count() > known.count()
        };
        (0..self.width).map(passes).collect()
    }

    /// Whether every comma is inside a number, as in `1 2 0,5`.
    fn has_only_decimal_commas(&self) -> bool {
        let mut cells = self.rows.iter().filter(|row| self.fits(row)).flat_map(|row| &row.cells);
        cells.all(|cell| !cell.contains(',') || is_number(cell))
    }

    fn is_named(&self, expected: &Expected) -> bool {
        let is_split = |cell: &String| self.delimiter != b' ' || !cell.contains([',', ';', '|']);
        let is_header =
            |row: &Row| self.fits(row) && expected.is_named_by(&row.cells) && row.cells.iter().all(is_split);
        self.agreement > 0.0 && self.rows.iter().take(TITLE_ROWS).any(is_header)
    }

    pub fn fits(&self, row: &Row) -> bool {
        row.cells.len() >= self.width && row.used_width() <= self.width && row.filled().count() >= self.width.min(2)
    }
}

pub fn is_value(cell: &str) -> bool {
    is_number(Amount::of(cell).digits) || parse_time(cell).is_some()
}
