//! The raw CSV format of the Open Graph Benchmark.

use std::path::Path;

use burn_gnn_graph::{MAX_COUNT, Topology};

use super::{
    Contents,
    file::{Folder, blame},
    grid::Grid,
};
use crate::{
    DataError, Fields, GraphData, GraphDataset, Labels, NodeDataset, Role, Split, error::ensure,
    limits::claimed_nodes,
};

pub(super) const NODE_COUNTS: &str = "num-node-list.csv";

/// Reads an OGB data set from the folder that holds `raw/` and `split/`.
///
/// Integer features become [`Role::Codes`], and others [`Role::Features`]. A set of graphs gives
/// [`Contents::Graphs`], in which each edge gains its reverse if it has none, with the same features.
/// One graph with node labels gives [`Contents::Nodes`], and its edges stay as they are listed.
/// Heterogeneous sets and the pickled splits of link sets are not read.
pub fn read_ogb(path: impl AsRef<Path>) -> Result<Contents, DataError> {
    let path = path.as_ref();
    let has_raw = path.join("raw").is_dir();
    let raw = Folder::open(&if has_raw {
        path.join("raw")
    } else {
        path.into()
    })?;
    let optional = |file: &str| raw.find(|name| name == file)?.map(Grid::read).transpose();
    let required = |file: &str| Grid::read(raw.require(file, |name| name == file)?);
    let (node_counts, listed) = (required(NODE_COUNTS)?, required("edge.csv")?);
    let edge_counts = required("num-edge-list.csv")?
        .expect_rows(node_counts.rows(), "graphs")?
        .integers(1, 0..MAX_COUNT)?;
    let sizes = node_counts.integers(1, 0..MAX_COUNT)?;
    ensure!(
        !sizes.is_empty(),
        blame(&node_counts.path),
        "there are no graphs"
    );
    let total = |counts: &[u32]| counts.iter().map(|&count| u64::from(count)).sum::<u64>();
    let listed = listed.expect_rows(total(&edge_counts) as usize, "edges in num-edge-list.csv")?;
    let node_features = optional("node-feat.csv")?;
    let nodes = claimed_nodes(
        total(&sizes),
        listed.rows() + node_features.as_ref().map_or(0, Grid::rows),
    )
    .map_err(blame(&node_counts.path))?;
    let graph_labels = optional("graph-label.csv")?;
    let is_set = graph_labels.is_some() || sizes.len() > 1;

    let ends = listed.integers(2, 0..MAX_COUNT)?;
    let (mut members, mut origins, mut first) = (Vec::new(), Vec::new(), 0);
    for (graph, (&size, &count)) in sizes.iter().zip(&edge_counts).enumerate() {
        let pairs = &ends.as_chunks::<2>().0[first..][..count as usize];
        if let Some(at) = pairs
            .iter()
            .position(|pair| pair.iter().any(|&node| node >= size))
        {
            return Err(listed.blame_row(first + at)(format!(
                "the edge is outside graph {graph}, whose nodes are 0..{size}"
            )));
        }
        let mut member =
            Topology::from_edges(size as usize, pairs.iter().map(|&pair| pair.into()))?;
        if is_set {
            let own;
            (member, own) = member.symmetrize()?;
            origins.extend(own.as_slice().iter().map(|&edge| first as u32 + edge));
        }
        members.push(member);
        first += pairs.len();
    }
    let mut graph = GraphData::new(if is_set {
        Topology::batch(&members)?
    } else {
        members.remove(0)
    })?;
    graph.nodes[0].fields = inputs(node_features, nodes, "nodes")?;
    let edge_fields = inputs(optional("edge-feat.csv")?, listed.rows(), "edges")?;
    graph.edges[0].fields = if is_set {
        edge_fields.select(&origins)
    } else {
        edge_fields
    };

    let splits = |count| {
        if has_raw {
            read_splits(&path.join("split"), count)
        } else {
            Ok(Vec::new())
        }
    };
    let contents = if is_set {
        let labels = graph_labels.map_or(Ok(Labels::unknown(sizes.len())), |grid| {
            grid.expect_rows(sizes.len(), "graphs")?.labels()
        })?;
        let dataset = GraphDataset::from_joined(graph, labels)?;
        splits(sizes.len())?
            .into_iter()
            .try_fold(dataset, |dataset, (split, rows)| {
                dataset.with_split(split, rows)
            })
            .map(Contents::Graphs)
    } else if let Some(grid) = optional("node-label.csv")? {
        let dataset = NodeDataset::new(graph, grid.expect_rows(nodes, "nodes")?.labels()?)?;
        splits(nodes)?
            .into_iter()
            .try_fold(dataset, |dataset, (split, rows)| {
                dataset.with_split(split, rows)
            })
            .map(Contents::Nodes)
    } else {
        Ok(Contents::Graph(graph))
    };
    contents.map_err(|error| error.within(path.join("split")))
}

fn inputs(grid: Option<Grid>, rows: usize, unit: &str) -> Result<Fields, DataError> {
    let mut fields = Fields::new(rows);
    if let Some(grid) = grid {
        match grid.expect_rows(rows, unit)? {
            grid if grid.has_integers && !grid.has_negatives() => {
                fields.insert(Role::Codes, grid.codes()?)?
            }
            grid => fields.insert(Role::Features, grid.floats()?)?,
        }
    }
    Ok(fields)
}

fn read_splits(path: &Path, count: usize) -> Result<Vec<(Split, Vec<u32>)>, DataError> {
    let mut splits = Vec::new();
    if !path.is_dir() {
        return Ok(splits);
    }
    let Some(folder) = Folder::open(path)?
        .find(|name| !name.contains('.'))?
        .map(Folder::open)
        .transpose()?
    else {
        return Ok(splits);
    };
    for (split, file) in Split::ALL
        .into_iter()
        .zip(["train.csv", "valid.csv", "test.csv"])
    {
        splits.push((
            split,
            Grid::read(folder.require(file, |name| name == file)?)?.integers(1, 0..count)?,
        ));
    }
    Ok(splits)
}
