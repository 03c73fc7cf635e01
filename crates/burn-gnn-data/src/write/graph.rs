//! A graph as an edge list and a node table.

use std::{borrow::Cow, path::Path};

use foldhash::HashSet;

use super::{
    cell::{Cell, CellType},
    table::write_rows,
};
use crate::{
    DataError, Field, Fields, GraphData, NodeSet, Relation, Role,
    error::{ensure, quoted},
    graph::Storage,
};

/// Writes the nodes of one type as a table, with a column `id` and a column for each field.
///
/// The path's extension selects the format, as in [`write_predictions`](crate::write_predictions). Parquet and Arrow
/// keep each column's type. Rows are written as they are read, so the graph may be a store that is larger than memory.
///
/// A named field keeps its name. The fields with a [`Role`] are called `features`, `codes`, `weight`, `time` and
/// `relation`. A field with several values per row becomes one column of lists, and categories without names are
/// written as lists of their indices. Two columns with the same name are an error.
///
/// ```no_run
/// use burn_gnn_data::{GraphReader, write_edge_list, write_node_table};
///
/// let graph = GraphReader::new().with_edges("edges.csv").with_nodes("nodes.csv").read()?;
/// write_node_table("nodes.parquet", graph.nodes())?;
/// write_edge_list("edges.parquet", &graph, graph.edges().relation())?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
pub fn write_node_table(path: impl AsRef<Path>, nodes: &NodeSet) -> Result<(), DataError> {
    write_fields(path.as_ref(), ["id"], (0..nodes.count()).map(|node| [nodes.id(node)]), &nodes.fields)
}

/// Writes one edge set as a table, with the node ids in the columns `source` and `target`, and a column for each field.
///
/// `relation` is that of the [`EdgeSet`](crate::EdgeSet), so a heterogeneous graph takes a file for each relation, and
/// a typed graph one file with a column `relation`. [`write_node_table`] describes the formats and the other columns.
pub fn write_edge_list(path: impl AsRef<Path>, graph: &GraphData, relation: &Relation) -> Result<(), DataError> {
    let at = graph.edge_set_of(relation)?;
    let (set, [sources, targets]) = (&graph.edges[at], graph.ends[at].map(|end| &graph.nodes[end]));
    let ids = (set.topology.edges()).map(|(source, target)| [sources.id(source as usize), targets.id(target as usize)]);
    write_fields(path.as_ref(), ["source", "target"], ids, &set.fields)
}

fn write_fields<'a, const N: usize>(
    path: &Path,
    id_names: [&str; N],
    ids: impl Iterator<Item = [Cow<'a, str>; N]>,
    fields: &'a Fields,
) -> Result<(), DataError> {
    let columns = Vec::from_iter(fields.iter().map(|(role, field)| Column::new(role, field)));
    let mut header = Vec::from_iter(id_names.map(|name| (name.to_string(), CellType::Text)));
    header.extend(columns.iter().map(|column| (column.name.into(), column.kind)));
    let mut names = HashSet::default();
    for (name, _) in &header {
        ensure!(
            names.insert(name),
            DataError::Invalid,
            "two columns of {} would be named {}; remove one with `without_field`",
            path.display(),
            quoted(name)
        );
    }
    let row = |(row, ids): (usize, [Cow<'a, str>; N])| {
        Vec::from_iter(ids.into_iter().map(Cell::Text).chain(columns.iter().map(|column| column.cell(row))))
    };
    write_rows(path, &header, ids.enumerate().map(row))
}

struct Column<'a> {
    name: &'a str,
    kind: CellType,
    field: &'a Field,
}

impl<'a> Column<'a> {
    fn new(role: &'a Role, field: &'a Field) -> Self {
        let name = match role {
            Role::Features => "features",
            Role::Codes => "codes",
            Role::Weights => "weight",
            Role::Times => "time",
            Role::Relations => "relation",
            Role::Named(name) => name,
        };
        let kind = match field.storage() {
            Storage::Numbers(_) => CellType::F64,
            Storage::Floats { width: 1, .. } | Storage::Stored { width: 1, .. } => CellType::F32,
            Storage::Floats { .. } | Storage::Stored { .. } => CellType::Vector,
            Storage::Codes { names, .. } if names.is_some() || *role == Role::Relations => CellType::Text,
            Storage::Codes { .. } | Storage::Lists { .. } => CellType::Indices,
        };
        Self { name, kind, field }
    }

    fn cell(&self, row: usize) -> Cell<'a> {
        let floats = |values: Cow<'a, [f32]>| if let [only] = *values { Cell::F32(only) } else { Cell::Vector(values) };
        match (self.field.storage(), self.kind) {
            (Storage::Numbers(values), _) => Cell::F64(values[row]),
            (Storage::Floats { width, values }, _) => floats(values[row * width..][..*width].into()),
            (Storage::Stored { width, values }, _) => floats(values.select(*width, &[row as u32]).into()),
            (Storage::Codes { names: Some(names), codes, .. }, _) => {
                Cell::Text(names.get(codes[row] as usize).unwrap_or_default().into())
            }
            (Storage::Codes { codes, .. }, CellType::Text) => Cell::Text(codes[row].to_string().into()),
            (Storage::Codes { sizes, codes, .. }, _) => Cell::Indices(&codes[row * sizes.len()..][..sizes.len()]),
            (Storage::Lists { offsets, codes, .. }, _) => {
                Cell::Indices(&codes[offsets[row] as usize..offsets[row + 1] as usize])
            }
        }
    }
}
