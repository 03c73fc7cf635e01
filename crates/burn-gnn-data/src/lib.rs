//! Graph data on the host: readers, data sets, samplers and metrics.
//!
//! This crate is part of `burn-gnn`, which re-exports it as `burn_gnn::data`.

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

pub use dataset::{EdgeSplit, GraphDataset, LabelKind, Labels, LinkDataset, Links, NodeDataset, Split, TimeSplit};
pub use detect::{DataReader, Format, Reading, read};
#[cfg(feature = "download")]
pub use download::Download;
pub use error::DataError;
pub use file::DecimalMark;
#[doc(hidden)]
pub use fingerprint::Fingerprint;
pub use generated::{generate_communities, generate_rings_and_trees, generate_triples};
pub use graph::{EdgeSet, Field, Fields, GraphData, Input, Names, NodeSet, Precision, Relation, Role};
pub use metrics::{Evaluation, Metric};
pub use preprocess::Preprocessing;
pub use read::{
    Array, Contents, EdgeFile, GraphReader, NodeFile, Note, read_linqs, read_matrix_market, read_npy, read_npz,
    read_ogb, read_planetoid, read_rdf, read_triples, read_tu,
};
pub use sample::{
    Block, GraphSampler, KnownLinks, LinkSampler, Negatives, Neighbors, NewRows, NodeSampler, Pairs, RandomWalks, Row,
    Sample, SampledGraph, Sampler, Seeds, TimeBound, WalkSampler, WalkWeights,
};
#[doc(hidden)]
pub use sample::{SavedNeighbors, ScoringGraph};
pub use store::{FeatureWriter, StoreWriter, read_store};
pub use write::{Scores, write_file, write_link_predictions, write_predictions};
#[doc(hidden)]
pub use write::{remove_drafts_of, try_lock};
