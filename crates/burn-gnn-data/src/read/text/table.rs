//! A table's rows, checked against its layout.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use super::{
    Column, DecimalMark, Expected, Records, column::Fault, layout::Layout, plain_name,
    records::COMMENT_MARKS, survey::Survey,
};
use crate::{
    DataError, Field, Fields, Role,
    error::{ensure, listed, quoted},
    read::file::{blame, blame_line},
};

/// What a user can state about a table. The rest is detected.
#[derive(Debug, Clone, Default)]
pub struct TableOptions {
    pub has_header: Option<bool>,
    pub delimiter: Option<char>,
    pub decimal_mark: Option<DecimalMark>,
    /// Columns with a role.
    pub roles: Vec<(Role, String)>,
    pub categories: Vec<String>,
    pub left_out: Vec<String>,
}

impl TableOptions {
    /// The columns that were named, which help to tell the header.
    pub fn named_columns(&self) -> impl Iterator<Item = &String> {
        self.roles
            .iter()
            .map(|(_, name)| name)
            .chain(&self.categories)
            .chain(&self.left_out)
    }
}

pub struct Table<'a> {
    pub path: PathBuf,
    text: Cow<'a, str>,
    options: &'a TableOptions,
    layout: Cow<'a, Layout>,
    /// If the text is one part of its file.
    part: Option<Part<'a>>,
}

#[derive(Clone, Copy)]
struct Part<'a> {
    lines_before: usize,
    /// Of the whole file, by column.
    surveys: &'a [Survey],
}

impl<'a> Table<'a> {
    pub fn new(
        path: &Path,
        text: impl Into<Cow<'a, str>>,
        options: &'a TableOptions,
        expected: &Expected,
    ) -> Result<Self, DataError> {
        let mut text = text.into();
        let is_usable = |delimiter: char| {
            delimiter == '\t'
                || delimiter == ' '
                || (delimiter.is_ascii_punctuation() && delimiter != '"')
        };
        ensure!(
            options.delimiter.is_none_or(is_usable),
            blame(path),
            "the delimiter must be a tab, a space or ASCII punctuation other than a quote"
        );
        let start = text.trim_start();
        ensure!(
            !["<!", "<?", "<html", "{", "["]
                .iter()
                .any(|opening| start.starts_with(opening)),
            blame(path),
            "expected a table, but this looks like HTML, XML or JSON"
        );
        let detected = Layout::detect(
            &text,
            options.delimiter.map(|delimiter| delimiter as u8),
            options.has_header,
            expected,
        );
        let mut layout = detected.map_err(|(line, cause)| blame_line(path, line)(cause))?;
        if layout.delimiter == b' ' && text.contains('\t') {
            text = text.replace('\t', " ").into();
        }
        layout.width = layout.width.max(expected.least_columns);
        layout.sample.retain(|row| row.len() >= layout.width);
        Ok(Self {
            path: path.into(),
            text,
            options,
            layout: Cow::Owned(layout),
            part: None,
        })
    }

