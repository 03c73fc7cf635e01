//! Files of plain numbers with no header, as TU and OGB have them.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use super::{
    Array,
    table::{Comments, Records},
};
use crate::{
    DataError, Field, Fields, Labels, Role,
    error::{ensure, quoted},
    file::{self, DecimalMark, blame, blame_line},
    graph::inputs::{Column, Encoding, Fit, Part},
    limits::MAX_CODES,
};

pub struct Grid {
    pub path: PathBuf,
    pub width: usize,
    /// NaN where a cell is empty.
    values: Vec<f64>,
    lines: Vec<u32>,
    /// Whether every cell is written as an integer.
    pub has_integers: bool,
}

impl Grid {
    /// Reads a file, and skips the empty rows that spreadsheets add.
    pub fn read(path: &Path) -> Result<Self, DataError> {
        Self::parse(path, false)
    }

    /// Reads a file of labels, in which a row of empty cells means missing labels and is kept.
    pub fn read_with_empty_rows(path: &Path) -> Result<Self, DataError> {
        Self::parse(path, true)
    }

    fn parse(path: &Path, keeps_empty_rows: bool) -> Result<Self, DataError> {
        let text = file::text(path)?;
        let first = text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with(['#', '%']))
            .unwrap_or_default();
        let delimiter = b";,\t"
            .iter()
            .copied()
            .find(|&delimiter| first.contains(char::from(delimiter)))
            .unwrap_or(b' ');
        let mut records = Records::new(&text, delimiter, Comments::All);
        let mut grid = Self { path: path.into(), width: 1, values: Vec::new(), lines: Vec::new(), has_integers: true };
        let mut has_other_numbers = false;
        while records.advance().map_err(|cause| blame_line(path, records.line)(cause))? {
            if !keeps_empty_rows && records.cells.iter().all(|cell| cell.is_empty()) {
                continue;
            }
            // A row that is only `""` is one missing value.
            let (blame, width) = (blame_line(path, records.line), records.cells.len().max(1));
            if grid.lines.is_empty() {
                grid.width = width;
            }
            ensure!(width == grid.width, blame, "expected {} columns, found {width}", grid.width);
            for cell in (0..width).map(|column| records.cells.get(column).map_or("", |cell| cell)) {
                let integer = cell.parse::<i32>().ok().map(f64::from);
                has_other_numbers |= integer.is_none() && !cell.is_empty();
                let value = integer
                    .or_else(|| cell.parse().ok())
                    .or_else(|| DecimalMark::Comma.parse(cell))
                    .or(cell.is_empty().then_some(f64::NAN));
                grid.values
                    .push(value.ok_or_else(|| blame(format!("expected a number, found {}", quoted(cell))))?);
            }
            grid.lines.push(records.line as u32);
        }
        // A delimiter may end every row.
        let rows = || grid.values.chunks_exact(grid.width);
        let used = rows().filter_map(|row| row.iter().rposition(|value| !value.is_nan())).max();
        let width = used.map_or(grid.width, |last| last + 1);
        if width < grid.width {
            (grid.values, grid.width) = (rows().flat_map(|row| &row[..width]).copied().collect(), width);
        }
        grid.has_integers = !has_other_numbers && !grid.values.iter().any(|value| value.is_nan());
        Ok(grid)
    }

    /// Converts an array. Errors report its row numbers as line numbers.
    pub fn of_array(path: &Path, array: &Array) -> Self {
        Self {
            path: path.into(),
            width: array.row_width().max(1),
            values: array.values().collect(),
            lines: (1..=(array.values().len() / array.row_width().max(1)) as u32).collect(),
            has_integers: array.has_integers(),
        }
    }

    /// Swaps the rows and the columns.
    pub fn transposed(self) -> Self {
        let (rows, width) = (self.rows(), self.width);
        Self {
            values: (0..rows * width).map(|at| self.values[at % rows * width + at / rows]).collect(),
            lines: (1..=width as u32).collect(),
            width: rows,
            ..self
        }
    }

    /// Converts to a field: `f64` numbers if there is one column, and otherwise `f32` rows. Values may be missing.
    pub fn field(&self) -> Result<Field, DataError> {
        match self.width {
            1 => Ok(Field::numbers(self.values.clone())),
            width => Field::floats(width, self.values.iter().map(|&value| value as f32).collect()),
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn blame_row(&self, row: usize) -> impl Fn(String) -> DataError + Copy {
        blame_line(&self.path, self.lines[row] as usize)
    }

    pub fn expect_rows(self, rows: usize, unit: &str) -> Result<Self, DataError> {
        ensure!(self.rows() == rows, blame(&self.path), "it has {} rows, but there are {rows} {unit}", self.rows());
        Ok(self)
    }

    /// Returns the values, after checking that each row has `width` columns and that each value is an integer in
    /// `range`.
    pub fn integers(&self, width: usize, range: Range<usize>) -> Result<Vec<u32>, DataError> {
        ensure!(
            self.width == width || self.lines.is_empty(),
            self.blame_row(0),
            "expected {width} columns, found {}",
            self.width
        );
        let integer = |(at, &value): (usize, &f64)| {
            let fits = value.fract() == 0.0 && (range.start as f64..range.end as f64).contains(&value);
            ensure!(fits, self.blame_row(at / width), "expected a whole number in {range:?}, found {value}");
            Ok(value as u32)
        };
        self.values.iter().enumerate().map(integer).collect()
    }

    pub fn floats(&self) -> Result<Field, DataError> {
        let values: Vec<f32> = self.values.iter().map(|&value| value as f32).collect();
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => {
                Err(self.blame_row(at / self.width)(format!("a feature must be a finite number, not {}", values[at])))
            }
            None => Field::floats(self.width, values),
        }
    }

    /// Inserts the columns as categorical features, each shifted so that its smallest value is 0. The original integers
    /// are kept too, because another file's smallest value may differ.
    pub fn into_codes_from_least(mut self, fields: &mut Fields) -> Result<(), DataError> {
        let least = |column: usize| {
            let values = self.values.iter().skip(column).step_by(self.width);
            values.copied().reduce(f64::min).unwrap_or(0.0) as i64
        };
        let (firsts, field) = (Vec::from_iter((0..self.width).map(least)), self.floats()?);
        for (value, first) in self.values.iter_mut().zip(firsts.iter().cycle()) {
            *value -= *first as f64;
        }
        let codes = self.codes()?;
        let sizes = codes.code_sizes().into();
        fields.insert(Role::Codes, codes)?;
        if firsts.iter().any(|&first| first != 0) {
            let (source, encoding) = (Role::Codes, Encoding::Codes { firsts, sizes });
            fields
                .inputs
                .parts
                .push(Part { column: Column { source, encoding }, field, fit: Fit::Fixed });
        }
        Ok(())
    }

    /// Converts the integers to categorical features, one for each column.
    pub fn codes(self) -> Result<Field, DataError> {
        let codes = self.integers(self.width, 0..MAX_CODES)?;

        Field::codes_up_to_largest(self.width, codes).map_err(|error| error.within(&self.path))
    }

    pub fn has_negatives(&self) -> bool {
        self.values.iter().any(|&value| value < 0.0)
    }

    pub fn labels(&self) -> Result<Labels, DataError> {
        Labels::from_numbers(self.width, self.values.iter().map(|&value| value as f32).collect())
            .map_err(|error| error.within(&self.path))
    }
}
