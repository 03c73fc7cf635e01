//! The format of the TUDataset collection.

use std::path::Path;

use burn_gnn_graph::{MAX_COUNT, Topology};

use super::{Folder, grid::Grid};
use crate::{
    DataError, EdgeSet, Fields, GraphData, GraphDataset, LabelKind, Labels, NodeSet, Role,
    error::ensure,
    graph::{EDGE, NODE},
};

pub const EDGES: &str = "_a.txt";

/// Reads a data set in the TUDataset format, from a folder with `<name>_A.txt` and its companion files. The data set
/// has no split.
///
/// Node and edge labels become categorical features ([`Role::Codes`]), shifted so that the smallest is 0. Node and edge
/// attributes become numeric features ([`Role::Features`]). Graph labels become classes, in sorted order. If there are
/// no graph labels, the graph attributes become regression targets. As in PyTorch Geometric, self-loops and duplicate
/// edges are dropped.
pub fn read_tu(path: impl AsRef<Path>) -> Result<GraphDataset, DataError> {
    Folder::read(path.as_ref(), read)
}

pub fn read(folder: &Folder) -> Result<GraphDataset, DataError> {
    let read = |path: &Path, part: &str| {
        folder.notes.add(path, format!("the {}", part.replace('_', " ")));
        Grid::read(path)
    };
    let optional = |part: &str| {
        let found = folder.find(|name| name.ends_with(&format!("_{part}.txt")))?;
        found.map(|path| read(path, part)).transpose()
    };
    let listed = read(folder.require("*_A.txt", |name| name.ends_with(EDGES))?, "edges")?;
    let indicator = folder.require("*_graph_indicator.txt", |name| name.ends_with("_graph_indicator.txt"))?;
    let indicator = read(indicator, "graph of each node")?;
    let labels = match optional("graph_labels")? {
        Some(classes) => Some(classes.labels()?),
        None => optional("graph_attributes")?
            .map(|values| Labels::from_field(&values.floats()?, LabelKind::Values))
            .transpose()?,
    };
    let nodes = indicator.rows();
    let graph_of = indicator.integers(1, 1..labels.as_ref().map_or(nodes, Labels::rows).min(MAX_COUNT) + 1)?;
    if let Some(row) = graph_of.array_windows().position(|[before, own]| own < before) {
        return Err(indicator.blame_row(row + 1)("the nodes must be listed graph after graph".into()));
    }
    let labels = labels.unwrap_or_else(|| Labels::unknown(graph_of.last().map_or(0, |&last| last as usize)));
    ensure!(labels.rows() > 0, crate::file::blame(&indicator.path), "there are no graphs");

    let ends = listed.integers(2, 1..nodes + 1)?;
    let (mut edges, pairs) = (vec![Vec::new(); labels.rows()], ends.as_chunks::<2>().0);
    for (row, pair) in pairs.iter().enumerate() {
        let [from, to] = pair.map(|node| graph_of[node as usize - 1]);
        ensure!(from == to, listed.blame_row(row), "the edge runs from graph {from} to graph {to}");
        edges[from as usize - 1].push(row as u32);
    }
    for own in &mut edges {
        let mut seen = foldhash::HashSet::default();
        own.retain(|&edge| pairs[edge as usize][0] != pairs[edge as usize][1] && seen.insert(pairs[edge as usize]));
    }
    let dropped = pairs.len() - edges.iter().map(Vec::len).sum::<usize>();
    if dropped > 0 {
        folder
            .notes
            .add(&listed.path, format!("{dropped} self-loops and repeated edges are dropped"));
    }
    let member = |(edges, graph): (&Vec<u32>, u32)| {
        let [first, end] = [graph, graph + 1].map(|graph| graph_of.partition_point(|&own| own < graph) as u32);
        Topology::from_edges(
            (end - first) as usize,
            edges.iter().map(|&edge| pairs[edge as usize].map(|node| node - 1 - first).into()),
        )
    };
    let members = edges.iter().zip(1..).map(member).collect::<Result<Vec<_>, _>>()?;

    let (mut node_set, mut edge_set) =
        (NodeSet::from_one(NODE, nodes), EdgeSet::new((NODE, EDGE, NODE), Topology::batch(&members)?));
    edge_set.fields = Fields::new(pairs.len());
    for (fields, unit) in [(&mut node_set.fields, "node"), (&mut edge_set.fields, "edge")] {
        for (role, part) in [(Role::Codes, "labels"), (Role::Features, "attributes")] {
            let Some(grid) = optional(&format!("{unit}_{part}"))? else {
                continue;
            };
            let grid = grid.expect_rows(fields.rows(), &format!("{unit}s"))?;
            if role == Role::Codes {
                grid.into_codes_from_least(fields)?;
            } else {
                fields.insert(role, grid.floats()?)?;
            }
        }
    }
    edge_set.fields = edge_set.fields.rearrange(&edges.concat());
    GraphDataset::from_joined(GraphData::from_sets([node_set], [edge_set])?, labels)
}
