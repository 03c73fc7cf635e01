//! Tables with named columns and rows of cells, from delimited text or from formats that declare their column types.

#[cfg(feature = "parquet")]
mod columnar;
mod columns;
mod expected;
mod graphml;
mod header;
mod layout;
mod lines;
mod networkx;
mod options;
mod records;
mod survey;
mod text;
mod top;

use std::{borrow::Cow, path::PathBuf};

pub use columns::Columns;
pub use expected::{Expected, plain_name};
use foldhash::HashMap;
pub use options::TableOptions;
pub(crate) use options::{dialect_options, table_options};
pub use records::{Comments, Records, is_spreadsheet_error};
use survey::Declared;

use super::{Notes, Signature};
use crate::{
    DataError, Role,
    error::{listed, quoted, setting},
    file::{Input, blame},
};

/// How many rows the rules of detection look at, unless the rows are so wide that they reach `SAMPLE_CELLS`.
const SAMPLE_ROWS: usize = 2000;
const SAMPLE_CELLS: usize = 100_000;

/// A callback that takes a row's line number and cells, and returns whether to continue.
pub type Visit<'a> = &'a mut dyn FnMut(usize, &[Cow<str>]) -> Result<bool, DataError>;

/// Rows of data that can be gone through several times.
trait Rows {
    fn scan(&self, visit: Visit) -> Result<(), DataError>;
}

/// A table as the reader of one format provides it.
struct Source {
    rows: Box<dyn Rows>,
    header: Option<Vec<String>>,
    width: usize,
    /// The type of each column, if the format declares types.
    types: Option<Vec<Declared>>,
    /// Whether the format guarantees that the first columns hold the ids of an edge's endpoints, or of a node.
    has_ids_first: bool,
    has_semicolons: bool,
    preamble: Vec<String>,
    /// A description of how the table was read, for the notes.
    description: String,
}

impl Source {
    /// A table whose format names its columns.
    fn named(rows: impl Rows + 'static, header: Vec<String>, description: String) -> Self {
        Self {
            rows: Box::new(rows),
            width: header.len(),
            header: Some(header),
            types: None,
            has_ids_first: false,
            has_semicolons: false,
            preamble: Vec::new(),
            description,
        }
    }
}

pub struct Table<'a> {
    pub path: PathBuf,
    pub options: &'a TableOptions,
    pub notes: &'a Notes,
    is_of_edges: bool,
    source: Source,
    sample: Vec<Vec<String>>,
    by_plain_name: HashMap<String, Vec<usize>>,
}

impl<'a> Table<'a> {
    pub fn open(
        input: &Input,
        part_bytes: usize,
        options: &'a TableOptions,
        expected: &Expected,
        notes: &'a Notes,
    ) -> Result<Self, DataError> {
        let source = match Signature::of(input)? {
            Signature::Text => text::open(input, part_bytes, options, expected)?,
            Signature::GraphMl => graphml::open(input, expected)?,
            #[cfg(feature = "parquet")]
            format @ (Signature::Parquet | Signature::Arrow) => columnar::open(input, format)?,
            other => return Err(blame(&input.path)(other.why_it_is_no_table())),
        };
        notes.add(&input.path, &source.description);
        let mut table = Self {
            path: input.path.clone(),
            options,
            notes,
            is_of_edges: expected.is_of_edges,
            source,
            sample: Vec::new(),
            by_plain_name: HashMap::default(),
        };
        for column in 0..table.width() {
            table.by_plain_name.entry(table.plain_name(column)).or_default().push(column);
        }
        let most = (SAMPLE_CELLS / table.width().max(1)).clamp(10, SAMPLE_ROWS);
        table.source.rows.scan(&mut |_, cells| {
            table.sample.push(cells.iter().map(|cell| cell.to_string()).collect());
            Ok(table.sample.len() < most)
        })?;
        Ok(table)
    }

    /// Visits each row of data, with its line.
    pub fn scan(&self, mut visit: impl FnMut(usize, &[Cow<str>]) -> Result<(), DataError>) -> Result<(), DataError> {
        self.scan_while(&mut |line, cells| visit(line, cells).map(|()| true))
    }

