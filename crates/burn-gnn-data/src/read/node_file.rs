use std::path::PathBuf;

use super::{
    Notes, Signature, Sink,
    conventions::{id_space, neo4j_column, stem},
    feature_lists, id_column,
    id_column::ID_NAMES,
    ids::{Interner, Spelling, is_total, refuse_footer},
    npy,
    rows::{Listed, NodeRows, NodeTypes},
    table::{Columns, Expected, Table, TableOptions, plain_name, table_options},
};
use crate::{
    DataError, Role,
    error::{ensure, listed, setting},
    file,
    file::{Input, blame, blame_line, is_number},
};

const OTHER_NAMES: [&str; 4] = ["label", "class", "target", "category"];

/// A file of node attributes, which a [`GraphReader`](crate::GraphReader) joins to the edges by node id.
///
/// | File | Fields that it gives |
/// |---|---|
/// | A table (delimited text, Parquet or Arrow), or GraphML | A named field for each column: numbers, times converted to numbers, lists of numbers, or categories |
/// | A JSON object that maps ids to integer lists of different lengths | Categorical features, as [`Role::Codes`] |
/// | A JSON object that maps ids to equally long lists of decimals, counts or 0/1 flags | Numeric features, as [`Role::Features`] |
/// | A NumPy `.npy` array whose row `i` belongs to the node with id `i` | Numeric features, as [`Role::Features`] |
///
/// Nodes that are in this file but have no edges are kept. Any setting that you do not give is detected from the file,
/// so a path converts to a `NodeFile`. You specify a column by its name, in any letter case, or by its number, counted
/// from 1.
#[derive(Debug, Clone)]
pub struct NodeFile {
    pub(crate) path: PathBuf,
    /// The file, if it is already open.
    pub(crate) input: Option<Input>,
    /// The name of the split, if this file has the nodes of one split and other files with the same columns have the
    /// rest.
    pub(crate) split: Option<&'static str>,
    node_type: Option<String>,
    pub(super) is_partial: bool,
    id: Option<String>,
    lists: Option<Role>,
    pub(crate) options: TableOptions,
}

