//! k-nearest-neighbour and radius graphs from node positions, with optional periodic boundary conditions.

mod geometry;
mod search;

pub use burn_gnn_graph::PeriodicCell;
pub use geometry::SpatialGraph;
pub use search::NeighborSearch;
