//! Telling a title and a header from data. What fits neither is data, or an error.

use std::collections::{BTreeMap, HashSet};

use super::{
    layout::{AtLine, Expected, names_columns, plain_name},
    numbers::{is_missing_number, is_number},
    records::{COMMENT_MARKS, Comments},
    times::parse_time,
    top::{Row, TITLE_ROWS, Top},
};

impl Top {
    /// For each column, whether it holds numbers or times, going by the later half of the rows.
    pub fn numeric_columns(&self) -> Vec<bool> {
        let fitting: Vec<&Row> = self.rows.iter().filter(|row| self.fits(row)).collect();
        let is_numeric = |column: usize| {
            let known = fitting[fitting.len() / 2..]
                .iter()
                .map(|row| &row.cells[column])
                .filter(|cell| !is_missing_number(cell));
            2 * known.clone().filter(|cell| is_value(cell)).count() > known.count()
        };
        (0..self.width).map(is_numeric).collect()
    }

    /// Whether one of a row's cells comes again in a later row, as ids do and names of columns do not.
    fn recurs(&self, at: usize) -> bool {
        let own: HashSet<&String> = self.rows[at]
            .filled()
            .filter(|cell| !is_number(cell))
            .collect();
        self.rows[at + 1..]
            .iter()
            .filter(|row| row.cells != self.rows[at].cells)
            .any(|row| row.cells.iter().any(|cell| own.contains(cell)))
    }

    /// The header, if there is one, and the position of the first row of data.
    pub fn find_header(
        &self,
        has_header: Option<bool>,
        expected: &Expected,
    ) -> Result<(Option<Vec<String>>, usize), AtLine> {
        let (rows, numeric) = (&self.rows, self.numeric_columns());
        // Of a row's known cells in numeric columns: those that are numbers, and those that are not.
        let tally = |row: &Row| {
            let known = row
                .cells
                .iter()
                .zip(&numeric)
                .filter(|(cell, is_numeric)| **is_numeric && !is_missing_number(cell));
            known.fold((0, 0), |(values, words), (cell, _)| {
                if is_value(cell) {
                    (values + 1, words)
                } else {
                    (values, words + 1)
                }
            })
        };
        let above_data = rows
            .iter()
            .take(TITLE_ROWS)
            .take_while(|row| !matches!(tally(row), (1.., 0)))
            .count();
        let is_set_apart = |at: usize, from: usize| {
            rows[at + 1..]
                .iter()
                .take(from - at)
                .any(|row| row.follows_blank)
        };
        let under = |at: usize| Ok((Some(rows[at].cells.clone()), at + 1));

        let is_named = |&at: &usize| {
            rows[at].filled().count() >= self.width.min(2).max(expected.least_columns)
                && names_columns(&rows[at].cells, expected)
        };
        let mut named = (0..rows.len().min(above_data + 1))
            .filter(is_named)
            .filter(|_| has_header != Some(false));
        if let Some(at) = named
            .clone()
            .find(|&at| self.fits(&rows[at]))
            .or(named.next())
        {
            let is_data = |&above: &usize| {
                self.fits(&rows[above])
                    && !numeric.contains(&true)
                    && !is_set_apart(above, at)
                    && !rows[above].cells[0].starts_with(COMMENT_MARKS)
            };
            match (0..at).find(is_data) {
                None => return under(at),
                Some(above) if !self.recurs(at) => {
                    return Err((
                        rows[above].line,
                        format!(
                            "this row is above the header on line {}; start it with \"# \" if it is a title",
                            rows[at].line
                        ),
                    ));
                }
                Some(_) => {}
            }
        }

        let is_wordy = |row: &Row| self.fits(row) && matches!(tally(row), (0, 1..));
        let is_title = |&at: &usize| {
            let (row, first) = (&rows[at], &rows[at].cells[0]);
            if self.fits(row) {
                return is_wordy(row)
                    && rows[at + 1..above_data.max(at + 1)].iter().any(is_wordy)
                    && !self.recurs(at);
            }
            let is_prose = row.filled().count() == 1
                && (row.filled().all(|cell| cell.contains(' ')) || first.starts_with("sep="));
            let is_unlike_data = (numeric[0] && !is_number(first) && !first.is_empty())
                || is_set_apart(at, (at + 3).max(above_data.min(at + 5)));
            first.starts_with(COMMENT_MARKS)
                || (!row.filled().all(|cell| is_number(cell))
                    && (is_prose || is_unlike_data)
                    && (numeric[0] || !self.recurs(at)))
        };
        let at = (0..rows.len().min(TITLE_ROWS)).take_while(is_title).count();
        let Some(row) = rows.get(at).filter(|_| has_header != Some(false)) else {
            return Ok((None, at));
        };
        if let Some(header) = self.header_in_comment(row, expected) {
            return Ok((Some(header), at));
        }
        let is_counted = !numeric[0] || row.cells[0].is_empty();
        let is_numbered = is_counted
            && self.width > 1
            && row
                .filled()
                .zip(0..)
                .all(|(cell, number)| *cell == number.to_string());
        if has_header == Some(true)
            || (self.fits(row)
                && (is_numbered
                    || ((is_wordy(row) || self.lacks_digits(at) || self.has_twin_names(at))
                        && !self.recurs(at))))
        {
            return under(at);
        }
        if self.fits(row)
            && !self.recurs(at)
            && (self.is_alone_in_words(at, tally(row), &numeric)
                || (!numeric.contains(&true) && self.others_recur(at)))
        {
            return Err((row.line, "this may be a header, a title or data; say whether the file has a header, or start a title with \"# \"".into()));
        }
        Ok((None, at))
    }

