//! Reads the files of a database.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use foldhash::HashMap;

use super::{
    Database, Schema, TableSchema, detect,
    keys::Keys,
    link::{self, TableRows},
    units::TimeScale,
};
use crate::{
    DataError, Input, Names, NodeSet, Role,
    error::{ensure, listed, quoted},
    file::{blame, blame_line},
    graph::inputs::numbers,
    hash::{hash_of_text, mix},
    read::{
        Columns, Expected, Folder, Memory, Notes, Sink, Table, TableOptions, check_id, dialect_options, is_total,
        refuse_footer, table_stem,
    },
};

/// Reads a folder of tables as a [`Database`].
///
/// A table is a file of delimited text, Parquet or Arrow, which may be compressed with gzip. Its first row names the
/// columns. The settings of this reader apply to every table.
#[derive(Debug, Clone)]
pub struct DatabaseReader {
    folder: PathBuf,
    skipped: Vec<PathBuf>,
    options: TableOptions,
}

impl DatabaseReader {
    /// Creates a reader for the tables in this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), skipped: Vec::new(), options: TableOptions::default() }
    }

    /// States that a file is not a table of the database, even if it is in the folder. Use this for a file of labels.
    #[must_use]
    pub fn without_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.skipped.push(path.into());
        self
    }

    dialect_options!();

    /// Proposes a schema from the names of the tables and columns, and from each table's first 100,000 rows.
    ///
    /// Check it before you train. No rule can tell that a column was filled in after its row's time, and a model would
    /// learn the future from such a column.
    pub fn detect_schema(&self) -> Result<Schema, DataError> {
        let notes = Notes::default();
        let folder = self.open(&notes)?;
        let mut profiles = Vec::new();
        for name in folder.entries.iter().filter_map(|(name, _)| table_stem(name)) {
            let profile = |has_short_rows| {
                let options = TableOptions { has_short_rows, ..self.options.clone() };
                detect::Profile::of(name, &open_table(file_of(&folder, name)?, &options, [], &notes)?)
            };
            profiles.push(profile(false).or_else(|_| profile(true))?);
        }
        ensure!(!profiles.is_empty(), blame(&self.folder), "it has no tables, such as .csv or .parquet files");
        Ok(detect::schema(&profiles))
    }

    /// Reads the tables that the schema names. Warnings are printed on standard error.
    pub fn read(&self, schema: &Schema) -> Result<Database, DataError> {
        schema.check()?;
        Notes::aloud(|notes| {
            let folder = self.open(notes)?;
            let read = |(name, table): (&String, _)| self.read_table(file_of(&folder, name)?, name, table, notes);
            let tables = schema.tables.iter().map(read).collect::<Result<Vec<_>, _>>()?;
            folder.warn_of_unused();
            let graph = link::graph(schema, &tables, &self.options, notes)?;
            let time_scales = Vec::from_iter(tables.iter().filter_map(|table| table.time_scale.clone()));
            time_scales.iter().try_for_each(|scale| scale.check_against(&time_scales))?;
            Ok(Database {
                graph,
                time_scales,
                schema: schema.clone(),
                paths: tables.into_iter().map(|table| table.path).collect(),
                notes: notes.0.borrow().clone(),
            })
        })
    }

    fn open<'a>(&self, notes: &'a Notes) -> Result<Folder<'a>, DataError> {
        let mut folder = Folder::open(&self.folder, notes)?;
        let is_skipped = |path: &Path| self.skipped.iter().any(|skipped| is_same_file(skipped, path));
        folder.entries.retain(|(name, path)| table_stem(name).is_some() && !is_skipped(path));
        Ok(folder)
    }

    fn read_table(&self, path: &Path, name: &str, schema: &TableSchema, notes: &Notes) -> Result<TableRows, DataError> {
        let options = TableOptions {
            categories: schema.categories.clone(),
            has_schema: true,
            has_short_rows: schema.short_rows,
            ..self.options.clone()
        };
        let table = open_table(path, &options, schema.key.iter().chain(schema.inputs()), notes)?;
        let keys_in = |name: &String| Ok(Keys::new(&table, table.column(name)?));
        let mut key = schema.key.as_ref().map(keys_in).transpose()?;
        let mut foreign_keys = schema.foreign_keys.keys().map(keys_in).collect::<Result<Vec<_>, DataError>>()?;
        let mut columns = Columns::new(&table, &columns_without_values(&table, schema)?, &[], &Memory)?;
        let mut made_ids = RowIds::default();
        table.scan(|line, cells| {
            let blame = blame_line(path, line);
            match &mut key {
                Some(key) => push_key(key, &table, cells).map_err(blame)?,
                None => made_ids.push(cells),
            }
            foreign_keys.iter_mut().try_for_each(|keys| keys.push_foreign(cells)).map_err(blame)?;
            columns.push(line, cells)
        })?;
        let ids = key.map_or_else(|| Names::new(made_ids.ids), |key| Names::new(key.distinct))?;
        let nodes = NodeSet { fields: columns.finish()?, ..NodeSet::new(name, 0) }.with_ids(ids)?;
        let times_in = |name: &String| {
            let at_fault = |cause| blame(path)(format!("the time column {} {cause}", quoted(name)));
            numbers(nodes.fields.require(role_of(&table, name)?)?).map_err(at_fault)
        };
        let times = schema.time.as_ref().map(times_in).transpose()?;
        let time_scale = match (&schema.time, &times) {
            (Some(name), Some(times)) if !times.is_empty() => {
                Some(TimeScale::of(path, table.sample(table.column(name)?), times))
            }
            _ => None,
        };
        if nodes.count() == 0 {
            notes.warn(path, "it has no rows");
        }
        let nodes = with_inputs(nodes, &table, schema).map_err(|error| error.within(path))?;
        Ok(TableRows { path: path.into(), nodes, times, time_scale, foreign_keys })
    }
}

