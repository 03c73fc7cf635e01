//! The raw formats of the Open Graph Benchmark.

mod hetero;
mod raw;

use std::path::Path;

use burn_gnn_graph::{MAX_COUNT, Topology};
use raw::Raw;

use super::{Contents, Folder, archive::Archive, grid::Grid};
use crate::{
    DataError, GraphData, GraphDataset, Labels, NodeDataset,
    error::ensure,
    file::{self, Input, blame},
    limits::claimed_nodes,
};

/// The single-graph data sets to which OGB's loader adds reverse edges. They are recognised by the name of their
/// folder, or of their split's folder.
const UNDIRECTED: [&str; 9] =
    ["products", "proteins", "ppa", "collab", "ddi", "sales_ranking", "species", "throughput", "target"];
/// The multi-graph data set to which OGB's loader adds no reverse edges, by the same two names.
const DIRECTED: [&str; 2] = ["code2", "project"];

/// Reads an Open Graph Benchmark (OGB) data set, in CSV or in the binary layout, from the folder that holds `raw/` and
/// `split/`.
///
/// A data set of many graphs gives [`Contents::Graphs`], a single graph with node labels gives [`Contents::Nodes`], and
/// any other gives [`Contents::Graph`].
///
/// Non-negative integer features become categorical features ([`Role::Codes`](crate::Role::Codes)), and other features
/// are numeric. `edge_reltype` gives the relations, `edge_weight` the weights, and `edge_year` and `node_year` the
/// times. Any other node or edge attribute becomes a named field.
///
/// Reverse edges are added where OGB's loader adds them: in data sets of many graphs other than `code2`, and in
/// `products`, `proteins`, `ppa`, `collab` and `ddi`. The splits of link prediction data sets are pickles, and are not
/// read.
pub fn read_ogb(path: impl AsRef<Path>) -> Result<Contents, DataError> {
    Folder::read(path.as_ref(), read)
}

/// Whether this is the `raw` folder of an OGB data set.
pub fn is_raw(folder: &Folder) -> bool {
    folder.has(|name| name == "num-node-list.csv" || name == hetero::NODE_COUNTS)
        || (file::name(&folder.path) == "raw" && folder.has(|name| name == "data.npz"))
}

