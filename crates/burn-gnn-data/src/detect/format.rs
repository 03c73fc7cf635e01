use std::fmt;

/// A data format that [`read`](crate::read) detects automatically.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// An edge list in delimited text, Parquet or Arrow. See [`GraphReader`](crate::GraphReader).
    EdgeList,
    /// A folder of tables: an edge list such as `*edges.csv`, and optionally node files such as `*nodes.csv`,
    /// `*target.csv`, `*labels.csv`, `*features.csv` and `*.json`.
    Tables,
    /// An adjacency matrix in a Matrix Market file. See [`read_matrix_market`](crate::read_matrix_market).
    MatrixMarket,
    /// A NumPy `.npy` array that holds edges in the shape `[2, E]` or `[E, 2]`, or a square adjacency matrix whose rows
    /// are the source nodes.
    Npy,
    /// A NumPy `.npz` archive or a SciPy sparse matrix. See [`read_npz`](crate::read_npz).
    Npz,
    /// A data set from the TUDataset collection. See [`read_tu`](crate::read_tu).
    Tu,
    /// A data set in Planetoid's format. See [`read_planetoid`](crate::read_planetoid).
    Planetoid,
    /// A citation network in the LINQS format. See [`read_linqs`](crate::read_linqs).
    Linqs,
    /// A data set from the Open Graph Benchmark. See [`read_ogb`](crate::read_ogb).
    Ogb,
    /// A knowledge graph with one file of triples for each split. See [`read_triples`](crate::read_triples).
    Triples,
    /// An RDF graph in N-Triples. See [`read_rdf`](crate::read_rdf).
    NTriples,
    /// A memory-mapped graph store. See [`read_store`](crate::read_store).
    Store,
    /// A GraphML file. The reverse of each undirected edge is added directly after it.
    GraphMl,
    /// PyTorch Geometric data that `examples/pyg_export.py` exported to a safetensors file.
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