    /// Whole rows from anywhere in the same file.
    pub(super) fn part<'p>(
        &'p self,
        text: &'p str,
        lines_before: usize,
        surveys: &'p [Survey],
    ) -> Table<'p> {
        Table {
            path: self.path.clone(),
            text: text.into(),
            options: self.options,
            layout: Cow::Borrowed(&self.layout),
            part: Some(Part {
                lines_before,
                surveys,
            }),
        }
    }

    pub fn is_part(&self) -> bool {
        self.part.is_some()
    }

    pub(super) fn has_spaces_between(&self) -> bool {
        self.layout.delimiter == b' '
    }

    pub(super) fn records<'t>(&self, text: &'t str) -> Records<'t> {
        Records::new(text, self.layout.delimiter, self.layout.comments)
    }

    pub fn width(&self) -> usize {
        self.layout.width
    }

    pub fn has_header(&self) -> bool {
        self.layout.header.is_some()
    }

    pub fn denies_header(&self) -> bool {
        self.options.has_header == Some(false)
    }

    /// Whether no header was found, and the user did not say that there is none.
    pub fn may_hide_header(&self) -> bool {
        !self.has_header() && !self.denies_header()
    }

    /// The line on which the data starts.
    pub fn first_line(&self) -> usize {
        self.layout.first_line
    }

    /// A column's name, or without a header its number from 1.
    pub fn name(&self, column: usize) -> Cow<'_, str> {
        match &self.layout.header {
            Some(header) => header.get(column).map_or("", |name| name).into(),
            None => (column + 1).to_string().into(),
        }
    }

    /// A column's first cells.
    pub fn sample(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.layout
            .sample
            .iter()
            .map(move |row| row[column].as_str())
    }

    /// The column with this name in any letter case, or with this number from 1.
    pub fn column(&self, name: &str) -> Result<usize, DataError> {
        let find = |same: &dyn Fn(&str) -> bool| {
            Some(Vec::from_iter(
                (0..self.width()).filter(|&column| same(&self.name(column))),
            ))
            .filter(|found| !found.is_empty())
        };
        let plain = plain_name(name);
        let numbered = || {
            Some(vec![
                name.parse::<usize>()
                    .ok()?
                    .checked_sub(1)
                    .filter(|&column| column < self.width())?,
            ])
        };
        match find(&|own| own == name)
            .or_else(|| find(&|own| !plain.is_empty() && plain_name(own) == plain))
            .or_else(numbered)
            .as_deref()
        {
            Some(&[only]) => Ok(only),
            Some(_) => Err(blame(&self.path)(format!(
                "several columns are named {}",
                quoted(name)
            ))),
            None => {
                let hint = if self.has_header() {
                    ""
                } else {
                    "no header was found, so "
                };
                Err(blame(&self.path)(format!(
                    "there is no column {}; {hint}the columns are {}",
                    quoted(name),
                    listed((0..self.width()).map(|column| self.name(column)))
                )))
            }
        }
    }

    /// The columns that the user gave a role.
    pub fn stated_roles(&self) -> Result<Vec<(Role, usize)>, DataError> {
        self.options
            .roles
            .iter()
            .map(|(role, name)| Ok((role.clone(), self.column(name)?)))
            .collect()
    }

    pub fn left_out(&self) -> Result<Vec<usize>, DataError> {
        self.options
            .left_out
            .iter()
            .map(|name| self.column(name))
            .collect()
    }

    /// Visits each row of data, and returns the line of each.
    pub fn read_rows(
        &self,
        mut visit: impl FnMut(&[Cow<str>]) -> Result<(), String>,
    ) -> Result<Vec<u32>, DataError> {
        let Layout {
            delimiter,
            width,
            ref header,
            first_line,
            ..
        } = *self.layout;
        let lines_before = self.part.map_or(0, |part| part.lines_before);
        let (mut records, mut lines) = (self.records(&self.text).after(lines_before), Vec::new());
        while records
            .advance()
            .map_err(|cause| blame_line(&self.path, records.line)(cause))?
        {
            let (cells, blame) = (&records.cells, blame_line(&self.path, records.line));
            // Files that were joined repeat their header.
            if records.line < first_line
                || cells.iter().all(|cell| cell.is_empty())
                || header.as_ref().is_some_and(|header| header == cells)
            {
                continue;
            }
            if cells
                .get(width..)
                .is_none_or(|extra| extra.iter().any(|cell| !cell.is_empty()))
            {
                let (found, unit) = (
                    cells.len(),
                    if cells.len() == 1 {
                        "column"
                    } else {
                        "columns"
                    },
                );
                let row = quoted(&cells.join(&char::from(delimiter).to_string()));
                ensure!(
                    cells[0].starts_with(COMMENT_MARKS),
                    blame,
                    "expected {width} columns, but {row} has {found} {unit}"
                );
                continue;
            }
            visit(&cells[..width]).map_err(blame)?;
            lines.push(records.line as u32);
        }
        Ok(lines)
    }

    /// Parses columns into fields: those with a role under it, and the others by name.
    pub fn fields(
        &self,
        columns: &[(usize, Column)],
        roles: &[(Role, usize)],
        lines: &[u32],
    ) -> Result<Fields, DataError> {
        let categories = self
            .options
            .categories
            .iter()
            .map(|name| self.column(name))
            .collect::<Result<Vec<_>, _>>()?;
        let (mut fields, mut names) = (Fields::new(lines.len()), std::collections::HashSet::new());
        for (at, column) in columns {
            let survey = match self.part {
                Some(part) => Cow::Borrowed(&part.surveys[*at]),
                None => Cow::Owned(Survey::of(column)),
            };
            let found = survey.decimal_mark(self.layout.delimiter == b';');
            let (name, mark) = (self.name(*at), self.options.decimal_mark.or(found));
            let role = roles
                .iter()
                .find(|(_, own)| own == at)
                .map(|(role, _)| role.clone());
            // What has no name is an index or padding.
            if role.is_none()
                && (name.is_empty()
                    || name == "Unnamed: 0"
                    || (!self.has_header() && survey.is_blank()))
            {
                continue;
            }
            ensure!(
                names.insert(name.clone()),
                blame(&self.path),
                "several columns are named {}",
                quoted(&name)
            );
            let field = match role {
                Some(Role::Weights) => column.weights(mark),
                Some(Role::Times) => column.times(&survey, mark),
                Some(Role::Relations) => relations(column),
                _ if categories.contains(at) => column.categories(&survey),
                _ => column.infer(&survey, mark),
            };
            let in_column = |(row, cause): Fault| {
                blame_line(&self.path, lines.get(row).map_or(1, |&line| line as usize))(format!(
                    "in column {}, {cause}",
                    quoted(&name)
                ))
            };
            let field = field.map_err(in_column)?;
            fields
                .insert(role.unwrap_or_else(|| Role::Named(name.to_string())), field)
                .map_err(|error| error.within(&self.path))?;
        }
        Ok(fields)
    }
}

fn relations(column: &Column) -> Result<Field, Fault> {
    match column.cells().position(str::is_empty) {
        Some(row) => Err((row, "the relation is empty".into())),
        None => Field::categories(column.cells()).map_err(|error| (0, error.to_string())),
    }
}