    /// As SNAP and NumPy write it: `# source target`.
    fn header_in_comment(&self, first: &Row, expected: &Expected) -> Option<Vec<String>> {
        let comment = first
            .follows_comment
            .as_ref()?
            .trim_start_matches(COMMENT_MARKS);
        let names = |delimiter| {
            Some(
                Self::read(comment, delimiter, Comments::All)
                    .rows
                    .pop()?
                    .cells,
            )
        };
        [self.delimiter, b' ']
            .into_iter()
            .filter_map(names)
            .find(|names| names.len() == self.width && names_columns(names, expected))
    }

    /// Whether a row has no digit, above a column whose every cell has one, as `user` above `u17`.
    fn lacks_digits(&self, at: usize) -> bool {
        let has_digit = |cell: &String| cell.contains(|letter: char| letter.is_ascii_digit());
        let body = &self.rows[at + 1..];
        let has_digits = |column: usize| {
            body.iter()
                .all(|row| row.cells.get(column).is_some_and(has_digit))
                && !is_missing_number(&self.rows[at].cells[column])
        };
        body.len() > 1
            && !self.rows[at].cells.iter().any(has_digit)
            && (0..self.width).any(has_digits)
    }

    /// Whether a row starts like `protein1,protein2` or `user_a,user_b`, and no later cell has that stem.
    fn has_twin_names(&self, at: usize) -> bool {
        let [first, second, ..] = &self.rows[at].cells[..] else {
            return false;
        };
        let (first, second) = (plain_name(first), plain_name(second));
        let stem = [('1', '2'), ('a', 'b')].into_iter().find_map(|(one, two)| {
            first
                .strip_suffix(one)
                .filter(|stem| stem.len() > 2 && second.strip_suffix(two) == Some(stem))
        });
        let body = &self.rows[at + 1..];
        stem.is_some_and(|stem| {
            !is_number(stem)
                && !body.is_empty()
                && body
                    .iter()
                    .flat_map(Row::filled)
                    .all(|cell| !plain_name(cell).starts_with(stem))
        })
    }

    /// Whether a row mixes numbers with a first word, above rows that all start with a number.
    fn is_alone_in_words(&self, at: usize, (_, words): (usize, usize), numeric: &[bool]) -> bool {
        let body = &self.rows[at + 1..];
        words > 0
            && numeric[0]
            && !is_value(&self.rows[at].cells[0])
            && body.len() > 2
            && body.iter().all(|row| is_value(&row.cells[0]))
    }

    /// Whether nearly every later row shares a cell with another, so that a row that does not stands out.
    fn others_recur(&self, at: usize) -> bool {
        let (body, mut counts) = (&self.rows[at + 1..], BTreeMap::<&String, usize>::new());
        body.iter()
            .flat_map(Row::filled)
            .for_each(|cell| *counts.entry(cell).or_default() += 1);
        let lone = body
            .iter()
            .filter(|row| row.filled().all(|cell| counts[cell] == 1))
            .count();
        body.len() >= 8 && 20 * lone < body.len()
    }
}

fn is_value(cell: &str) -> bool {
    is_number(cell) || parse_time(cell).is_some()
}
