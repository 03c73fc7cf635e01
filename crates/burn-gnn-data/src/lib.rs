//! Graph data on the host: readers, data sets, samplers and metrics.
//!
//! This crate is part of `burn-gnn`, which re-exports it as `burn_gnn::data`.

mod atoms;
mod database;
mod dataset;
mod detect;
#[cfg(feature = "download")]
mod download;
mod error;
mod file;
mod fingerprint;
mod generated;
mod graph;
mod hash;
mod limits;
mod metrics;
mod preprocess;
mod read;
mod sample;
mod store;
mod write;

pub use api::*;

/// The public API, which `burn-gnn` re-exports as `burn_gnn::data`.
pub mod api {
    pub use crate::atoms::{AtomColumn, Element, EnergyScale, Structure};
    pub use crate::database::{Database, DatabaseReader, LabelFile, LabelRows, Schema, TableSchema};
    pub use crate::dataset::{
        EdgeSplit, GraphDataset, LabelKind, Labels, LinkDataset, Links, NodeDataset, Split, StructureDataset, TimeSplit,
    };
    pub use crate::detect::{DataReader, Format, Reading, read};
    #[cfg(feature = "download")]
    pub use crate::download::Download;
    pub use crate::error::DataError;
    pub use crate::file::DecimalMark;
    pub use crate::generated::{generate_communities, generate_rings_and_trees, generate_triples};
    pub use crate::graph::{EdgeSet, Field, Fields, GraphData, Input, Names, NodeSet, Precision, Relation, Role};
    pub use crate::metrics::{Evaluation, Metric};
    pub use crate::preprocess::Preprocessing;
    pub use crate::read::{
        Array, Contents, EdgeFile, GraphReader, NodeFile, Note, XyzReader, read_linqs, read_matrix_market, read_npy,
        read_npz, read_ogb, read_planetoid, read_rdf, read_triples, read_tu, read_xyz,
    };
    pub use crate::sample::{
        Block, GraphSampler, KnownLinks, LinkSampler, Negatives, Neighbors, NewRows, NodeSampler, Pair, RandomWalks,
        Row, Sample, Sampler, Seeds, StructureSampler, TimeBound, WalkSampler, WalkWeights,
    };
    pub use crate::store::{FeatureWriter, StoreWriter, read_store};
    pub use crate::write::{
        Scores, write_edge_list, write_file, write_link_predictions, write_node_table, write_predictions, write_xyz,
    };
}

/// Items that `burn-gnn` needs but does not expose to its users. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        fingerprint::Fingerprint,
        sample::{Capacity, SavedNeighbors, ScoringGraph, sample_structures, scale_model},
        write::{remove_drafts_of, try_lock},
    };
}