pub(super) fn is_same_file(first: &Path, second: &Path) -> bool {
    first
        .canonicalize()
        .is_ok_and(|first| second.canonicalize().is_ok_and(|second| first == second))
}

fn file_of<'a>(folder: &'a Folder, table: &str) -> Result<&'a Path, DataError> {
    let found = folder.find(|name| table_stem(name) == Some(&table.to_lowercase()))?;
    found.ok_or_else(|| {
        let known = listed(folder.entries.iter().filter_map(|(name, _)| table_stem(name)));
        blame(&folder.path)(format!("it has no table {}; its tables are {known}", quoted(table)))
    })
}

/// Opens a table that has a header. The names of `known` columns find the header below a title.
pub(super) fn open_table<'a, 'n>(
    path: &Path,
    options: &'a TableOptions,
    known: impl IntoIterator<Item = &'n String>,
    notes: &'a Notes,
) -> Result<Table<'a>, DataError> {
    let known = Vec::from_iter(known.into_iter().cloned());
    let known = options.named_columns(&known);
    let is_header = |names: &[String], _: &[String]| names.iter().any(|name| known.contains(name));
    let expected = Expected { is_of_edges: false, has_header: true, is_header: &is_header, is_id: &|_| false };
    Table::open(&Memory.open(path)?, Memory.part_bytes(), options, &expected, notes)
}

/// The role of the field that a column is read into.
pub(super) fn role_of(table: &Table, column: &str) -> Result<Role, DataError> {
    Ok(Role::Named(table.name(table.column(column)?).into()))
}

/// Returns the columns that are neither inputs nor the time, and notes what each of them is.
fn columns_without_values(table: &Table, schema: &TableSchema) -> Result<Vec<usize>, DataError> {
    let mut uses = vec![None; table.width()];
    for name in schema.inputs().chain(&schema.ignore) {
        let is_first = uses[table.column(name)?].replace("left out, as was stated".to_string()).is_none();
        ensure!(is_first, blame(&table.path), "the schema gives the column {} more than one kind", quoted(name));
    }
    if let Some(name) = &schema.key {
        uses[table.column(name)?] = Some("the key".into());
    }
    for (name, target) in &schema.foreign_keys {
        uses[table.column(name)?] = Some(format!("foreign keys to {}", quoted(target)));
    }
    let with_values: Vec<usize> = table.columns(&Vec::from_iter(schema.inputs().chain(&schema.time).cloned()))?;
    let others = Vec::from_iter((0..table.width()).filter(|column| !with_values.contains(column)));
    for &column in &others {
        match &uses[column] {
            Some(text) => table.note(column, text),
            None if table.is_unnamed(column) => {}
            None => {
                let name = quoted(&table.name(column));
                table
                    .notes
                    .warn(&table.path, format!("column {name} is not used, since the schema does not name it"));
            }
        }
    }
    Ok(others)
}

fn push_key(keys: &mut Keys, table: &Table, cells: &[Cow<str>]) -> Result<(), String> {
    let column = keys.column;
    let name = || quoted(&table.name(column));
    match keys.push(cells) {
        None => Err(format!("the key {} has the value {} twice", name(), quoted(&cells[column]))),
        Some("") => Err(format!("the key {} is empty", name())),
        Some(key) if is_total(key) => refuse_footer(table, column, key),
        Some(key) => check_id(key),
    }
}

fn with_inputs(mut nodes: NodeSet, table: &Table, schema: &TableSchema) -> Result<NodeSet, DataError> {
    let mut inputs = Vec::new();
    let kinds = [
        (&schema.numbers, Input::number as fn(Role) -> Input),
        (&schema.heavy_tailed, Input::heavy_tailed),
        (&schema.categories, Input::as_read),
        (&schema.dates, Input::date),
    ];
    for (names, input) in kinds {
        for name in names {
            inputs.push(input(role_of(table, name)?));
        }
    }
    nodes = if inputs.is_empty() { nodes.with_constant_input()? } else { nodes.with_inputs(inputs)? };
    schema
        .time
        .iter()
        .try_fold(nodes, |nodes, name| Ok(nodes.without_field(role_of(table, name)?)))
}

/// Ids for the rows of a table without a key. They follow from each row's cells and not from its position, because
/// prediction chooses among rows of equal time by their ids, and adding a later row must not change that choice.
#[derive(Default)]
struct RowIds {
    ids: Vec<String>,
    repeats: HashMap<u64, u32>,
}

impl RowIds {
    fn push(&mut self, cells: &[Cow<str>]) {
        let hash = cells.iter().map(|cell| hash_of_text(cell)).fold(0, mix);
        let repeat = self.repeats.entry(hash).or_default();
        *repeat += 1;
        self.ids.push(format!("{hash:x}-{repeat}"));
    }
}
