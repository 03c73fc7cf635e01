//! Telling a format by its files.

use std::{fmt, path::Path};

use super::{
    Array, GraphReader,
    file::{self, Folder, blame, table_stem},
    linqs, matrix_market, npz, ogb, rdf, triples, tu,
};
use crate::{
    DataError, GraphData, GraphDataset, LinkDataset, NodeDataset, Split, error::listed,
    store::MANIFEST,
};

/// What a file or folder turned out to hold.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "one is made per read")]
pub enum Contents {
    /// A graph with nothing marked to be predicted.
    Graph(GraphData),
    /// A graph with labelled nodes.
    Nodes(NodeDataset),
    /// A graph with links to predict.
    Links(LinkDataset),
    /// Many graphs.
    Graphs(GraphDataset),
}

impl Contents {
    /// The graph: that of the training split for links, and all joined into one for many.
    pub fn graph(&self) -> &GraphData {
        match self {
            Self::Graph(graph) => graph,
            Self::Nodes(dataset) => dataset.graph(),
            Self::Links(dataset) => dataset.graph(Split::Train),
            Self::Graphs(dataset) => dataset.joined(),
        }
    }
}

/// A format that [`read`] tells by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A table of edges; see [`GraphReader`].
    EdgeList,
    /// A folder with `*edges.csv`, and any of `*nodes.csv`, `*target.csv`, `*labels.csv`, `*features.csv` and `*.json`.
    Tables,
    /// See [`read_matrix_market`](crate::read_matrix_market).
    MatrixMarket,
    /// Edges as `[2, E]` or `[E, 2]`, or a square adjacency matrix whose row is the source.
    Npy,
    /// See [`read_npz`](crate::read_npz).
    Npz,
    /// See [`read_tu`](crate::read_tu).
    Tu,
    /// See [`read_planetoid`](crate::read_planetoid).
    Planetoid,
    /// See [`read_linqs`](crate::read_linqs).
    Linqs,
    /// See [`read_ogb`](crate::read_ogb).
    Ogb,
    /// See [`read_triples`](crate::read_triples).
    Triples,
    /// See [`read_rdf`](crate::read_rdf).
    NTriples,
    /// See [`read_store`](crate::read_store).
    Store,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EdgeList => "edge list",
            Self::Tables => "edge and node tables",
            Self::MatrixMarket => "Matrix Market",
            Self::Npy => "NumPy array",
            Self::Npz => "NumPy archive",
            Self::Tu => "TU",
            Self::Planetoid => "Planetoid",
            Self::Linqs => "LINQS",
            Self::Ogb => "OGB",
            Self::Triples => "triples",
            Self::NTriples => "N-Triples",
            Self::Store => "graph store",
        })
    }
}

/// Reads a file or a folder in any [`Format`].
pub fn read(path: impl AsRef<Path>) -> Result<(Format, Contents), DataError> {
    let path = path.as_ref();
    if path.is_dir() {
        read_folder(&Folder::open(path)?)
    } else {
        read_file(path)
    }
}

fn read_file(path: &Path) -> Result<(Format, Contents), DataError> {
    let name = file::name(path);
    if name.starts_with("ind.") && table_stem(&name).is_none() {
        return Ok((
            Format::Planetoid,
            Contents::Nodes(super::read_planetoid(path)?),
        ));
    }
    if name.ends_with(".cites") {
        let edges = linqs::citations(path);
        return Ok((
            Format::Linqs,
            Contents::Graph(GraphReader::new().with_edges(edges).read()?),
        ));
    }
    let bytes = file::bytes(path)?;
    if Array::is_npy(&bytes) {
        let graph = npz::graph_of_array(&Array::parse(&bytes).map_err(blame(path))?)
            .map_err(|error| error.within(path))?;
        return Ok((Format::Npy, Contents::Graph(graph)));
    }
    if bytes.starts_with(b"PK\x03\x04") {
        if !name.ends_with(".npz") {
            return Err(blame(path)(
                "this is a zip archive or a workbook; unpack it, or save it as CSV".into(),
            ));
        }
        return Ok((Format::Npz, npz::parse(path, &bytes)?));
    }
    let text = file::decode(&bytes, path)?;
    if matrix_market::has_banner(&text) || name.ends_with(".mtx") {
        return Ok((
            Format::MatrixMarket,
            Contents::Graph(matrix_market::parse(path, &text)?),
        ));
    }
    let graph = GraphReader::new()
        .with_edges(path)
        .read_with(None, |file, interners, types| {
            file.rows(&text, interners, types)
        })?;
    Ok((
        if rdf::is_n_triples(path) {
            Format::NTriples
        } else {
            Format::EdgeList
        },
        Contents::Graph(graph),
    ))
}

fn read_folder(folder: &Folder) -> Result<(Format, Contents), DataError> {
    let path = &folder.path;
    let is_table = |name: &str, endings: &[&str]| {
        table_stem(name).is_some_and(|stem| endings.iter().any(|ending| stem.ends_with(ending)))
    };
    if folder.has(|name| name == MANIFEST) {
        return Ok((Format::Store, Contents::Graph(crate::read_store(path)?)));
    }
    if folder.has(|name| name.starts_with("ind.") && name.ends_with(".graph")) {
        return Ok((
            Format::Planetoid,
            Contents::Nodes(super::read_planetoid(path)?),
        ));
    }
    if folder.has(|name| name.ends_with(tu::EDGES)) {
        return Ok((Format::Tu, Contents::Graphs(super::read_tu(path)?)));
    }
    if folder.has(|name| name.ends_with(".cites")) {
        return Ok((Format::Linqs, Contents::Nodes(super::read_linqs(path)?)));
    }
    if folder.has(|name| name.ends_with(".nt")) {
        return Ok((Format::NTriples, super::read_rdf(path)?));
    }
    if folder.has(|name| triples::is_split(name, Split::Train)) {
        return Ok((Format::Triples, Contents::Links(super::read_triples(path)?)));
    }
    let raw = folder
        .find(|name| name == "raw")?
        .map(Folder::open)
        .transpose()?;
    if raw
        .as_ref()
        .unwrap_or(folder)
        .has(|name| name == ogb::NODE_COUNTS)
    {
        return Ok((Format::Ogb, super::read_ogb(path)?));
    }
    // Where PyTorch Geometric keeps what it downloaded.
    if let Some(raw) = raw {
        return read_folder(&raw);
    }
    if let Some(edges) = folder.find(|name| is_table(name, &["edges", "edgelist", "edge_list"]))? {
        let nodes = folder.entries.iter().filter(|(name, _)| {
            is_table(name, &["nodes", "target", "labels", "features"]) || name.ends_with(".json")
        });
        let reader = nodes.fold(GraphReader::new().with_edges(edges), |reader, (_, path)| {
            reader.with_nodes(path)
        });
        return Ok((Format::Tables, Contents::Graph(reader.read()?)));
    }
    let is_data = |name: &str| {
        !["readme", "license", "licence"]
            .iter()
            .any(|start| name.starts_with(start))
            && !name.ends_with(".md")
    };
    match &Vec::from_iter(
        folder
            .entries
            .iter()
            .filter(|(name, path)| is_data(name) && path.is_file()),
    )[..]
    {
        [(_, only)] => read_file(only),
        _ => Err(blame(path)(format!(
            "no known data set is here; give one of its files: {}",
            listed(folder.entries.iter().map(|(name, _)| name))
        ))),
    }
}
