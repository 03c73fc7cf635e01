use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use super::{
    Memory, Notes, Signature, Sink, conventions,
    edge_columns::{EdgeColumns, ends_named_as_types, named_ends},
    end_types,
    ids::{Interner, Spelling, is_total, refuse_footer},
    n_triples,
    rows::{EdgeRows, NodeTypes},
    table::{Columns, Expected, Table, TableOptions, table_options},
};
use crate::{
    DataError, Relation, Role,
    error::ensure,
    file::{Input, blame, blame_line},
    graph::{EDGE, NODE},
};

/// How many bytes of each table in a folder are read to detect whether it lists edges or nodes.
const HEADING_BYTES: usize = 1 << 20;

/// An edge list for a [`GraphReader`](crate::GraphReader), with the settings for reading it.
///
/// The file is a table with one edge per row (delimited text, Parquet or Arrow), a GraphML file, or an N-Triples file
/// (`.nt`). Any setting that you do not give is detected from the file, so a path converts to an `EdgeFile`.
///
/// You specify a column by its name, in any letter case, or by its number, counted from 1. Columns that have no
/// [`Role`] become named fields.
#[derive(Debug, Clone)]
pub struct EdgeFile {
    pub(crate) path: PathBuf,
    /// The file, if it is already open. A pipe can be opened only once.
    pub(crate) input: Option<Input>,
    relation: Option<Relation>,
    ends: Option<[String; 2]>,
    pub(crate) options: TableOptions,
}

/// What a table lists, according to its header.
#[derive(PartialEq)]
pub(crate) enum Heading {
    Neo4jEdges,
    Neo4jNodes,
    Nodes,
    Other,
}

impl EdgeFile {
    /// Creates an edge list whose settings are all detected from the file.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), input: None, relation: None, ends: None, options: TableOptions::default() }
    }

    /// Sets the relation of the edges, as (source node type, relation name, target node type).
    ///
    /// Each node type has its own ids. Columns that are named after the two node types are read as the endpoints. If
    /// the file has a relation column, each of its values names a separate relation between these node types.
    #[must_use]
    pub fn of_relation(self, relation: impl Into<Relation>) -> Self {
        Self { relation: Some(relation.into()), ..self }
    }

    /// Sets the columns that hold each edge's endpoints: the ids of its source and target nodes.
    #[must_use]
    pub fn with_ends(self, source: impl Into<String>, target: impl Into<String>) -> Self {
        Self { ends: Some([source.into(), target.into()]), ..self }
    }

    /// Reads a column as each edge's relation (its edge type), with the role [`Role::Relations`].
    #[must_use]
    pub fn with_relations(mut self, column: impl Into<String>) -> Self {
        self.options.roles.push((Role::Relations, column.into()));
        self
    }

    table_options!();

    pub(crate) fn has_statements(&self) -> bool {
        self.relation.is_some() || self.ends.is_some() || self.options != TableOptions::default()
    }

    /// Returns an `EdgeFile` with the same settings for another path.
    pub(crate) fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), input: None, ..self.clone() }
    }

    /// Classifies the file by its header. A file that cannot be opened as a table gives `Heading::Other`.
    pub(crate) fn heading(&self) -> Heading {
        let (notes, input) = (Notes::default(), Input::on_disk(&self.path));
        let input = input.and_then(|input| match Signature::of(&input)? {
            Signature::Text => input.shortened(HEADING_BYTES),
            _ => Ok(input),
        });
        let options = self.clone().with_header(true).options;
        let expected = Expected { is_of_edges: false, has_header: false, is_header: &|_, _| false, is_id: &|_| false };
        let Ok(table) = input.and_then(|input| Table::open(&input, Memory.part_bytes(), &options, &expected, &notes))
        else {
            return Heading::Other;
        };
        let has = |field| conventions::neo4j_column(&table, field).is_some();
        let names = Vec::from_iter((0..table.width()).map(|column| table.plain_name(column)));
        let is_id = |name: &String| matches!(&**name, "id" | "node" | "nodeid");
        if has(":START_ID") && has(":END_ID") {
            Heading::Neo4jEdges
        } else if has(":ID") {
            Heading::Neo4jNodes
        } else if names.iter().any(is_id) && named_ends(&names).is_none() {
            Heading::Nodes
        } else {
            Heading::Other
        }
    }

    /// `is_alone` is whether the graph has no other edge list.
    pub(super) fn rows<S: Sink>(
        &self,
        types: &mut NodeTypes,
        is_alone: bool,
        sink: &S,
        notes: &Notes,
    ) -> Result<EdgeRows, DataError> {
        let input = self.input.clone().map_or_else(|| sink.open(&self.path), Ok)?;
        if n_triples::is_n_triples(&self.path) {
            let relation = self.relation.clone().unwrap_or((NODE, EDGE, NODE).into());
            notes.add(&self.path, "N-Triples, with each predicate as a relation");
            return n_triples::rows(&input, begin::<S>(types, &relation, &input.path, true), types, relation);
        }
        let table = self.table(&input, sink, notes)?;
        let columns = self.columns_in(&table, false)?;
        read_rows(&table, &columns, self.relation_in(&table, &columns, is_alone)?, types, sink)
    }

    pub(super) fn columns_in(&self, table: &Table, expects_triples: bool) -> Result<EdgeColumns, DataError> {
        EdgeColumns::find(table, self.ends.as_ref(), self.relation.as_ref(), expects_triples)
    }

    pub(super) fn relation_in(
        &self,
        table: &Table,
        columns: &EdgeColumns,
        is_alone: bool,
    ) -> Result<Relation, DataError> {
        if let Some(stated) = &self.relation {
            return Ok(stated.clone());
        }
        Ok(match end_types::find(table, columns, is_alone)? {
            Some([source, target]) => (source, EDGE.to_string(), target).into(),
            None => (NODE, EDGE, NODE).into(),
        })
    }

    pub(super) fn table<'a>(
        &'a self,
        input: &Input,
        sink: &impl Sink,
        notes: &'a Notes,
    ) -> Result<Table<'a>, DataError> {
        let stated = self.options.named_columns(self.ends.iter().flatten());
        let is_header = |names: &[String], _: &[String]| {
            named_ends(names).is_some()
                || !ends_named_as_types(names, self.relation.as_ref()).contains(&None)
                || names.iter().any(|name| stated.contains(name))
        };
        let expected = Expected { is_of_edges: true, has_header: false, is_header: &is_header, is_id: &|_| false };
        Table::open(input, sink.part_bytes(), &self.options, &expected, notes)
    }
}

