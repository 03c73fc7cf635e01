use std::path::PathBuf;

use burn_gnn_graph::Shared;

use super::{
    edge_columns::{EdgeColumns, named_ends},
    file,
    interner::Interner,
    rdf,
    spill::Spill,
    table_options::table_options,
    text::{Column, Expected, Table, TableOptions, head, in_parts, plain_name, survey},
};
use crate::{
    DataError, Fields, Relation, Role, StoreWriter,
    error::ensure,
    graph::{EDGE, NODE},
};

/// A file with an edge to a row, for a [`GraphReader`](crate::GraphReader): a table, or N-Triples (`.nt`).
///
/// A column is given by its name, in any letter case, or by its number from 1. Columns that have no
/// role become named fields. A path converts to an `EdgeFile` with nothing stated.
#[derive(Debug, Clone)]
pub struct EdgeFile {
    pub(super) path: PathBuf,
    pub(super) relation: Relation,
    ends: Option<[String; 2]>,
    options: TableOptions,
}

/// A file's edges, with their ends as the numbers of an [`Interner`].
pub(super) struct EdgeRows {
    pub ends: [Shared<u32>; 2],
    pub fields: Fields,
    /// The line of each, where that is known.
    pub lines: Vec<u32>,
}

impl EdgeFile {
    /// Edges between nodes of one type.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            relation: (NODE, EDGE, NODE).into(),
            ends: None,
            options: TableOptions::default(),
        }
    }

    /// Makes these the edges of one relation of a heterogeneous graph. Each node type has its own ids.
    /// With a column of relations, each of its values names a relation between the same types.
    #[must_use]
    pub fn of_relation(self, relation: impl Into<Relation>) -> Self {
        Self {
            relation: relation.into(),
            ..self
        }
    }

    /// States the columns of the source and of the target.
    #[must_use]
    pub fn with_ends(self, source: impl Into<String>, target: impl Into<String>) -> Self {
        Self {
            ends: Some([source.into(), target.into()]),
            ..self
        }
    }

    /// Reads a column as [`Role::Relations`].
    #[must_use]
    pub fn with_relations(mut self, column: impl Into<String>) -> Self {
        self.options.roles.push((Role::Relations, column.into()));
        self
    }

    table_options!();

    /// Reads the rows. `types` are the positions of the interners of the sources and of the targets.
    pub(super) fn rows(
        &self,
        text: &str,
        interners: &mut [Interner],
        types: [usize; 2],
    ) -> Result<EdgeRows, DataError> {
        if rdf::is_n_triples(&self.path) {
            return rdf::rows(&self.path, text, interners, types);
        }
        let table = self.table(text)?;
        let columns = EdgeColumns::find(&table, self.ends.as_ref(), false)?;
        read_rows(&table, &columns, interners, types)
    }

    /// The same for a table of any size, on disk.
    pub(super) fn spilled_rows(
        &self,
        store: &StoreWriter,
        interners: &mut [Interner],
        types: [usize; 2],
    ) -> Result<EdgeRows, DataError> {
        if rdf::is_n_triples(&self.path) {
            return self.rows(&file::text(&self.path)?, interners, types);
        }
        let text = head(&self.path)?;
        let head = self.table(&text)?;
        let columns = EdgeColumns::find(&head, self.ends.as_ref(), false)?;
        let (mut sources, mut targets) = (store.array(1)?, store.array(1)?);
        let (mut fields, others) = (Spill::new(store), other_columns(&head, &columns)?);
        let surveys = survey(&head, store.part_bytes(), &others, |_| ())?;
        in_parts(&head, store.part_bytes(), &surveys, |part| {
            let rows = read_rows(part, &columns, interners, types)?;
            sources.push(&rows.ends[0])?;
            targets.push(&rows.ends[1])?;
            fields.push(&rows.fields)
        })?;
        let ends = [sources.finish()?, targets.finish()?];
        expect_edges(&head, ends[0].len())?;
        Ok(EdgeRows {
            ends,
            fields: fields.finish().map_err(|error| error.within(&self.path))?,
            lines: Vec::new(),
        })
    }

    pub(super) fn table<'a>(&'a self, text: &'a str) -> Result<Table<'a>, DataError> {
        let stated: Vec<String> = self
            .ends
            .iter()
            .flatten()
            .chain(self.options.named_columns())
            .filter(|name| name.parse::<usize>().is_err())
            .map(|name| plain_name(name))
            .collect();
        let is_header = |names: &[String], _: &[String]| {
            named_ends(names).is_some() || stated.iter().any(|name| names.contains(name))
        };
        Table::new(
            &self.path,
            text,
            &self.options,
            &Expected {
                least_columns: 2,
                is_header: &is_header,
            },
        )
    }
}

pub(super) fn read_rows(
    table: &Table,
    columns: &EdgeColumns,
    interners: &mut [Interner],
    types: [usize; 2],
) -> Result<EdgeRows, DataError> {
    let others = other_columns(table, columns)?.into_iter();
    let mut others: Vec<(usize, Column)> =
        others.map(|column| (column, Column::default())).collect();
    let mut ends = [Vec::new(), Vec::new()];
    let lines = table.read_rows(|cells| {
        let (ids, known) = (
            columns.ends.map(|column| &*cells[column]),
            interners[types[0]].len(),
        );
        for end in 0..2 {
            ends[end].push(interners[types[end]].number(ids[end])?);
        }
        // Sorting a file moves its header.
        let is_new_word =
            ends[0].last() == Some(&(known as u32)) && ids[0].starts_with(char::is_alphabetic);
        ensure!(
            !is_new_word
                || !ids
                    .iter()
                    .zip(["source", "target"])
                    .all(|(id, name)| id.eq_ignore_ascii_case(name))
                || table.denies_header(),
            String::from,
            "this looks like a header, but it is not the first row"
        );
        others
            .iter_mut()
            .for_each(|(at, column)| column.push(&cells[*at]));
        Ok(())
    })?;
    expect_edges(table, lines.len())?;
    Ok(EdgeRows {
        ends: ends.map(Shared::from),
        fields: table.fields(&others, &columns.roles, &lines)?,
        lines,
    })
}

fn other_columns(table: &Table, columns: &EdgeColumns) -> Result<Vec<usize>, DataError> {
    let left_out = table.left_out()?;
    let is_other = |column: &usize| !columns.ends.contains(column) && !left_out.contains(column);
    Ok((0..table.width()).filter(is_other).collect())
}

fn expect_edges(table: &Table, count: usize) -> Result<(), DataError> {
    ensure!(
        count > 0 || table.has_header() || table.is_part(),
        file::blame(&table.path),
        "it has no edges"
    );
    Ok(())
}

impl<P: Into<PathBuf>> From<P> for EdgeFile {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
