//! From a store's files to a graph.

use std::path::Path;

use burn_gnn_graph::{Incoming, Topology};

use super::{
    array::open,
    description::{self, Description},
    folder,
};
use crate::{
    DataError, EdgeSet, Field, Fields, GraphData, Names, NodeSet, Role,
    error::ensure,
    graph::{
        NodeIds, Storage, StoredFeatures,
        inputs::{Inputs, Part},
        nodes_between,
    },
};

/// Opens a graph store that a [`StoreWriter`](crate::StoreWriter) wrote. The edges and fields are memory-mapped instead
/// of loaded, so the operating system caches as much of them as fits in memory.
///
/// This function reads every file once to verify it. Nothing but a `StoreWriter` may change the folder while the graph
/// is in use.
pub fn read_store(folder: impl AsRef<Path>) -> Result<GraphData, DataError> {
    let (folder, description) = folder::contents(folder.as_ref())?;
    let damaged = |cause: String| DataError::file(&folder, format!("it is damaged: {cause}"));
    let description = serde_json::from_slice(&description);
    let description = description.map_err(|error| damaged(error.to_string()))?;
    graph(&folder, description).map_err(|error| match error {
        DataError::Invalid(_) | DataError::Graph(_) => damaged(error.to_string()),
        named => named,
    })
}

fn graph(folder: &Path, description: Description) -> Result<GraphData, DataError> {
    let nodes = description.nodes.into_iter().map(|set| node_set(folder, set));
    let bare = GraphData::from_sets(nodes.collect::<Result<Vec<_>, _>>()?, [])?;
    let edges = description.edges.into_iter().map(|set| edge_set(folder, set, &bare));
    let edges = edges.collect::<Result<Vec<_>, _>>()?;
    let graph = GraphData { reverses: description.reverses, ..GraphData::from_sets(bare.nodes, edges)? };
    let is_paired = |relation: usize| {
        graph.reverse_of(relation).is_none_or(|reverse| {
            let [from, to] = graph.relation_ends(relation);
            graph.reverse_of(reverse) == Some(relation) && graph.relation_ends(reverse) == [to, from]
        })
    };
    ensure!(
        graph.reverses.len() <= graph.num_relations() && (0..graph.reverses.len()).all(is_paired),
        DataError::Invalid,
        "its relations and their reverses do not pair up"
    );
    Ok(graph)
}

fn node_set(folder: &Path, stored: description::Nodes) -> Result<NodeSet, DataError> {
    let set = NodeSet {
        fields: fields(folder, stored.count, stored.fields, stored.inputs)?,
        ..NodeSet::new(stored.name, stored.count)
    };
    match stored.ids {
        description::Ids::Named(ids) => set.with_ids(Names::new(ids)?),
        description::Ids::From(first) => {
            ensure!(first.checked_add(stored.count).is_some(), DataError::Invalid, "its ids are too large");
            let ids = NodeIds::From(first);
            Ok(NodeSet { ids, ..set })
        }
    }
}

fn edge_set(folder: &Path, stored: description::Edges, graph: &GraphData) -> Result<EdgeSet, DataError> {
    let (source, name, target) = &stored.relation;
    let types = [graph.node_type(source)?, graph.node_type(target)?];
    let nodes = nodes_between(types, |set| graph.nodes[set].count());
    let ends = [open(folder, &stored.ends[0])?, open(folder, &stored.ends[1])?];
    let incoming = Incoming {
        offsets: open(folder, &stored.offsets)?,
        sources: open(folder, &stored.columns)?,
        edges: open(folder, &stored.positions)?,
    };
    let topology = Topology::from_stored(nodes, ends, incoming)
        .ok_or_else(|| DataError::Invalid(format!("the edges of `{name}` do not fit its {nodes}")))?;
    Ok(EdgeSet {
        fields: fields(folder, topology.num_edges(), stored.fields, stored.inputs)?,
        is_symmetrized: stored.is_symmetrized,
        ..EdgeSet::new(stored.relation, topology)
    })
}

fn fields(
    folder: &Path,
    rows: usize,
    stored: Vec<(Role, description::Field)>,
    inputs: Option<description::Inputs>,
) -> Result<Fields, DataError> {
    let mut fields = Fields::new(rows);
    for (role, field) in stored {
        let storage = storage(folder, field, role == Role::Features)?;
        fields.insert(role, Field::checked(storage)?)?;
    }
    if let Some(description::Inputs { columns, normalized }) = inputs {
        let mut parts = Vec::new();
        for (column, fit, field) in columns {
            let field = Field::checked(storage(folder, field, column.source == Role::Features)?)?;
            ensure!(field.rows() == rows, DataError::Invalid, "an input column has the wrong number of rows");
            parts.push(Part { column, field, fit });
        }
        fields.inputs = Inputs { parts, normalized, is_on_disk: true };
    }
    Ok(fields)
}

fn storage(folder: &Path, field: description::Field, is_features: bool) -> Result<Storage, DataError> {
    use description::Field::{Bf16, Codes, F16, F32, Lists, Numbers};
    let stored = |[_, width]: [usize; 2], values| Storage::Stored { width, values };
    Ok(match field {
        F32(entry) if is_features => stored(entry.shape, StoredFeatures::F32(open(folder, &entry)?)),
        F16(entry) => stored(entry.shape, StoredFeatures::F16(open(folder, &entry)?)),
        Bf16(entry) => stored(entry.shape, StoredFeatures::Bf16(open(folder, &entry)?)),
        F32(entry) => Storage::Floats { width: entry.shape[1], values: open(folder, &entry)? },
        Numbers(entry) => Storage::Numbers(open(folder, &entry)?),
        Codes { sizes, names, codes } => Storage::Codes {
            sizes: sizes.into(),
            names: names.map(Names::new).transpose()?,
            codes: open(folder, &codes)?,
        },
        Lists { size, offsets, codes } => {
            Storage::Lists { size: [size], offsets: open(folder, &offsets)?, codes: open(folder, &codes)? }
        }
    })
}
