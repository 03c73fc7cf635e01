//! Edge lists and node tables, joined by id.

use burn_gnn_graph::Topology;

use super::{
    EdgeFile, NodeFile,
    edge_file::EdgeRows,
    file::{self, blame},
    interner::Interner,
    node_file::NodeRows,
    spill,
};
use crate::{
    DataError, EdgeSet, GraphData, NodeSet, Relation, Role, StoreWriter,
    error::{ensure, quoted},
    graph::nodes_between,
};

/// Reads a graph from files of edges and files of values for nodes.
///
/// Ids are text, and are [kept](NodeSet::id). If all of a type are integers, its nodes are numbered
/// in their order, and otherwise as they first appear. Edges keep the order of their rows,
/// duplicates and self-loops included.
///
/// ```no_run
/// use burn_gnn_data::{EdgeFile, GraphReader, NodeFile};
///
/// let plain = GraphReader::new().with_edges("edges.csv").with_nodes("nodes.csv").read()?;
/// let shop = GraphReader::new()
///     .with_edges(EdgeFile::new("orders.csv").of_relation(("user", "buys", "item")))
///     .with_nodes(NodeFile::new("users.csv").of_type("user"))
///     .read()?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct GraphReader {
    edges: Vec<EdgeFile>,
    nodes: Vec<NodeFile>,
}

impl GraphReader {
    /// A reader with no files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the edges of a relation.
    #[must_use]
    pub fn with_edges(mut self, file: impl Into<EdgeFile>) -> Self {
        self.edges.push(file.into());
        self
    }

    /// Adds values for nodes. Several files may describe the same ones.
    #[must_use]
    pub fn with_nodes(mut self, file: impl Into<NodeFile>) -> Self {
        self.nodes.push(file.into());
        self
    }

    /// Reads the files, each of which may be gzip.
    pub fn read(&self) -> Result<GraphData, DataError> {
        self.read_with(None, |edges, interners, types| {
            edges.rows(
                &file::decode(&file::bytes(&edges.path)?, &edges.path)?,
                interners,
                types,
            )
        })
    }

    pub(crate) fn read_into(&self, store: &StoreWriter) -> Result<GraphData, DataError> {
        self.read_with(Some(store), |edges, interners, types| {
            edges.spilled_rows(store, interners, types)
        })
    }

    /// With a store, whatever grows with the edges or the columns goes there.
    pub(super) fn read_with(
        &self,
        store: Option<&StoreWriter>,
        rows_of: impl Fn(&EdgeFile, &mut [Interner], [usize; 2]) -> Result<EdgeRows, DataError>,
    ) -> Result<GraphData, DataError> {
        ensure!(
            !self.edges.is_empty(),
            DataError::Invalid,
            "a graph needs a file of edges"
        );
        let types: indexmap::IndexSet<&str> = self
            .edges
            .iter()
            .flat_map(|file| [file.relation.source(), file.relation.target()])
            .collect();
        let type_of = |name: &str| types.get_index_of(name);
        let ends_of = |file: &EdgeFile| {
            [file.relation.source(), file.relation.target()]
                .map(|name| type_of(name).expect("the types are those of the edges"))
        };
        let mut interners: Vec<Interner> = types
            .iter()
            .map(|_| store.map_or_else(Interner::default, |_| Interner::for_store()))
            .collect();
        let mut edges = Vec::new();
        for file in &self.edges {
            edges.push((file, rows_of(file, &mut interners, ends_of(file))?));
        }
        let mut tables = Vec::new();
        for file in &self.nodes {
            let set = type_of(&file.node_type).ok_or_else(|| {
                blame(&file.path)(format!(
                    "no edges have nodes of its type `{}`; the types are {types:?}",
                    file.node_type
                ))
            })?;
            let rows = match store {
                Some(store) => file.spilled_rows(store, &mut interners[set]),
                None => file.rows(&mut interners[set]),
            };
            tables.push((file, set, rows?));
        }
        for (table, set, rows) in tables.iter().filter(|(file, ..)| !file.is_partial) {
            let mut is_listed = vec![false; interners[*set].len()];
            rows.nodes
                .iter()
                .for_each(|&node| is_listed[node as usize] = true);
            let Some(absent) = is_listed.iter().position(|is_listed| !is_listed) else {
                continue;
            };
            let others = is_listed.iter().filter(|is_listed| !**is_listed).count() - 1;
            let cause = format!(
                "node {} has no row in {}{}",
                quoted(&interners[*set].id(absent as u32)),
                table.path.display(),
                if others > 0 {
                    format!(", nor have {others} more")
                } else {
                    String::new()
                }
            );
            let mention = edges.iter().find_map(|(file, rows)| {
                let mentions = (0..2)
                    .filter(|&end| ends_of(file)[end] == *set)
                    .filter_map(|end| {
                        rows.ends[end]
                            .iter()
                            .position(|&node| node as usize == absent)
                    });
                Some((
                    &file.path,
                    rows.lines.get(mentions.min()?).map(|&line| line as usize),
                ))
            });
            let (path, line) = mention.unwrap_or((&table.path, None));
            return Err(DataError::File {
                path: path.clone(),
                line,
                cause,
            });
        }

        let (mut nodes, mut numberings) = (Vec::new(), Vec::new());
        for (name, interner) in types.iter().zip(interners) {
            let (ids, numbering) = interner.finish()?;
            nodes.push(NodeSet {
                ids,
                ..NodeSet::new(*name, numbering.len())
            });
            numberings.push(numbering);
        }
        for (file, set, rows) in tables {
            join(&mut nodes[set], rows, &numberings[set], store)
                .map_err(|error| error.within(&file.path))?;
        }
        let (is_heterogeneous, mut sets) = (nodes.len() > 1 || edges.len() > 1, Vec::new());
        for (file, rows) in edges {
            ensure!(
                store.is_none() || !is_heterogeneous || rows.fields.relations().is_none(),
                blame(&file.path),
                "converting a heterogeneous graph needs a file for each relation, not a column of them"
            );
            let set = edge_set(
                file.relation.clone(),
                rows,
                ends_of(file),
                &numberings,
                store,
            )?;
            sets.extend(if is_heterogeneous {
                by_relation(set)?
            } else {
                vec![set]
            });
        }
        GraphData::from_sets(nodes, sets)
    }
}