/// Tells the interners of the source and target node types that a new file begins, and returns their positions in
/// `types`.
fn begin<S: Sink>(types: &mut NodeTypes, relation: &Relation, path: &Path, knows_missing: bool) -> [usize; 2] {
    [relation.source(), relation.target()].map(|name| {
        let entry = types.entry(name.into());
        let at = entry.index();
        entry.or_insert_with(|| Interner::below(S::DIRECT_IDS)).begin(path, knows_missing);
        at
    })
}

pub(super) fn read_rows<S: Sink>(
    table: &Table,
    columns: &EdgeColumns,
    relation: Relation,
    types: &mut NodeTypes,
    sink: &S,
) -> Result<EdgeRows, DataError> {
    let (path, dialect, ends) = (&table.path, &table.options.dialect, columns.ends);
    let sets = begin::<S>(
        types,
        &relation,
        path,
        dialect.missing.is_some() || ends.iter().all(|&column| table.is_text(column)),
    );
    for (column, (end, node_type)) in
        ends.into_iter().zip([("sources", relation.source()), ("targets", relation.target())])
    {
        table.note(column, format_args!("the {end}, of the type `{node_type}`, {}", columns.rule.reason()));
    }
    columns.direction.inspect(|&column| table.note(column, "whether each edge is directed"));
    let taken = Vec::from_iter(ends.into_iter().chain(columns.direction));
    let mut fields = Columns::new(table, &taken, &columns.roles, sink)?;
    let (spellings, is_undirected) =
        (ends.map(|column| Spelling::of(table, column)), conventions::is_undirected(table));
    let (mut arrays, mut mirrored, mut skipped, mut footer) = ([sink.values(1)?, sink.values(1)?], 0, 0, None);
    table.scan(|line, cells| {
        let (ids, blame) = ([0, 1].map(|end| spellings[end].id(&cells[ends[end]])), blame_line(path, line));
        if dialect.missing.is_some() && ids.iter().any(|id| table.options.is_missing(id) == Some(true)) {
            skipped += 1;
            return Ok(());
        }
        let known = types[sets[0]].len() as u32;
        let source = types[sets[0]].number(&ids[0], line).map_err(blame)?;
        // A header ends up among the data if the file's lines were sorted.
        let is_header = source == known && dialect.has_header != Some(false) && are_usual_names(&ids);
        ensure!(!is_header, blame, "this looks like a header, but it is not the first row");
        footer = (source == known && is_total(&ids[0])).then(|| (line, ids[0].to_string()));
        let target = types[sets[1]].number(&ids[1], line).map_err(blame)?;
        let is_marked = columns.direction.is_some_and(|column| cells[column].eq_ignore_ascii_case("undirected"));
        let has_reverse = (is_undirected || is_marked) && sets[0] == sets[1] && source != target;
        mirrored += usize::from(has_reverse);
        for [source, target] in [[source, target], [target, source]].into_iter().take(1 + usize::from(has_reverse)) {
            arrays[0].push(&[source])?;
            arrays[1].push(&[target])?;
            fields.push(line, cells)?;
        }
        Ok(())
    })?;
    if let Some((line, id)) = footer {
        refuse_footer(table, ends[0], &id).map_err(blame_line(path, line))?;
    }
    if mirrored > 0 {
        table
            .notes
            .add(path, format!("each undirected edge is followed by its reverse, which adds {mirrored} edges"));
    }
    if skipped > 0 {
        table
            .notes
            .warn(path, format!("rows with a missing endpoint are skipped: {skipped} in all"));
    }
    let ([sources, targets], fields) = (arrays, fields.finish()?);
    ensure!(fields.rows() > 0 || table.has_header(), blame(path), "it has no edges");
    Ok(EdgeRows { relation, ends: [sources.finish()?, targets.finish()?], fields })
}

fn are_usual_names([source, target]: &[Cow<str>; 2]) -> bool {
    source.eq_ignore_ascii_case("source") && target.eq_ignore_ascii_case("target")
}

impl<P: Into<PathBuf>> From<P> for EdgeFile {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
