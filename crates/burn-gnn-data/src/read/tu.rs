//! The format of the TUDataset collection.

use std::path::Path;

use burn_gnn_graph::{MAX_COUNT, Topology};

use super::{file::Folder, grid::Grid};
use crate::{
    DataError, EdgeSet, GraphData, GraphDataset, LabelKind, Labels, NodeSet, Role,
    error::ensure,
    graph::{EDGE, NODE},
};

pub(super) const EDGES: &str = "_a.txt";

/// Reads a folder with `<name>_A.txt` and the files that go with it. There is no split.
///
/// Labels of nodes and edges become [`Role::Codes`], counted from the least, and attributes
/// [`Role::Features`]. Graph labels become classes in sorted order; without them, graph attributes
/// become values to regress on.
pub fn read_tu(path: impl AsRef<Path>) -> Result<GraphDataset, DataError> {
    let folder = Folder::open(path.as_ref())?;
    let optional = |part: &str| {
        folder
            .find(|name| name.ends_with(&format!("_{part}.txt")))?
            .map(Grid::read)
            .transpose()
    };
    let listed = Grid::read(folder.require("*_A.txt", |name| name.ends_with(EDGES))?)?;
    let indicator = Grid::read(folder.require("*_graph_indicator.txt", |name| {
        name.ends_with("_graph_indicator.txt")
    })?)?;
    let labels = match (optional("graph_labels")?, optional("graph_attributes")?) {
        (Some(classes), _) => Some(classes.labels()?),
        (None, Some(values)) => Some(Labels::from_field(&values.floats()?, LabelKind::Values)?),
        (None, None) => None,
    };
    let nodes = indicator.rows();
    let graph_of = indicator.integers(
        1,
        1..labels.as_ref().map_or(nodes, Labels::rows).min(MAX_COUNT) + 1,
    )?;
    if let Some(row) = graph_of
        .array_windows()
        .position(|[before, own]| own < before)
    {
        return Err(indicator.blame_row(row + 1)(
            "the nodes must be listed graph after graph".into(),
        ));
    }
    let labels =
        labels.unwrap_or_else(|| Labels::unknown(graph_of.last().map_or(0, |&last| last as usize)));
    ensure!(
        labels.rows() > 0,
        super::file::blame(&indicator.path),
        "there are no graphs"
    );

    let ends = listed.integers(2, 1..nodes + 1)?;
    let (mut edges, pairs) = (vec![Vec::new(); labels.rows()], ends.as_chunks::<2>().0);
    for (row, pair) in pairs.iter().enumerate() {
        let [from, to] = pair.map(|node| graph_of[node as usize - 1]);
        ensure!(
            from == to,
            listed.blame_row(row),
            "the edge runs from graph {from} to graph {to}"
        );
        edges[from as usize - 1].push(row as u32);
    }
    let member = |(edges, graph): (&Vec<u32>, u32)| {
        let [first, end] =
            [graph, graph + 1].map(|graph| graph_of.partition_point(|&own| own < graph) as u32);
        Topology::from_edges(
            (end - first) as usize,
            edges
                .iter()
                .map(|&edge| pairs[edge as usize].map(|node| node - 1 - first).into()),
        )
    };
    let members = edges
        .iter()
        .zip(1..)
        .map(member)
        .collect::<Result<Vec<_>, _>>()?;

    let (mut node_set, mut edge_set) = (
        NodeSet::from_one(NODE, nodes),
        EdgeSet::new((NODE, EDGE, NODE), Topology::batch(&members)?),
    );
    for (fields, unit) in [
        (&mut node_set.fields, "node"),
        (&mut edge_set.fields, "edge"),
    ] {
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
