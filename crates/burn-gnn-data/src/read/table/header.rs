//! Detects the title and the header of a text table. `docs/data.md` lists the rules in the same order.

use foldhash::HashSet;

use super::{
    Expected, plain_name,
    records::{COMMENT_MARKS, Records},
    top::{AtLine, Row, TITLE_ROWS, Top, is_value},
};
use crate::{
    error::{listed, setting},
    file::{is_missing_number, is_number},
};

/// A row may be part of a title if a blank line follows it within this many rows.
const TITLE_BLOCK: usize = 3;

pub struct Header {
    pub names: Option<Vec<String>>,
    /// Data starts on this line or later.
    pub first_line: usize,
    pub reason: &'static str,
}

/// The first row below any title, which may be a header or data.
struct Candidate<'a> {
    top: &'a Top,
    row: &'a Row,
    below: &'a [Row],
    /// The start of the file, which extends beyond the rows in `top`.
    text: &'a str,
    expected: &'a Expected<'a>,
}

/// A detection rule: the reason for the notes, the test, and whether a row that passes the test is a header.
type Rule = (&'static str, fn(&Candidate) -> bool, bool);

const RULES: [Rule; 7] = [
    ("it stands above an index", |first| first.heads_an_index(), true),
    ("it names a node that occurs elsewhere", |first| first.recurs(), false),
    ("it has words above numbers", |first| first.top.is_wordy(first.row), true),
    ("it has no digit, above ids with digits", |first| first.lacks_digits(), true),
    ("it has a pair of names such as gene1 and gene2", |first| first.has_twin_names(), true),
    ("it has digits where the other rows do", |first| first.has_digits_like_the_rest(), false),
    ("it is the only row", |first| first.below.is_empty(), false),
];

impl Top {
    pub fn find_header(&self, text: &str, stated: Option<bool>, expected: &Expected) -> Result<Header, AtLine> {
        let stated = stated.or(expected.has_header.then_some(true));
        let found = |row: &Row, is_header: bool, reason| Header {
            names: is_header.then(|| row.cells.clone()),
            first_line: row.line + usize::from(is_header),
            reason,
        };
        if stated != Some(false)
            && let Some(row) = self.named_row(expected)?
        {
            return Ok(found(row, true, "it has known names"));
        }
        // Where a header is certain, a wider row is that header above rows that end early, and not a title.
        let is_wide_header =
            |at: usize| expected.has_header && self.width > 1 && self.rows[at].used_width() > self.width;
        let at = (0..self.rows.len().min(TITLE_ROWS))
            .take_while(|&at| self.is_title(at) && !is_wide_header(at))
            .count();
        let Some((row, below)) = self.rows[at..].split_first() else {
            let first_line = self.rows.last().map_or(1, |last| last.line + 1);
            return Ok(Header { names: None, first_line, reason: "there are no rows" });
        };
        if stated != Some(false)
            && let names @ Some(_) = self.names_in_comment(row, expected)
        {
            return Ok(Header { names, ..found(row, false, "a comment has known names") });
        }
        if stated.is_some() || !self.fits(row) {
            // A row of the wrong width is read as data, which then gives an error that names the row.
            return Ok(found(row, stated == Some(true), "that was stated"));
        }
        let candidate = Candidate { top: self, row, below, text, expected };
        let rule = RULES.iter().find(|(_, test, _)| test(&candidate));
        rule.map(|&(reason, _, is_header)| found(row, is_header, reason)).ok_or_else(|| {
            let cause = format!(
                "this may be a header, or data: {}; say which with {}, or start a title with \"# \"",
                listed(&row.cells),
                setting("with_header", "--header true|false")
            );
            (row.line, cause)
        })
    }

    /// Finds a row above the data that has the column names that the reader looks for.
    fn named_row(&self, expected: &Expected) -> Result<Option<&Row>, AtLine> {
        let is_named = |&at: &usize| {
            let row = &self.rows[at];
            row.filled().count() >= self.width.min(2).max(expected.least_columns()) && expected.is_named_by(&row.cells)
        };
        let mut named = (0..self.rows.len().min(self.rows_above_numbers() + 1)).filter(is_named);
        let Some(at) = named.clone().find(|&at| self.fits(&self.rows[at])).or(named.next()) else {
            return Ok(None);
        };
        let may_be_data = |&above: &usize| {
            let row = &self.rows[above];
            let is_set_apart = self.has_blank_after(above, at - above) || row.cells[0].starts_with(COMMENT_MARKS);
            self.fits(row) && !self.numeric.contains(&true) && !is_set_apart
        };
        match (0..at).find(may_be_data) {
            None => Ok(Some(&self.rows[at])),
            Some(_) if self.recurs(at) => Ok(None),
            Some(above) => Err((
                self.rows[above].line,
                format!(
                    "this row is above the header on line {}; start it with \"# \" if it is a title",
                    self.rows[at].line
                ),
            )),
        }
    }

    fn is_title(&self, at: usize) -> bool {
        let (row, first) = (&self.rows[at], &self.rows[at].cells[0]);
        if self.fits(row) {
            let mut before_numbers = self.rows[..self.rows_above_numbers()].iter().skip(at + 1);
            return self.is_wordy(row) && before_numbers.any(|row| self.is_wordy(row)) && !self.recurs(at);
        }
        let is_prose =
            row.filled().count() == 1 && (first.starts_with("sep=") || row.filled().all(|cell| cell.contains(' ')));
        let is_word_above_numbers = self.numeric[0] && !is_number(first) && !first.is_empty();
        let is_unlike_data = is_prose || is_word_above_numbers || self.has_blank_after(at, TITLE_BLOCK);
        first.starts_with(COMMENT_MARKS)
            || (is_unlike_data && !row.filled().all(|cell| is_number(cell)) && (self.numeric[0] || !self.recurs(at)))
    }

    /// Finds column names in the comment above the first row, as SNAP and NumPy write them: `# source target`.
    fn names_in_comment(&self, first: &Row, expected: &Expected) -> Option<Vec<String>> {
        let comment = first.comments.last()?.trim_start_matches(COMMENT_MARKS);
        let splits = [(comment.into(), self.delimiter), (comment.replace('\t', " "), b' ')];
        let mut names =
            (splits.iter()).map(|(line, by)| Vec::from_iter(Records::split(line, *by).into_iter().map(String::from)));
        names.find(|names| names.len() == self.width && expected.is_named_by(names))
    }

    /// For each of a row's cells that is in a numeric column and is not missing, whether it is a number or a time.
    fn numbers_of(&self, row: &Row) -> impl Iterator<Item = bool> + Clone {
        let cells = row.cells.iter().zip(&self.numeric);
        cells
            .filter(|(cell, is_numeric)| **is_numeric && !is_missing_number(cell))
            .map(|(cell, _)| is_value(cell))
    }

    fn is_wordy(&self, row: &Row) -> bool {
        self.fits(row) && self.numbers_of(row).max() == Some(false)
    }

    fn rows_above_numbers(&self) -> usize {
        let is_numbers = |row: &&Row| self.numbers_of(row).min() == Some(true);
        self.rows.iter().take(TITLE_ROWS).take_while(|row| !is_numbers(row)).count()
    }

    fn has_blank_after(&self, at: usize, within: usize) -> bool {
        self.rows[at + 1..].iter().take(within).any(|row| row.follows_blank)
    }

    fn recurs(&self, at: usize) -> bool {
        let words = Words::of(&self.rows[at]);
        self.rows[at + 1..].iter().any(|row| words.recur_in(&row.cells))
    }
}

/// The cells of a row that are not numbers. Ids recur in later rows, whereas column names do not.
struct Words<'a>(&'a Row, HashSet<&'a str>);

impl<'a> Words<'a> {
    fn of(row: &'a Row) -> Self {
        Self(row, row.filled().map(String::as_str).filter(|cell| !is_number(cell)).collect())
    }

    /// Whether any of the words occurs in `cells`. Concatenated files repeat their header, so a copy of the whole row
    /// does not count.
    fn recur_in(&self, cells: &[impl AsRef<str>]) -> bool {
        let mut cells = cells.iter().map(AsRef::as_ref);
        !cells.clone().eq(&self.0.cells) && cells.any(|cell| self.1.contains(cell))
    }
}

impl Candidate<'_> {
    /// Whether the row is a header above an index, as pandas and R write it: the first column has no name, or the
    /// columns are numbered from 0.
    fn heads_an_index(&self) -> bool {
        let (cells, is_unnamed) = (&self.row.cells, self.row.cells[0].is_empty());
        let is_numbered = self.row.filled().zip(0..).all(|(cell, number)| *cell == number.to_string());
        let mut index = HashSet::default();
        let is_key = |row: &Row| !row.cells[0].is_empty() && index.insert(row.cells[0].clone());
        let has_names =
            is_unnamed && !self.below.is_empty() && self.top.numbers_of(self.row).all(|is_number| !is_number);
        (is_numbered && cells.len() > 1 && (is_unnamed || !self.top.numeric[0]))
            || (has_names && self.below.iter().all(is_key))
    }

    fn recurs(&self) -> bool {
        let words = Words::of(self.row);
        if words.1.iter().any(|word| (self.expected.is_id)(word))
            || self.below.iter().any(|row| words.recur_in(&row.cells))
        {
            return true;
        }
        // If there is a numeric column, other rules can decide, so the longer search is skipped.
        let mut records = Records::new(self.text, self.top.delimiter, self.top.comments);
        while !self.top.numeric.contains(&true) && records.advance() == Ok(true) {
            if records.line > self.row.line && words.recur_in(&records.cells) {
                return true;
            }
        }
        false
    }

    /// Whether the row has no digits while every cell below it in some column does, like `user` above `u17`.
    fn lacks_digits(&self) -> bool {
        let has_digits = |column: usize| {
            let mut cells = self.below.iter().map(|row| row.cells.get(column));
            cells.all(|cell| cell.is_some_and(|cell| has_digit(cell))) && !is_missing_number(&self.row.cells[column])
        };
        self.below.len() > 1
            && !self.row.cells.iter().any(|cell| has_digit(cell))
            && (0..self.top.width).any(has_digits)
    }

    /// Whether the row starts with names such as `protein1,protein2` or `user_a,user_b`, and no later cell starts with
    /// their common stem.
    fn has_twin_names(&self) -> bool {
        let [first, second, ..] = &self.row.cells[..] else {
            return false;
        };
        let (first, second) = (plain_name(first), plain_name(second));
        let stem_of = |(one, two)| first.strip_suffix(one).filter(|stem| second.strip_suffix(two) == Some(stem));
        let Some(stem) = [('1', '2'), ('a', 'b')].into_iter().find_map(stem_of) else {
            return false;
        };
        let mut later = self.below.iter().flat_map(Row::filled);
        stem.len() > 2
            && !is_number(stem)
            && !self.below.is_empty()
            && later.all(|cell| !plain_name(cell).starts_with(stem))
    }

    /// Whether the row has digits in the same columns as the other rows. One number in a numeric column is enough,
    /// unless the row has a word above numeric ids.
    fn has_digits_like_the_rest(&self) -> bool {
        if self.top.numbers_of(self.row).any(|is_number| is_number) {
            return !self.top.numeric[0] || is_value(&self.row.cells[0]) || self.below.len() <= 2;
        }
        let usual = self.top.columns_mostly(has_digit);
        let is_alike = |(cell, usual): (&String, &bool)| is_missing_number(cell) || has_digit(cell) == *usual;
        usual.contains(&true) && self.row.cells.iter().zip(&usual).all(is_alike)
    }
}

fn has_digit(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit())
}