    pub fn scan_while(&self, visit: Visit) -> Result<(), DataError> {
        self.source.rows.scan(visit)
    }

    pub fn width(&self) -> usize {
        self.source.width
    }

    pub fn has_header(&self) -> bool {
        self.source.header.is_some()
    }

    pub fn has_ids_first(&self) -> bool {
        self.source.has_ids_first
    }

    /// The comments above the table.
    pub fn preamble(&self) -> &[String] {
        &self.source.preamble
    }

    /// Whether the format, or the user, says that a column holds text.
    pub fn is_text(&self, column: usize) -> bool {
        let is_stated = |name: &String| self.column(name).is_ok_and(|own| own == column);
        self.declared(column) == Some(Declared::Text) || self.options.categories.iter().any(is_stated)
    }

    /// Whether the format says that a column holds dates or timestamps.
    pub fn is_of_times(&self, column: usize) -> bool {
        self.declared(column) == Some(Declared::Times)
    }

    fn declared(&self, column: usize) -> Option<Declared> {
        Some(self.source.types.as_ref()?[column])
    }

    /// A column's name. If there is no header, this is its number, counted from 1.
    pub fn name(&self, column: usize) -> Cow<'_, str> {
        match &self.source.header {
            Some(header) => header.get(column).map_or("", |name| name).into(),
            None => (column + 1).to_string().into(),
        }
    }

    pub fn plain_name(&self, column: usize) -> String {
        plain_name(&self.name(column))
    }

    /// Whether a column has no name, or the one that pandas gives an index without a name.
    pub fn is_unnamed(&self, column: usize) -> bool {
        let name = self.name(column);
        name.is_empty() || name.starts_with("Unnamed: ") || name.starts_with("__index_level_")
    }

    /// A column's first cells.
    pub fn sample(&self, column: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.sample.iter().map(move |row| row[column].as_str())
    }

    /// The column with this name in any letter case, or with this number from 1.
    pub fn column(&self, name: &str) -> Result<usize, DataError> {
        let plain = plain_name(name);
        let alike = self.by_plain_name.get(&plain).map_or(&[][..], |columns| columns);
        let mut found = Vec::from_iter(alike.iter().copied().filter(|&column| self.name(column) == name));
        if found.is_empty() && !plain.is_empty() {
            found = alike.into();
        }
        let cause = match (&found[..], name.parse::<usize>()) {
            (&[only], _) => return Ok(only),
            ([], Ok(number)) if (1..=self.width()).contains(&number) => return Ok(number - 1),
            ([], _) => format!(
                "there is no column {}; {}the columns are {}",
                quoted(name),
                if self.has_header() { "" } else { "no header was found, so " },
                listed((0..self.width()).map(|column| self.name(column)))
            ),
            _ => format!("several columns are named {}", quoted(name)),
        };
        Err(blame(&self.path)(cause))
    }

    pub fn columns<T: FromIterator<usize>>(&self, names: &[String]) -> Result<T, DataError> {
        names.iter().map(|name| self.column(name)).collect()
    }

    /// The columns that the user gave a role.
    pub fn stated_roles(&self) -> Result<Vec<(Role, usize)>, DataError> {
        let roles = self.options.roles.iter();
        roles.map(|(role, name)| Ok((role.clone(), self.column(name)?))).collect()
    }

    /// Names a column setting in a message. For an edge list, the flag gets the suffix `-on-edges`.
    pub fn setting(&self, method: &str, flag: &str) -> String {
        if self.options.has_schema {
            return format!("`{}` in the schema", flag.trim_start_matches('-'));
        }
        setting(method, &format!("{flag}{}", if self.is_of_edges { "-on-edges" } else { "" }))
    }

    pub fn note(&self, column: usize, text: impl std::fmt::Display) {
        self.notes.add(&self.path, format!("column {}: {text}", quoted(&self.name(column))));
    }
}
