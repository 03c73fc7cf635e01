//! One column's cells, and their values.

use super::{
    numbers::{DecimalMark, is_missing, is_missing_number, is_number},
    survey::{Kind, Survey},
    times::parse_time,
};
use crate::{Field, error::quoted};

const A_TIME: &str = "a time such as 2024-01-31 or 2024-01-31 12:00:00";

/// What is wrong, and in which row.
pub type Fault = (usize, String);

#[derive(Default, Clone)]
pub struct Column {
    text: String,
    ends: Vec<u32>,
}

impl Column {
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len() as u32);
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|row| self.cell(row))
    }

    pub fn cell(&self, row: usize) -> &str {
        &self.text[row
            .checked_sub(1)
            .map_or(0, |before| self.ends[before] as usize)
            ..self.ends[row] as usize]
    }

    /// The cells as the kind that a survey of the whole column found.
    pub fn infer(&self, survey: &Survey, mark: Option<DecimalMark>) -> Result<Field, Fault> {
        let advise = |(row, cause): Fault| {
            (
                row,
                format!("{cause}; if the column holds categories, say so, or leave it out"),
            )
        };
        match survey.kind() {
            Kind::Numbers => self.numbers(mark).map(Field::numbers).map_err(advise),
            Kind::Times => self.dates().map(Field::numbers).map_err(advise),
            Kind::Categories => self.categories(survey),
        }
    }

    /// What is missing is the empty category, and true and false are one each in any letter case.
    pub fn categories(&self, survey: &Survey) -> Result<Field, Fault> {
        let truths = survey.truths();
        let merged = |cell| {
            if is_missing(cell) {
                ""
            } else {
                truths
                    .into_iter()
                    .flatten()
                    .find(|truth| truth.eq_ignore_ascii_case(cell))
                    .unwrap_or(cell)
            }
        };
        Field::categories(self.cells().map(merged)).map_err(|error| (0, error.to_string()))
    }

    /// NaN where a cell is missing. One decimal mark holds for the whole column.
    pub fn numbers(&self, mark: Option<DecimalMark>) -> Result<Vec<f64>, Fault> {
        let mark = self.decimal_mark(mark)?;
        let number = |(row, cell): (usize, &str)| match mark.parse(cell) {
            Some(value) => Ok(value),
            None if is_missing_number(cell) => Ok(f64::NAN),
            None if is_number(cell) => Err((
                row,
                format!("{} has another decimal mark than the rest", quoted(cell)),
            )),
            None => Err((row, format!("expected a number, found {}", quoted(cell)))),
        };
        self.cells().enumerate().map(number).collect()
    }

    /// Seconds since 1970, and NaN where a cell is missing.
    fn dates(&self) -> Result<Vec<f64>, Fault> {
        let seconds = |(row, cell): (usize, &str)| match parse_time(cell) {
            Some(seconds) => Ok(seconds),
            None if is_missing_number(cell) => Ok(f64::NAN),
            None => Err((row, format!("expected {A_TIME}, found {}", quoted(cell)))),
        };
        self.cells().enumerate().map(seconds).collect()
    }

    /// Numbers that fit `f32`, with none missing.
    pub fn weights(&self, mark: Option<DecimalMark>) -> Result<Field, Fault> {
        let weights: Vec<f32> = self
            .numbers(mark)?
            .into_iter()
            .map(|weight| weight as f32)
            .collect();
        match weights.iter().position(|weight| !weight.is_finite()) {
            Some(row) => Err((
                row,
                format!("expected a weight, found {}", quoted(self.cell(row))),
            )),
            None => Field::floats(1, weights).map_err(|error| (0, error.to_string())),
        }
    }

    /// All numbers or all ISO 8601 times, with none missing.
    pub fn times(&self, survey: &Survey, mark: Option<DecimalMark>) -> Result<Field, Fault> {
        let times = match survey.has_more_numbers_than_times() {
            true => self.numbers(mark)?,
            false => self
                .cells()
                .map(|cell| parse_time(cell).unwrap_or(f64::NAN))
                .collect(),
        };
        match times.iter().position(|time| time.is_nan()) {
            Some(row) if is_number(self.cell(row)) => Err((
                row,
                format!("{} is a number, among dates", quoted(self.cell(row))),
            )),
            Some(row) => Err((
                row,
                format!(
                    "expected {A_TIME}, or a number, found {}",
                    quoted(self.cell(row))
                ),
            )),
            None => Ok(Field::numbers(times)),
        }
    }

    /// Without a settled mark, a number with a comma could mean two things.
    fn decimal_mark(&self, mark: Option<DecimalMark>) -> Result<DecimalMark, Fault> {
        let is_doubtful = |cell: &str| cell.contains(',') && is_number(cell);
        match mark.map_or_else(|| Err(self.cells().position(is_doubtful)), Ok) {
            Ok(mark) => Ok(mark),
            Err(Some(row)) => Err((
                row,
                format!(
                    "the comma in {} may mark decimals or thousands; state the decimal mark",
                    quoted(self.cell(row))
                ),
            )),
            Err(None) => Ok(DecimalMark::Point),
        }
    }
}
