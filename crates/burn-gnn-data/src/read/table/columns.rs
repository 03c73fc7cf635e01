//! Converts a table's columns to fields. A first pass detects their types, and a second pass parses each cell.

use std::borrow::Cow;

use foldhash::{HashSet, fast::RandomState};
use indexmap::IndexSet;

use super::{
    Declared, Table,
    survey::{Kind, Survey, items},
};
use crate::{
    DataError, DecimalMark, Field, Fields, Role,
    error::{ensure, quoted, setting},
    file::{Amount, blame, blame_line, is_missing_number, is_number, parse_time},
    graph::Storage,
    limits::MAX_CODES,
    read::{Append, Sink},
};

const A_TIME: &str = "a time such as 2024-01-31 or 2024-01-31 12:00:00";

pub struct Columns<'a, S> {
    table: &'a Table<'a>,
    sink: &'a S,
    columns: Vec<(Parser<'a>, Values<'a>)>,
    rows: usize,
}

/// How one column's cells are read.
struct Parser<'a> {
    table: &'a Table<'a>,
    column: usize,
    role: Role,
    survey: Survey,
    /// The decimal mark, or `None` if it is ambiguous.
    mark: Option<DecimalMark>,
}

enum Values<'a> {
    Weights(Box<dyn Append<f32> + 'a>),
    Numbers(Box<dyn Append<f64> + 'a>),
    Dates(Box<dyn Append<f64> + 'a>),
    Vectors(usize, Box<dyn Append<f32> + 'a>),
    Lists(Vec<u64>, Box<dyn Append<u32> + 'a>),
    /// The categories, numbered in order of first appearance, and each row's category.
    Categories(IndexSet<String, RandomState>, Box<dyn Append<u32> + 'a>),
}

impl<'a, S: Sink> Columns<'a, S> {
    /// Prepares to read all columns except those that are `taken` or that the user skips. Columns without a role become
    /// named fields.
    pub fn new(table: &'a Table<'a>, taken: &[usize], roles: &[(Role, usize)], sink: &'a S) -> Result<Self, DataError> {
        let mut parsers = Parser::all(table, taken, roles)?;
        if !parsers.is_empty() {
            table.scan(|_, cells| {
                for parser in &mut parsers {
                    let cell = &cells[parser.column];
                    parser.survey.add(cell, parser.is_missing_number(cell));
                }
                Ok(())
            })?;
        }
        // Empty columns without a header are padding.
        parsers.retain(|parser| table.has_header() || parser.survey.has_text || !matches!(parser.role, Role::Named(_)));
        let has_semicolons = table.source.has_semicolons;
        let marks = HashSet::from_iter(parsers.iter().filter_map(|parser| parser.survey.telling_mark(has_semicolons)));
        let of_file = marks.iter().next().copied().filter(|_| marks.len() == 1);
        let (categories, mut columns) = (table.columns::<HashSet<_>>(&table.options.categories)?, Vec::new());
        for mut parser in parsers {
            let declared = table.declared(parser.column);
            let detected = || parser.survey.decimal_mark(has_semicolons, of_file);
            parser.mark = declared
                .map(|_| DecimalMark::Point)
                .or(table.options.dialect.decimal_mark)
                .or_else(detected);
            let kind = match parser.role {
                Role::Times if !parser.survey.has_more_numbers_than_dates() => Kind::Dates,
                Role::Weights | Role::Times => Kind::Numbers,
                Role::Named(_) if !categories.contains(&parser.column) => parser.survey.kind(declared),
                _ => Kind::Categories,
            };
            let values = match kind {
                Kind::Numbers if parser.role == Role::Weights => Values::Weights(sink.values(1)?),
                Kind::Numbers => Values::Numbers(sink.values(1)?),
                Kind::Dates => Values::Dates(sink.values(1)?),
                Kind::Vectors(width) => Values::Vectors(width, sink.values(width)?),
                Kind::Lists => Values::Lists(vec![0], sink.values(1)?),
                Kind::Categories => Values::Categories(IndexSet::default(), sink.values(1)?),
            };
            table.note(parser.column, parser.describe(kind));
            columns.push((parser, values));
        }
        Ok(Self { table, sink, columns, rows: 0 })
    }

    pub fn push(&mut self, line: usize, cells: &[Cow<str>]) -> Result<(), DataError> {
        self.rows += 1;
        for (parser, values) in &mut self.columns {
            let (cell, fault) = (&*cells[parser.column], |cause| parser.fault(line, cause));
            match values {
                Values::Weights(array) => array.push(&[parser.weight(cell).map_err(fault)?]),
                Values::Numbers(array) => array.push(&[parser.number(cell).map_err(fault)?]),
                Values::Dates(array) => array.push(&[parser.date(cell).map_err(fault)?]),
                Values::Vectors(width, array) => array.push(&vector(cell, *width).map_err(fault)?),
                Values::Lists(offsets, array) => {
                    let codes = parser.codes(cell).map_err(fault)?;
                    offsets.push(offsets[offsets.len() - 1] + codes.len() as u64);
                    array.push(&codes)
                }
                Values::Categories(seen, array) => {
                    let name = parser.category(cell).map_err(fault)?;
                    let code = seen.get_index_of(name).unwrap_or_else(|| seen.insert_full(name.into()).0);
                    array.push(&[code as u32])
                }
            }?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Fields, DataError> {
        let mut fields = Fields::new(self.rows);
        for (parser, values) in self.columns {
            let inserted = values.finish(self.sink).and_then(|field| fields.insert(parser.role, field));
            inserted.map_err(|error| error.within(&self.table.path))?;
        }
        Ok(fields)
    }
}

impl Values<'_> {
    fn finish(self, sink: &impl Sink) -> Result<Field, DataError> {
        Field::checked(match self {
            Self::Weights(array) => Storage::Floats { width: 1, values: array.finish()? },
            Self::Numbers(array) | Self::Dates(array) => Storage::Numbers(array.finish()?),
            Self::Vectors(width, array) => Storage::Floats { width, values: array.finish()? },
            Self::Lists(offsets, array) => {
                let codes = array.finish()?;
                let size = [codes.iter().max().map_or(0, |&last| last as usize + 1)];
                Storage::Lists { size, offsets: offsets.into(), codes }
            }
            Self::Categories(seen, array) => {
                let distinct = Field::categories(seen.iter().map(String::as_str))?;
                let (ranks, mut codes) = (distinct.as_codes().unwrap_or_default(), sink.values(1)?);
                array.finish()?.iter().try_for_each(|&code| codes.push(&[ranks[code as usize]]))?;
                Storage::Codes {
                    sizes: distinct.code_sizes().into(),
                    names: distinct.names().cloned(),
                    codes: codes.finish()?,
                }
            }
        })
    }
}

impl<'a> Parser<'a> {
    fn all(table: &'a Table, taken: &[usize], roles: &[(Role, usize)]) -> Result<Vec<Self>, DataError> {
        let left_out: HashSet<usize> = table.columns(&table.options.left_out)?;
        let (mut parsers, mut names) = (Vec::new(), HashSet::default());
        for column in (0..table.width()).filter(|column| !taken.contains(column)) {
            let (name, role) = (table.name(column), roles.iter().find(|(_, own)| *own == column));
            if left_out.contains(&column) {
                table.note(column, "left out, as was stated");
            } else if role.is_none() && table.is_unnamed(column) {
                table.note(column, "not used, since a column without a name is an index or padding");
            } else if table.declared(column) == Some(Declared::Unreadable) {
                let text = format!(
                    "column {} is not used: it holds neither numbers, times, text nor lists of numbers",
                    quoted(&name)
                );
                table.notes.warn(&table.path, text);
            } else {
                ensure!(names.insert(name.clone()), blame(&table.path), "several columns are named {}", quoted(&name));
                let role = role.map_or_else(|| Role::Named(name.into()), |(role, _)| role.clone());
                parsers.push(Self { table, column, role, survey: Survey::default(), mark: None });
            }
        }
        Ok(parsers)
    }

    fn describe(&self, kind: Kind) -> String {
        let what = match (&self.role, kind) {
            (Role::Weights, _) => "the weights",
            (Role::Relations, _) => "the relations",
            (Role::Times, _) => "the times",
            (_, Kind::Numbers) => "numbers",
            (_, Kind::Dates) => "dates, as seconds since 1970",
            (_, Kind::Vectors(width)) => return format!("vectors of {width} features"),
            (_, Kind::Lists) => "lists of category indices",
            (_, Kind::Categories) if !self.survey.has_na => "categories",
            _ if self.category("NA") == Ok("NA") => "categories, of which NA is one",
            _ => "categories, where NA is missing",
        };
        let has_commas = kind == Kind::Numbers && self.mark == Some(DecimalMark::Comma);
        format!("{what}{}", if has_commas { ", with a decimal comma" } else { "" })
    }

    /// Adds the column and line to `cause`. For a named column, a cause that starts with "expected" also gets a hint.
    fn fault(&self, line: usize, cause: String) -> DataError {
        let may_be_categories = matches!(self.role, Role::Named(_)) && cause.starts_with("expected");
        let mut cause = format!("in column {}, {cause}", quoted(&self.table.name(self.column)));
        if may_be_categories {
            let categories = self.table.setting("with_categories", "--categories");
            let left_out = self.table.setting("without", "--ignore");
            cause +=
                &format!("; if the column holds categories, say so with {categories}, or leave it out with {left_out}");
        }
        blame_line(&self.table.path, line)(cause)
    }

    fn is_missing_number(&self, cell: &str) -> bool {
        let is_nan = cell.eq_ignore_ascii_case("nan");
        is_nan || self.table.options.is_missing(cell).unwrap_or_else(|| is_missing_number(cell))
    }

    /// Parses a number. A missing value gives NaN.
    fn number(&self, cell: &str) -> Result<f64, String> {
        if self.is_missing_number(cell) {
            ensure!(self.role != Role::Times, String::from, "expected {A_TIME}, or a number, found {}", quoted(cell));
            return Ok(f64::NAN);
        }
        let (amount, shown) = (Amount::of(cell), || quoted(cell));
        let mark = amount.digits.chars().find(|letter| ".,".contains(*letter));
        if let Some(mark) = mark.filter(|_| self.mark.is_none() && is_number(amount.digits)) {
            let mark = if mark == ',' { "comma" } else { "point" };
            let way = setting("with_decimal_mark", "--decimal .|,");
            return Err(format!(
                "the {mark} in {} may mark decimals or thousands; state the decimal mark with {way}",
                shown()
            ));
        }
        match amount.value(self.mark.unwrap_or(DecimalMark::Point)) {
            Some(value) if amount.unit == self.survey.unit => Ok(value),
            Some(_) => {
                Err(format!("expected one unit throughout, but that of {} differs from the first row's", shown()))
            }
            None if is_number(amount.digits) => Err(format!("{} has another decimal mark than the rest", shown())),
            None => Err(format!("expected a number, found {}", shown())),
        }
    }

    fn weight(&self, cell: &str) -> Result<f32, String> {
        let weight = self.number(cell)? as f32;
        ensure!(weight.is_finite(), String::from, "expected a weight, found {}", quoted(cell));
        Ok(weight)
    }

    /// Parses a date as seconds since 1970. A missing value gives NaN.
    fn date(&self, cell: &str) -> Result<f64, String> {
        match parse_time(cell) {
            Some(seconds) => Ok(seconds),
            None if self.role != Role::Times && self.is_missing_number(cell) => Ok(f64::NAN),
            None if is_number(cell) => Err(format!("{} is a number, among dates", quoted(cell))),
            None => Err(format!("expected {A_TIME}, found {}", quoted(cell))),
        }
    }

    /// Returns a cell's category. A missing value gives the empty category. All spellings of `true` that differ in
    /// letter case are one category, and likewise for `false`.
    fn category<'c>(&'c self, cell: &'c str) -> Result<&'c str, String> {
        if self.role == Role::Relations {
            ensure!(!cell.is_empty(), String::from, "the relation is empty");
            return Ok(cell);
        }
        let is_typed = self.table.declared(self.column).is_some();
        let detected = || {
            if is_typed { Some(false) } else { self.survey.is_missing_category(cell) }
        };
        let is_missing = self.table.options.is_missing(cell).or_else(detected).ok_or_else(|| {
            let way = setting("with_missing", "--missing NA`, or `--missing ''");
            format!("{} may be a category, or missing; state what is missing with {way}", quoted(cell))
        })?;
        let truth = self.survey.truths.iter().flatten().find(|truth| truth.eq_ignore_ascii_case(cell));
        Ok(if is_missing { "" } else { truth.map_or(cell, |truth| truth) })
    }

    /// Parses a list of category indices. A repeated index is an error, because it suggests that the lists are feature
    /// vectors and that one of them has the wrong length.
    fn codes(&self, cell: &str) -> Result<Vec<u32>, String> {
        let code = |item: &str| item.parse().ok().filter(|&code| code < MAX_CODES as u32);
        let codes: Option<Vec<u32>> = items(if self.is_missing_number(cell) { "[]" } else { cell }).map(code).collect();
        let distinct = codes.filter(|codes| HashSet::from_iter(codes).len() == codes.len());
        distinct.ok_or_else(|| {
            format!("expected lists of one length, or lists of distinct category indices, found {}", quoted(cell))
        })
    }
}

fn vector(cell: &str, width: usize) -> Result<Vec<f32>, String> {
    let value = |item: &str| item.parse().ok().filter(|value: &f32| value.is_finite());
    let values = items(cell).map(value).collect::<Option<Vec<_>>>().filter(|values| values.len() == width);
    values.ok_or_else(|| format!("expected {width} finite numbers, found {}", quoted(cell)))
}
