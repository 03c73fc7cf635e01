use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use super::{
    feature_lists,
    file::{self, blame, blame_line},
    id_survey::{ID_NAMES, IdSurvey},
    interner::Interner,
    npy::{self, Array},
    spill::Spill,
    table_options::table_options,
    text::{Column, Expected, Table, TableOptions, head, in_parts, plain_name, survey},
};
use crate::{
    DataError, Field, Fields, Role, StoreWriter,
    error::{ensure, quoted},
    graph::NODE,
};

const OTHER_NAMES: [&str; 4] = ["label", "class", "target", "category"];

/// A file with values for nodes, which a [`GraphReader`](crate::GraphReader) joins to the edges by id.
///
/// | File | Gives |
/// |---|---|
/// | a table | a named field for each column: numbers, times as numbers, or categories |
/// | a JSON object from ids to lists of integers | [`Role::Codes`] |
/// | a JSON object from ids to lists of decimals, all as long | [`Role::Features`] |
/// | a NumPy `.npy` whose row `i` is the node with id `i` | [`Role::Features`] |
///
/// Its nodes without edges are kept. A path converts to a `NodeFile` with nothing stated.
#[derive(Debug, Clone)]
pub struct NodeFile {
    pub(super) path: PathBuf,
    pub(super) node_type: String,
    pub(super) is_partial: bool,
    id: Option<String>,
    options: TableOptions,
}

/// A file's rows, each with its node as the number of an [`Interner`].
pub(super) struct NodeRows {
    pub nodes: Vec<u32>,
    pub fields: Fields,
}

impl NodeFile {
    /// Values for the only type of node.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            node_type: NODE.into(),
            is_partial: false,
            id: None,
            options: TableOptions::default(),
        }
    }

    /// Makes these the values of one type of node of a heterogeneous graph.
    #[must_use]
    pub fn of_type(self, node_type: impl Into<String>) -> Self {
        Self {
            node_type: node_type.into(),
            ..self
        }
    }

    /// States the column of ids. By default it is the one that has the most ids of the edges.
    #[must_use]
    pub fn with_id(self, column: impl Into<String>) -> Self {
        Self {
            id: Some(column.into()),
            ..self
        }
    }

    /// Sets whether nodes may be absent from it, and get missing values. By default that is an error.
    #[must_use]
    pub fn with_absent_nodes(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    table_options!();

    pub(super) fn rows(&self, interner: &mut Interner) -> Result<NodeRows, DataError> {
        let (path, bytes) = (&self.path, file::bytes(&self.path)?);
        if Array::is_npy(&bytes) {
            let features = Array::parse(&bytes).map_err(blame(path))?.to_floats();
            return features
                .and_then(|features| NodeRows::by_number(features, interner))
                .map_err(|error| error.within(path));
        }
        let text = file::decode(&bytes, path)?;
        if is_json(&text) {
            return feature_lists::rows(path, &text, interner);
        }
        let table = self.table(&text)?;
        let mut ids = self.id_survey(&table, interner)?;
        let cells = Cells::of(&table, |row| ids.add(row))?;
        let id = self.id_column(&table, &ids)?;
        cells.into_rows(&table, id, &mut Listed::default(), interner)
    }

    /// The same for a table or an array of any size, on disk.
    pub(super) fn spilled_rows(
        &self,
        store: &StoreWriter,
        interner: &mut Interner,
    ) -> Result<NodeRows, DataError> {
        let within = |error: DataError| error.within(&self.path);
        if let Some(features) = npy::spill(&self.path, store)? {
            return NodeRows::by_number(features, interner).map_err(within);
        }
        let text = head(&self.path)?;
        if is_json(&text) {
            return self.rows(interner);
        }
        let head = self.table(&text)?;
        let mut ids = self.id_survey(&head, interner)?;
        let all: Vec<usize> = (0..head.width()).collect();
        let surveys = survey(&head, store.part_bytes(), &all, |row| ids.add(row))?;
        let id = self.id_column(&head, &ids)?;
        let (mut nodes, mut fields, mut listed) =
            (Vec::new(), Spill::new(store), Listed::default());
        in_parts(&head, store.part_bytes(), &surveys, |part| {
            let rows = Cells::of(part, |_| ())?.into_rows(part, id, &mut listed, interner)?;
            nodes.extend(rows.nodes);
            fields.push(&rows.fields)
        })?;
        let fields = fields.finish().map_err(within)?;
        Ok(NodeRows { nodes, fields })
    }

    fn table<'a>(&'a self, text: &'a str) -> Result<Table<'a>, DataError> {
        let stated: Vec<String> = self
            .id
            .iter()
            .chain(self.options.named_columns())
            .filter(|name| name.parse::<usize>().is_err())
            .map(|name| plain_name(name))
            .collect();
        let is_header = |names: &[String], cells: &[String]| {
            let is_usual = |(name, cell): &(&String, &String)| {
                ID_NAMES.contains(&name.as_str())
                    || OTHER_NAMES.contains(&name.as_str())
                    || ends_in_word_id(cell)
            };
            stated.iter().any(|name| names.contains(name))
                || names.iter().any(|name| name == "id" || name == "nodeid")
                || names.iter().zip(cells).filter(is_usual).count() >= names.len().min(2)
        };
        let expected = Expected {
            least_columns: 1,
            is_header: &is_header,
        };
        Table::new(&self.path, text, &self.options, &expected)
    }

    fn id_survey<'a>(
        &self,
        table: &Table,
        interner: &'a Interner,
    ) -> Result<IdSurvey<'a>, DataError> {
        // A misspelt name is told before the pass over the file.
        let stated = self.id.as_ref().map(|id| table.column(id)).transpose()?;
        let is_in_doubt = stated.is_none() || table.may_hide_header();
        let columns = if is_in_doubt { table.width() } else { 0 };
        Ok(IdSurvey::new(columns, interner))
    }

    fn id_column(&self, table: &Table, ids: &IdSurvey) -> Result<usize, DataError> {
        ensure!(!ids.is_empty(), blame(&self.path), "it has no nodes");
        let id = match &self.id {
            Some(name) => table.column(name)?,
            None => ids.likeliest(table)?,
        };
        ensure!(
            !(table.may_hide_header() && ids.first_row_stands_apart(id)),
            blame_line(&self.path, table.first_line()),
            "this may be a header, or a node without edges; say whether the file has a header"
        );
        Ok(id)
    }
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

