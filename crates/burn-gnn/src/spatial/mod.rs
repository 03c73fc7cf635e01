//! k-nearest-neighbour and radius graphs from node positions, with optional periodic boundary conditions, and
//! farthest-point sampling.

mod farthest;
mod geometry;
mod search;

pub use burn_gnn_graph::PeriodicCell;
pub use farthest::FarthestPoints;
pub use geometry::SpatialGraph;
pub(crate) use geometry::lengths;
pub use search::NeighborSearch;