impl NodeFile {
    /// Creates a node file whose settings are all detected from the file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            input: None,
            split: None,
            node_type: None,
            is_partial: false,
            id: None,
            lists: None,
            options: TableOptions::default(),
        }
    }

    /// Sets the node type that the file describes. The default is the graph's only node type, or else the type that the
    /// file or its id column is named after.
    #[must_use]
    pub fn of_type(self, node_type: impl Into<String>) -> Self {
        Self { node_type: Some(node_type.into()), ..self }
    }

    /// Sets the column that holds the node ids. The default is a column with a name like `id`, or else the column that
    /// contains the most ids from the edge lists.
    #[must_use]
    pub fn with_id(self, column: impl Into<String>) -> Self {
        Self { id: Some(column.into()), ..self }
    }

    /// Sets whether the file may omit nodes of the graph, which then get missing values. By default, a node without a
    /// row is an error.
    #[must_use]
    pub fn with_absent_nodes(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    /// Sets how the lists in a JSON file are read: [`Role::Features`] for feature vectors, or [`Role::Codes`] for bags
    /// of category indices.
    #[must_use]
    pub fn with_lists(self, role: Role) -> Self {
        Self { lists: Some(role), ..self }
    }

    table_options!();

    /// Returns the position of the file's node type in `types`, and the file's rows.
    pub(super) fn rows(
        &self,
        types: &mut NodeTypes,
        sink: &impl Sink,
        notes: &Notes,
    ) -> Result<(usize, NodeRows), DataError> {
        let input = self.input.clone().map_or_else(|| sink.open(&self.path), Ok)?;
        let signature = Signature::of(&input)?;
        let is_table = !matches!(signature, Signature::Npy | Signature::Json);
        let table = is_table.then(|| self.table(&input, types, sink, notes)).transpose()?;
        let set = self.node_type(table.as_ref(), types)?;
        types[set].begin(&self.path, true);
        let rows = match table {
            Some(table) => self.table_rows(&table, &mut types[set], sink),
            None if signature == Signature::Json => {
                feature_lists::rows(&input, self.lists.as_ref(), &mut types[set], notes)
            }
            None => {
                notes.add(&self.path, "features, whose row i is the node with the id i");
                NodeRows::by_number(npy::features(&input, sink)?, &mut types[set])
            }
        };
        Ok((set, rows.map_err(|error| error.within(&self.path))?))
    }

    fn table<'a>(
        &'a self,
        input: &Input,
        types: &NodeTypes,
        sink: &impl Sink,
        notes: &'a Notes,
    ) -> Result<Table<'a>, DataError> {
        let stated = self.options.named_columns(&self.id);
        let is_header = |names: &[String], cells: &[String]| {
            let is_usual = |(name, cell): &(&String, &String)| {
                ID_NAMES.contains(&name.as_str()) || OTHER_NAMES.contains(&name.as_str()) || ends_in_word_id(cell)
            };
            names.iter().any(|name| stated.contains(name) || name == "id" || name == "nodeid")
                || cells.iter().any(|cell| id_space(cell).is_some())
                || names.iter().zip(cells).filter(is_usual).count() >= names.len().min(2)
        };
        let is_id = |text: &str| types.values().any(|ids| ids.find(text).is_some());
        let expected = Expected { is_of_edges: false, has_header: false, is_header: &is_header, is_id: &is_id };
        Table::open(input, sink.part_bytes(), &self.options, &expected, notes)
    }

    fn node_type(&self, table: Option<&Table>, types: &NodeTypes) -> Result<usize, DataError> {
        let first_column = table.map(|table| table.name(0));
        let mut names = table.into_iter().flat_map(|table| (0..table.width()).map(|column| table.name(column)));
        let stated = self
            .node_type
            .clone()
            .or_else(|| names.find_map(|name| id_space(&name).map(String::from)));
        let named_as = |name: &str| {
            let name = plain_name(name);
            types
                .keys()
                .position(|own| [stem(&name), name.trim_end_matches('s')].contains(&&*plain_name(own)))
        };
        let found = match &stated {
            Some(name) if self.node_type.is_some() || types.len() > 1 => types.get_index_of(name),
            _ if types.len() == 1 => Some(0),
            _ => named_as(file::name(&self.path).split('.').next().unwrap_or_default())
                .or_else(|| named_as(&first_column?)),
        };
        found.ok_or_else(|| {
            let way = setting("of_type", "--nodes TYPE=FILE");
            let cause = stated.map_or(format!("state the type of its nodes with {way}"), |name| {
                format!("its node type `{name}` is in no edge list")
            });
            blame(&self.path)(format!("{cause}; the types are {}", listed(types.keys())))
        })
    }

    fn table_rows(&self, table: &Table, interner: &mut Interner, sink: &impl Sink) -> Result<NodeRows, DataError> {
        let id = match (&self.id, neo4j_column(table, ":ID")) {
            (Some(name), _) => table.column(name)?,
            (None, Some(column)) => column,
            _ if table.has_ids_first() => 0,
            _ => id_column::find(table, interner)?,
        };
        table.note(id, "the ids");
        let (spelling, are_numbers) = (Spelling::of(table, id), interner.has_only_numbers());
        let (mut fields, mut listed) = (Columns::new(table, &[id], &table.stated_roles()?, sink)?, Listed::default());
        table.scan(|line, cells| {
            let (own, blame) = (spelling.id(&cells[id]), blame_line(&self.path, line));
            if interner.find(&own).is_none() && !own.is_empty() && (is_total(&own) || (are_numbers && !is_number(&own)))
            {
                refuse_footer(table, id, &own).map_err(blame)?;
            }
            listed.add(&own, line, interner).map_err(blame)?;
            fields.push(line, cells)
        })?;
        ensure!(!listed.nodes.is_empty(), blame(&self.path), "it has no nodes");
        Ok(NodeRows { nodes: listed.nodes, fields: fields.finish()? })
    }
}

impl<P: Into<PathBuf>> From<P> for NodeFile {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

/// Whether a name ends in the word "id". This holds for `user_id`, `user ID` and `userId`, but not for `david` or
/// `MADRID`.
pub fn ends_in_word_id(cell: &str) -> bool {
    ["id", "Id", "ID"].iter().any(|id| {
        let before = cell.trim().strip_suffix(id).and_then(|stem| stem.chars().last());
        before.is_some_and(|before| !before.is_alphanumeric() || (before.is_lowercase() && *id != "id"))
    })
}