impl NodeRows {
    /// Row `i` is the node with the id `i`.
    fn by_number(features: Field, interner: &mut Interner) -> Result<Self, DataError> {
        let nodes = (0..features.rows())
            .map(|row| interner.number(&row.to_string()))
            .collect::<Result<_, _>>()
            .map_err(DataError::Invalid)?;
        let mut fields = Fields::new(features.rows());
        fields.insert(Role::Features, features)?;
        Ok(Self { nodes, fields })
    }
}

/// A table's text by column, and the line of each row.
struct Cells {
    columns: Vec<(usize, Column)>,
    lines: Vec<u32>,
}

impl Cells {
    fn of(table: &Table, mut visit: impl FnMut(&[Cow<str>])) -> Result<Self, DataError> {
        let mut columns: Vec<(usize, Column)> = (0..table.width())
            .map(|column| (column, Column::default()))
            .collect();
        let lines = table.read_rows(|cells| {
            visit(cells);
            columns
                .iter_mut()
                .for_each(|(at, column)| column.push(&cells[*at]));
            Ok(())
        })?;
        Ok(Self { columns, lines })
    }

    fn into_rows(
        self,
        table: &Table,
        id: usize,
        listed: &mut Listed,
        interner: &mut Interner,
    ) -> Result<NodeRows, DataError> {
        let Self { mut columns, lines } = self;
        let line = |row: usize| Some(lines[row] as usize);
        let nodes = listed.number(&table.path, columns[id].1.cells(), line, interner)?;
        let left_out = table.left_out()?;
        columns.retain(|(at, _)| *at != id && !left_out.contains(at));
        Ok(NodeRows {
            nodes,
            fields: table.fields(&columns, &table.stated_roles()?, &lines)?,
        })
    }
}

/// For each node that a file has listed, its line, or 0 if that is unknown.
#[derive(Default)]
pub(super) struct Listed(Vec<Option<u32>>);

impl Listed {
    /// Numbers the ids of a file, in which none may repeat.
    pub fn number<'a>(
        &mut self,
        path: &Path,
        ids: impl Iterator<Item = &'a str>,
        line: impl Fn(usize) -> Option<usize>,
        interner: &mut Interner,
    ) -> Result<Vec<u32>, DataError> {
        let number = |(row, id): (usize, &str)| {
            let blame = |cause| DataError::File {
                path: path.into(),
                line: line(row),
                cause,
            };
            let node = interner.number(id).map_err(blame)?;
            self.0.resize(interner.len(), None);
            match self.0[node as usize].replace(line(row).unwrap_or(0) as u32) {
                None => Ok(node),
                Some(0) => Err(blame(format!("node {} is listed twice", quoted(id)))),
                Some(first) => Err(blame(format!(
                    "node {} is listed twice, first on line {first}",
                    quoted(id)
                ))),
            }
        };
        ids.enumerate().map(number).collect()
    }
}

impl<P: Into<PathBuf>> From<P> for NodeFile {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

/// As `user_id`, `user ID` and `userId` do, and `david` and `MADRID` do not.
fn ends_in_word_id(cell: &str) -> bool {
    ["id", "Id", "ID"].iter().any(|id| {
        let before = cell
            .trim()
            .strip_suffix(id)
            .and_then(|stem| stem.chars().last());
        before.is_some_and(|before| {
            !before.is_alphanumeric() || (before.is_lowercase() && *id != "id")
        })
    })
}
