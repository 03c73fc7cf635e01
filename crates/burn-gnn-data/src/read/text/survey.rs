//! What type a column turns out to have. A file that is read in parts adds each to one survey.

use super::{
    Column,
    numbers::{DecimalMark, is_missing_number, is_number},
    times::is_date,
};

#[derive(Default, Clone)]
pub struct Survey {
    has_text: bool,
    /// The cells that are not missing, and how many of those are numbers and times.
    known: usize,
    numbers: usize,
    times: usize,
    /// Such integers are ids, which `f64` would merge.
    has_long_integer: bool,
    has_comma: bool,
    has_comma_in_number: bool,
    /// That of the first number which only one mark can read.
    telling_mark: Option<DecimalMark>,
    /// The first spellings of true and of false.
    truths: [Option<String>; 2],
}

pub enum Kind {
    Numbers,
    Times,
    Categories,
}

impl Survey {
    pub fn of(column: &Column) -> Self {
        let mut survey = Self::default();
        column.cells().for_each(|cell| survey.add(cell));
        survey
    }

    pub fn add(&mut self, cell: &str) {
        let has_comma = cell.contains(',');
        self.has_text |= !cell.is_empty();
        self.has_comma |= has_comma;
        if is_number(cell) {
            self.known += 1;
            self.numbers += 1;
            self.has_comma_in_number |= has_comma;
            self.has_long_integer |= cell.len() > 15
                && cell
                    .parse::<i128>()
                    .is_ok_and(|value| value.unsigned_abs() > 1 << 53);
            if self.telling_mark.is_none() && (has_comma || cell.contains('.')) {
                use DecimalMark::{Comma, Point};
                self.telling_mark = match (Point.parse(cell), Comma.parse(cell)) {
                    (Some(_), None) => Some(Point),
                    (None, Some(_)) => Some(Comma),
                    _ => None,
                };
            }
        } else if !is_missing_number(cell) {
            self.known += 1;
            self.times += usize::from(is_date(cell));
            for (word, first) in ["true", "false"].into_iter().zip(&mut self.truths) {
                if first.is_none() && cell.eq_ignore_ascii_case(word) {
                    *first = Some(cell.into());
                }
            }
        }
    }

    pub fn is_blank(&self) -> bool {
        !self.has_text
    }

    /// Numbers or times if most cells are, and otherwise categories.
    pub fn kind(&self) -> Kind {
        if 2 * self.numbers > self.known && !self.has_long_integer {
            Kind::Numbers
        } else if 2 * self.times > self.known {
            Kind::Times
        } else {
            Kind::Categories
        }
    }

    pub fn has_more_numbers_than_times(&self) -> bool {
        self.numbers > self.times
    }

    /// `None` if a comma could be either mark, as in `1,234`. Semicolons between cells come with decimal commas.
    pub fn decimal_mark(&self, has_semicolons: bool) -> Option<DecimalMark> {
        match self.telling_mark {
            Some(mark) if self.has_comma => Some(mark),
            _ if self.has_comma_in_number => has_semicolons.then_some(DecimalMark::Comma),
            _ => Some(DecimalMark::Point),
        }
    }

    pub fn truths(&self) -> [Option<&str>; 2] {
        self.truths.each_ref().map(Option::as_deref)
    }
}
