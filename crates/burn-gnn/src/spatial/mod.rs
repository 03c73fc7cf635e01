//! Graphs that join points to their neighbours in space.

mod geometry;
mod search;

pub use burn_gnn_graph::PeriodicCell;
pub use geometry::SpatialGraph;
pub use search::NeighborSearch;
