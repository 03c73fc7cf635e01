//! Detects a column's type from all of its cells.

use crate::file::{Amount, DecimalMark, is_date, is_missing, is_number};

/// The type that a format gives a column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Declared {
    Numbers,
    /// Dates or timestamps, whose cells are seconds since 1970.
    Times,
    Text,
    Lists,
    Unreadable,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Numbers,
    Dates,
    /// Lists of numbers, all of this length.
    Vectors(usize),
    /// Lists of category indices, of any length.
    Lists,
    Categories,
}

#[derive(Default, Clone)]
pub struct Survey {
    pub has_text: bool,
    /// The cells that are not missing, and how many of those are numbers, dates and lists.
    known: usize,
    numbers: usize,
    dates: usize,
    lists: usize,
    /// The lengths of the shortest and the longest list.
    lengths: Option<[usize; 2]>,
    /// Whether an integer exceeds 2^53. Such integers are ids, and converting them to `f64` would merge some.
    has_long_integer: bool,
    /// The currency or percent sign of the first number.
    pub unit: Option<char>,
    marks: Marks,
    /// The first spellings of true and of false.
    pub truths: [Option<String>; 2],
    pub has_na: bool,
    /// Whether a category other than a missing value consists of two capital letters, such as `EU`.
    has_two_capitals: bool,
    has_other_than_capitals: bool,
}

/// What the numbers of a column say about its decimal mark.
#[derive(Default, Clone)]
struct Marks {
    /// The decimal mark of the first number that can be parsed with only one of the two marks.
    telling: Option<DecimalMark>,
    has_comma: bool,
    has_point: bool,
    has_neither: bool,
    has_zero_after_point: bool,
}

impl Survey {
    /// `is_missing` is whether the cell would be missing among numbers.
    pub fn add(&mut self, cell: &str, is_missing: bool) {
        self.has_text |= !cell.is_empty();
        self.has_na |= cell == "NA";
        if is_missing {
            return;
        }
        self.known += 1;
        let amount = Amount::of(cell);
        if is_number(amount.digits) {
            if self.numbers == 0 {
                self.unit = amount.unit;
            }
            self.numbers += 1;
            self.has_long_integer |=
                cell.len() > 15 && cell.parse::<i128>().is_ok_and(|value| value.unsigned_abs() > 1 << 53);
            self.marks.add(amount.digits);
            self.add_length(items(cell).count());
        } else if is_list(cell) {
            self.lists += 1;
            self.add_length(items(cell).count());
        } else {
            self.dates += usize::from(is_date(cell));
            self.add_word(cell);
        }
    }

    fn add_length(&mut self, length: usize) {
        let [least, most] = self.lengths.unwrap_or([length; 2]);
        self.lengths = Some([least.min(length), most.max(length)]);
    }

    fn add_word(&mut self, cell: &str) {
        for (word, first) in ["true", "false"].into_iter().zip(&mut self.truths) {
            if first.is_none() && cell.eq_ignore_ascii_case(word) {
                *first = Some(cell.into());
            }
        }
        let is_answer = ["YES", "NO", "TRUE", "FALSE"].contains(&cell);
        let is_capitals = cell.len() > 1 && !is_answer && cell.bytes().all(|byte| byte.is_ascii_uppercase());
        self.has_two_capitals |= is_capitals && cell.len() == 2;
        self.has_other_than_capitals |= !is_capitals;
    }

    /// Returns the type that the format declares, or else the type of most cells. The fallback is categories.
    pub fn kind(&self, declared: Option<Declared>) -> Kind {
        let is_most = |count: usize| declared.is_none() && 2 * count > self.known;
        if (is_most(self.numbers) || matches!(declared, Some(Declared::Numbers | Declared::Times)))
            && !self.has_long_integer
        {
            Kind::Numbers
        } else if is_most(self.dates) {
            Kind::Dates
        } else if is_most(self.lists) || declared == Some(Declared::Lists) {
            match self.lengths {
                Some([least, most]) if least == most && least > 0 => Kind::Vectors(least),
                _ => Kind::Lists,
            }
        } else {
            Kind::Categories
        }
    }

    pub fn has_more_numbers_than_dates(&self) -> bool {
        self.numbers > self.dates
    }

    /// Whether a word such as `NA` is a missing value in this categorical column. Next to `EU` and `AS`, `NA` is an
    /// abbreviation like them. Next to longer words in capitals it is ambiguous, which gives `None`.
    pub fn is_missing_category(&self, cell: &str) -> Option<bool> {
        let is_among_capitals = self.known > self.numbers && !self.has_other_than_capitals;
        if cell == "NA" && is_among_capitals {
            return self.has_two_capitals.then_some(false);
        }
        Some(is_missing(cell))
    }

    /// The decimal mark that the column's numbers imply, if any. Numbers that have only points imply a decimal comma
    /// only in a file delimited by semicolons, because `10.200.300.400` may be an IP address.
    pub fn telling_mark(&self, has_semicolons: bool) -> Option<DecimalMark> {
        let is_credible = |mark: &DecimalMark| *mark == DecimalMark::Point || self.marks.has_comma || has_semicolons;
        self.marks.telling.filter(is_credible)
    }

    /// Returns the column's decimal mark, or `None` if a mark could separate either decimals or thousands. `of_others`
    /// is the mark that the other columns agree on.
    pub fn decimal_mark(&self, has_semicolons: bool, of_others: Option<DecimalMark>) -> Option<DecimalMark> {
        let Marks { telling, has_comma, has_point, has_neither, has_zero_after_point } = self.marks;
        // No program writes both `950` and `1.250` with a decimal point.
        let may_be_grouped =
            has_point && telling.is_none() && (has_semicolons || (has_neither && has_zero_after_point));
        match self.telling_mark(has_semicolons) {
            Some(mark) => Some(mark),
            None if has_comma => has_semicolons.then_some(DecimalMark::Comma).or(of_others),
            None if may_be_grouped => of_others,
            None => Some(DecimalMark::Point),
        }
    }
}

impl Marks {
    fn add(&mut self, number: &str) {
        let (has_comma, has_point) = (number.contains(','), number.contains('.'));
        self.has_comma |= has_comma;
        self.has_point |= has_point;
        self.has_neither |= !has_comma && !has_point && number != "0";
        self.has_zero_after_point |= has_point && number.ends_with('0');
        if self.telling.is_none() && (has_comma || has_point) {
            self.telling = match (DecimalMark::Point.parse(number), DecimalMark::Comma.parse(number)) {
                (Some(_), None) => Some(DecimalMark::Point),
                (None, Some(_)) => Some(DecimalMark::Comma),
                _ => None,
            };
        }
    }
}

/// The items of `1,0,2`, `[1, 0, 2]` or `[1. 0. 2.]`.
pub fn items(cell: &str) -> impl Iterator<Item = &str> {
    let inner = cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let has_spaces_between = inner.is_some() && !cell.contains(',');
    let is_between = move |letter: char| letter == ',' || (has_spaces_between && letter.is_whitespace());
    inner
        .unwrap_or(cell)
        .split(is_between)
        .map(str::trim)
        .filter(move |item| !has_spaces_between || !item.is_empty())
}

fn is_list(cell: &str) -> bool {
    cell.contains([',', '[']) && items(cell).all(|item| item.parse::<f64>().is_ok())
}