pub fn read(top: &Folder) -> Result<Contents, DataError> {
    let inner = top.inner("raw")?;
    let folder = inner.as_ref().unwrap_or(top);
    let split = match top.inner("split")? {
        Some(all) => all
            .find(|name| !name.contains('.'))?
            .map(|path| Folder::open(path, top.notes))
            .transpose()?,
        None => None,
    };
    let within_split = |error: DataError| error.within(top.path.join("split"));
    if folder.has(|name| name == hetero::NODE_COUNTS) {
        return hetero::read(folder, split.as_ref()).map_err(|error| error.within(&top.path));
    }
    let input = folder.find(|name| name == "data.npz")?.map(Input::in_memory).transpose()?;
    let bytes = input.as_ref().map(Input::bytes).transpose()?;
    let binary = (input.iter().zip(&bytes))
        .map(|(input, bytes)| Archive::npz(&input.path, bytes, top.notes))
        .next();
    let mut raw = Raw::new(folder, binary.transpose()?);

    let node_counts = raw.required("num-node-list", "the nodes of each graph")?;
    let sizes = node_counts.integers(1, 0..MAX_COUNT)?;
    ensure!(!sizes.is_empty(), blame(&node_counts.path), "there are no graphs");
    let counts = raw
        .required("num-edge-list", "the edges of each graph")?
        .expect_rows(sizes.len(), "graphs")?;
    let counts = counts.integers(1, 0..MAX_COUNT)?;
    let total = |counts: &[u32]| counts.iter().map(|&count| u64::from(count)).sum::<u64>();
    let listed = raw
        .required("edge", "the edges")?
        .expect_rows(total(&counts) as usize, "edges in num-edge-list.csv")?;
    let graph_labels = raw.optional("graph-label", "the labels")?;
    let nodes = claimed_nodes(total(&sizes), listed.rows() + sizes.len()).map_err(blame(&node_counts.path))?;
    let is_set = graph_labels.is_some() || sizes.len() > 1;

    let names = [top.path.canonicalize().ok(), split.as_ref().map(|split| split.path.clone())];
    let is_among = |known: &[&str]| {
        let mut names = names.iter().flatten().map(|path| file::name(path));
        names.any(|name| {
            known
                .iter()
                .any(|own| name == *own || (name.starts_with("ogb") && name.get(5..) == Some(own)))
        })
    };
    let reverses = match is_set {
        true if !is_among(&DIRECTED) => Reverses::Missing,
        false if is_among(&UNDIRECTED) => Reverses::All,
        _ => Reverses::None,
    };
    if reverses != Reverses::None {
        top.notes.add(&listed.path, "each edge gets its reverse, as OGB's loader gives it");
    }
    let (mut members, origins) = members(&listed, &sizes, &counts, reverses)?;
    let mut graph = GraphData::new(if is_set { Topology::batch(&members)? } else { members.remove(0) })?;
    graph.nodes[0].fields = raw.fields("node", nodes)?;
    let of_edges = raw.fields("edge", listed.rows())?;
    graph.edges[0].fields = if reverses == Reverses::None { of_edges } else { of_edges.select(&origins) };
    let node_labels = if is_set { None } else { raw.optional("node-label", "the labels")? };
    raw.finish();

    if is_set {
        let labels = graph_labels.map(|grid| grid.expect_rows(sizes.len(), "graphs")?.labels()).transpose()?;
        let dataset = GraphDataset::from_joined(graph, labels.unwrap_or(Labels::unknown(sizes.len())))?;
        let mut splits = raw::splits(split.as_ref(), sizes.len())?.into_iter();
        let dataset = splits.try_fold(dataset, |dataset, (split, rows)| dataset.with_split(split, rows));
        return dataset.map(Contents::Graphs).map_err(within_split);
    }
    let Some(grid) = node_labels else {
        return Ok(Contents::Graph(graph));
    };
    let dataset = NodeDataset::new(graph, grid.expect_rows(nodes, "nodes")?.labels()?)?;
    let mut splits = raw::splits(split.as_ref(), nodes)?.into_iter();
    let dataset = splits.try_fold(dataset, |dataset, (split, rows)| dataset.with_split(split, rows));
    dataset.map(Contents::Nodes).map_err(within_split)
}

#[derive(Clone, Copy, PartialEq)]
enum Reverses {
    None,
    /// Adds a reverse for each edge that lacks one, after all the graph's other edges.
    Missing,
    /// Adds a reverse directly after every edge.
    All,
}

/// Returns each graph's topology. If reverse edges are added, also returns the row of `listed` that each edge comes
/// from.
fn members(
    listed: &Grid,
    sizes: &[u32],
    counts: &[u32],
    reverses: Reverses,
) -> Result<(Vec<Topology>, Vec<u32>), DataError> {
    let ends = listed.integers(2, 0..MAX_COUNT)?;
    let (mut members, mut origins, mut first) = (Vec::new(), Vec::new(), 0);
    for (graph, (&size, &count)) in sizes.iter().zip(counts).enumerate() {
        let pairs = &ends.as_chunks::<2>().0[first as usize..][..count as usize];
        if let Some(at) = pairs.iter().position(|pair| pair.iter().any(|&node| node >= size)) {
            let cause = format!("the edge is outside graph {graph}, whose nodes are 0..{size}");
            return Err(listed.blame_row(first as usize + at)(cause));
        }
        let copies = 1 + usize::from(reverses == Reverses::All);
        let edges = pairs
            .iter()
            .flat_map(|&[source, target]| [(source, target), (target, source)].into_iter().take(copies));
        let mut member = Topology::from_edges(size as usize, edges)?;
        match reverses {
            Reverses::None => {}
            Reverses::All => origins.extend((first..first + count).flat_map(|edge| [edge; 2])),
            Reverses::Missing => {
                let own;
                (member, own) = member.symmetrize()?;
                origins.extend(own.as_slice().iter().map(|&edge| first + edge));
            }
        }
        members.push(member);
        first += count;
    }
    Ok((members, origins))
}
