//! Graph topology on the host: validation, CSR, transforms, batching and neighbour search.
//!
//! This crate is part of `burn-gnn`, which re-exports what its users need. It does not depend on
//! Burn, so loader threads can build graphs without touching a device.

mod batch;
mod build;
mod compose;
mod cover;
mod csr;
mod error;
mod ids;
mod incoming;
mod nodes;
mod packed;
mod pairs;
mod prefetch;
mod reorder;
mod sampling;
mod schedule;
mod shared;
mod spatial;
mod subgraph;
mod topology;
mod transform;
mod walks;

pub use cover::cover_with_pairs;
pub use csr::{Csr, CsrShape, CsrView, PIECE_EDGES};
pub use error::GraphError;
pub use ids::{Id, Ids, MAX_COUNT};
pub use incoming::Incoming;
pub use nodes::{End, Nodes};
pub use packed::{Bundle, Packed, PackedPart};
pub use pairs::{Link, PairChunk, Pairs};
pub use prefetch::{LINE_BYTES, prefetch, prefetch_far};
pub use sampling::{InDegree, ParentDegrees, Sampling};
pub use schedule::{Schedule, TASK_EDGES, TASK_ROWS, TASK_WORDS};
pub use shared::{Owner, Shared};
pub use spatial::{NeighborQuery, Neighborhoods, PeriodicCell, Points, farthest_points};
pub use subgraph::Selection;
pub use topology::{SelfLoop, Topology};