pub(super) fn edge_set(
    relation: Relation,
    rows: EdgeRows,
    ends @ [from, to]: [usize; 2],
    numberings: &[Vec<u32>],
    store: Option<&StoreWriter>,
) -> Result<EdgeSet, DataError> {
    let [sources, targets] = &rows.ends;
    let pairs = sources
        .iter()
        .zip(targets.iter())
        .map(|(&source, &target)| {
            (
                numberings[from][source as usize],
                numberings[to][target as usize],
            )
        });
    let nodes = nodes_between(ends, |set| numberings[set].len());
    let topology = match store {
        Some(store) => store.edges(nodes, pairs)?,
        None => Topology::from_edges(nodes, pairs)?,
    };
    Ok(EdgeSet {
        fields: rows.fields,
        ..EdgeSet::new(relation, topology)
    })
}

fn join(
    set: &mut NodeSet,
    rows: NodeRows,
    numbering: &[u32],
    store: Option<&StoreWriter>,
) -> Result<(), DataError> {
    let absent = rows.nodes.len() as u32;
    let mut row_of = vec![absent; numbering.len()];
    rows.nodes
        .iter()
        .zip(0..)
        .for_each(|(&number, row)| row_of[numbering[number as usize] as usize] = row);
    for (role, field) in rows.fields.iter() {
        ensure!(
            set.fields.iter().all(|(own, _)| own != role),
            DataError::Invalid,
            "another file gives these nodes the field `{role}` too"
        );
        let field = match store {
            Some(store) => spill::arranged(store, field, &row_of),
            None => field.arranged(&row_of),
        };
        set.fields.insert(role.clone(), field?)?;
    }
    Ok(())
}

/// One set for each value of a column of relations, if there is such a column.
fn by_relation(mut set: EdgeSet) -> Result<Vec<EdgeSet>, DataError> {
    let Some(relations) = set.fields.remove(Role::Relations) else {
        return Ok(vec![set]);
    };
    let mut edges = vec![Vec::new(); relations.width()];
    relations
        .as_codes()
        .into_iter()
        .flatten()
        .zip(0u32..)
        .for_each(|(&code, edge)| edges[code as usize].push(edge));
    let own_set = |(name, edges): (&str, Vec<u32>)| {
        let relation = (set.relation.source(), name, set.relation.target()).into();
        Ok(EdgeSet {
            relation,
            ..set.derive(set.topology.select_edges(&edges)?.0, &edges)
        })
    };
    relations
        .names()
        .into_iter()
        .flat_map(|names| names.iter())
        .zip(edges)
        .map(own_set)
        .collect()
}
