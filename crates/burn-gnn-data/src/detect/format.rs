use std::fmt;

/// A format that [`read`](crate::read) tells by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A table of edges, in text, Parquet or Arrow; see [`GraphReader`](crate::GraphReader).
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
    /// GraphML. An undirected edge is followed by its reverse.
    GraphMl,
    /// PyTorch Geometric's data, as `examples/pyg_export.py` writes it to safetensors.
    Pyg,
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
            Self::GraphMl => "GraphML",
            Self::Pyg => "PyTorch Geometric",
        })
    }
}
