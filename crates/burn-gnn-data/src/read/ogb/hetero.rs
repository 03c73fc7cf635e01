//! OGB's heterogeneous graphs, which have a folder for each relation and for each node type.

use std::{borrow::Cow, path::Path};

use burn_gnn_graph::{MAX_COUNT, Topology};

use super::raw::{self, Raw};
use crate::{
    DataError, EdgeSet, GraphData, NodeDataset, NodeSet, Role,
    error::{ensure, quoted},
    file::{self, blame},
    graph::nodes_between,
    limits::claimed_nodes,
    read::{Contents, Folder, table::Records},
};

pub const NODE_COUNTS: &str = "num-node-dict.csv";

fn rows(path: &Path) -> Result<Vec<Vec<String>>, DataError> {
    let cells = |line| Vec::from_iter(Records::split(line, b',').into_iter().map(Cow::into_owned));
    Ok(file::text(path)?.lines().map(cells).filter(|cells| !cells.is_empty()).collect())
}

pub fn read(raw: &Folder, split: Option<&Folder>) -> Result<Contents, DataError> {
    let listing = |name: &str, what: &str| {
        let path = raw.require(name, |own| own == name)?;
        raw.notes.add(path, what);
        Ok::<_, DataError>((rows(path)?, blame(path)))
    };
    let mut relations = Vec::new();
    let (triplets, blame_triplets) = listing("triplet-type-list.csv", "the relations")?;
    for triplet in triplets {
        let folder = raw.inner("relations")?.map(|all| all.inner(&triplet.join("___"))).transpose()?.flatten();
        let (Some(folder), Ok(names)) = (folder, <[String; 3]>::try_from(triplet.clone())) else {
            return Err(blame_triplets(format!("the relation {} has no folder", quoted(&triplet.join(",")))));
        };
        let mut parts = Raw::new(&folder, None);
        let listed = parts.required("edge", "the edges")?;
        parts.optional("num-edge-list", "their number")?;
        let mut fields = parts.fields("edge", listed.rows())?;
        fields.remove(Role::Relations);
        relations.push((names, listed, fields));
    }

    let (counts, blame_counts) = listing(NODE_COUNTS, "the node types")?;
    ensure!(
        counts.len() == 2 && counts[0].len() == counts[1].len(),
        blame_counts,
        "expected the node types above one row of counts"
    );
    let (mut nodes, mut labelled) = (Vec::new(), None);
    let entries = relations.iter().map(|(_, listed, _)| listed.rows()).sum();
    for (name, count) in counts[0].iter().zip(&counts[1]) {
        let count = count.parse().map_err(|_| format!("expected a count, found {}", quoted(count)));
        let count = count.and_then(|count| claimed_nodes(count, entries)).map_err(blame_counts)?;
        let of_type =
            |part: &str| Ok::<_, DataError>(raw.inner(part)?.map(|all| all.inner(name)).transpose()?.flatten());
        let mut set = NodeSet::new(name, count);
        if let Some(folder) = of_type("node-feat")? {
            set.fields = Raw::new(&folder, None).fields("node", count)?;
        }
        if let Some(folder) = of_type("node-label")? {
            let grid = Raw::new(&folder, None).required("node-label", "the labels")?;
            labelled = Some((name, grid.expect_rows(count, "nodes")?.labels()?));
        }
        nodes.push(set);
    }

    let (bare, mut edges) = (GraphData::from_sets(nodes, [])?, Vec::new());
    for ([source, name, target], listed, fields) in relations {
        let ends = [bare.node_type(&source)?, bare.node_type(&target)?];
        let pairs = listed.integers(2, 0..MAX_COUNT)?;
        let pairs = pairs.as_chunks::<2>().0.iter().map(|&pair| pair.into());
        let topology = Topology::from_edges(nodes_between(ends, |set| bare.nodes[set].count()), pairs);
        let topology = topology.map_err(|error| DataError::file(&listed.path, error))?;
        edges.push(EdgeSet { fields, ..EdgeSet::new((source, name, target), topology) });
    }
    let graph = GraphData::from_sets(bare.nodes, edges)?;
    let Some((name, labels)) = labelled else {
        return Ok(Contents::Graph(graph));
    };
    let own = split.map(|split| split.inner(name)).transpose()?.flatten();
    let splits = raw::splits(own.as_ref(), labels.rows())?;
    let dataset = NodeDataset::of_type(graph, name, labels)?;
    splits
        .into_iter()
        .try_fold(dataset, |dataset, (split, rows)| dataset.with_split(split, rows))
        .map(Contents::Nodes)
}
