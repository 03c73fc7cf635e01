//! Graphs in NumPy arrays: a `.npz` archive, or the edges alone in a `.npy`.

use std::path::Path;

use burn_gnn_graph::Topology;

use super::{
    Array, Contents, Notes,
    archive::{Archive, Pairs, pairs},
    scipy::Sparse,
};
use crate::{
    DataError, Field, GraphData, Labels, NodeDataset, Role,
    error::{ensure, listed},
    file::Input,
    limits::{claimed_nodes, dense_values},
};

/// Reads a graph from a NumPy `.npz` archive.
///
/// Returns [`Contents::Nodes`] if the archive has labels, and [`Contents::Graph`] otherwise. Arrays are recognised by
/// their names:
///
/// | Data | Arrays |
/// |---|---|
/// | Edges | `edge_index` as `[2, E]`; `edges` as `[E, 2]`; or a SciPy matrix in CSR, CSC, COO or DIA, alone or as `adj_*` |
/// | Edge attributes | `edge_weight`, `edge_attr`, `edge_type`, `edge_time` |
/// | Node count and times | `num_nodes`, `node_time` |
/// | Node features | `x`, `features`, `node_features`, or a SciPy matrix as `attr_*` |
/// | Labels | `y`, `labels`, `node_labels` or `target` |
/// | Splits | `train_mask`, `train_masks`, `train_idx` or `idx_train`, and likewise for `val` and `test` |
///
/// If the archive has several splits, the first is used. A [`DataReader`](crate::DataReader) can select another.
///
/// Integer feature arrays become categorical features ([`Role::Codes`]), unless they hold only 0 and 1, or values that
/// are negative or too large to be category indices. Float labels are regression targets, unless they look like class
/// numbers counted from 0. Other arrays are not loaded, and are listed on standard error.
pub fn read_npz(path: impl AsRef<Path>) -> Result<Contents, DataError> {
    Notes::aloud(|notes| read(&Input::in_memory(path.as_ref())?, None, notes))
}

pub fn read(input: &Input, split_number: Option<usize>, notes: &Notes) -> Result<Contents, DataError> {
    let bytes = input.bytes()?;
    let mut archive = Archive::npz(&input.path, &bytes, notes)?.with_split_number(split_number);
    let contents = contents(&mut archive).map_err(|error| error.within(&input.path))?;
    archive.warn_of_unused();
    Ok(contents)
}

/// Builds a graph from `[2, E]` or `[E, 2]` integers, or from a square adjacency matrix whose rows are the sources.
pub fn graph_of_array(array: &Array) -> Result<GraphData, DataError> {
    match *array.shape() {
        [2, 2] => Err(DataError::Invalid(
            "a 2 by 2 array may hold edges in rows or in columns; save it in a .npz as `edge_index` or `edges`".into(),
        )),
        [rows, columns] if rows == columns => {
            let entries = array.values().enumerate().filter(|(_, weight)| *weight != 0.0);
            let (pairs, weights): (Vec<_>, _) =
                entries.map(|(at, weight)| ((at / rows, at % rows), weight as f32)).unzip();
            GraphData::new(Topology::from_edges(rows, pairs)?)?
                .with_edge_field(Role::Weights, Field::floats(1, weights)?)
        }
        [rows, _] => graph(pairs(array, rows == 2)?, None, 0),
        _ => {
            Err(DataError::Invalid(format!("expected edges as [2, E] or [E, 2], or a square matrix, found {array:?}")))
        }
    }
}

/// If the number of nodes is not given, it is the largest id plus one.
fn graph(pairs: Pairs, stated: Option<usize>, rows: usize) -> Result<GraphData, DataError> {
    let nodes = stated
        .unwrap_or_else(|| pairs.iter().map(|&(source, target)| source.max(target) as usize + 1).max().unwrap_or(0));
    GraphData::new(Topology::from_edges(
        claimed_nodes(nodes as u64, pairs.len() + rows).map_err(DataError::Invalid)?,
        pairs,
    )?)
}

fn contents(archive: &mut Archive) -> Result<Contents, DataError> {
    let count = archive.indices(&["num_nodes"], "the number of nodes")?;
    let (mut stated, mut weights) = (count.and_then(|count| Some(*count.first()? as usize)), None);
    let edges = if let Some(array) = archive.take(&["edge_index"], "the edges")? {
        pairs(&array, true)?
    } else if let Some(array) = archive.take(&["edges"], "the edges")? {
        pairs(&array, matches!(array.shape(), [2, others] if *others != 2))?
    } else {
        let prefix = ["adj_", "adj_matrix."].into_iter().find(|prefix| archive.has(&format!("{prefix}shape")));
        let Some(Sparse { shape: [rows, columns], entries, values }) =
            Sparse::take(archive, prefix.unwrap_or(""), "the adjacency matrix")?
        else {
            let names = listed(&archive.unused);
            return Err(DataError::Invalid(format!(
                "it has no array `edge_index` or `edges`, and no SciPy matrix; its arrays are {names}"
            )));
        };
        ensure!(rows == columns, DataError::Invalid, "an adjacency matrix cannot be {rows} by {columns}");
        (stated, weights) = (Some(rows), Some(Field::floats(1, values)?));
        entries
    };
    let inputs = match archive.node_inputs()? {
        Some(inputs) => Some(inputs),
        None => sparse_features(archive)?.map(|features| (Role::Features, features)),
    };
    let labels = archive.labels()?;
    let rows = inputs.as_ref().map(|(_, field)| field.rows()).or(labels.as_ref().map(Labels::rows));
    let mut graph = graph(edges, stated.or(rows), rows.unwrap_or(0))?;
    let (of_nodes, of_edges) = (&mut graph.nodes[0].fields, &mut graph.edges[0].fields);
    weights.map_or(Ok(()), |weights| of_edges.insert(Role::Weights, weights))?;
    archive.edge_fields(of_edges)?;
    archive.relations(of_edges)?;
    inputs.map_or(Ok(()), |(role, field)| of_nodes.insert(role, field))?;
    archive.times(&["node_time"], of_nodes)?;
    match labels {
        Some(labels) => archive.with_splits(NodeDataset::new(graph, labels)?).map(Contents::Nodes),
        None => Ok(Contents::Graph(graph)),
    }
}

fn sparse_features(archive: &mut Archive) -> Result<Option<Field>, DataError> {
    let prefix = if archive.has("attr_shape") { "attr_" } else { "attr_matrix." };
    let Some(Sparse { shape: [rows, width], entries, values }) = Sparse::take(archive, prefix, "the nodes' features")?
    else {
        return Ok(None);
    };
    let count = claimed_nodes(rows as u64, entries.len()).and_then(|rows| dense_values(rows, width, entries.len()));
    let mut dense = vec![0.0; count.map_err(DataError::Invalid)?];
    for (&(row, column), value) in entries.iter().zip(values) {
        dense[row as usize * width + column as usize] += value;
    }
    Field::floats(width, dense).map(Some)
}
