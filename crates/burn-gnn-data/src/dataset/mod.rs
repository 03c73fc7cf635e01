//! Data sets: graphs with labels or links to predict, split for training, validation and testing.

mod edge_split;
mod graphs;
mod labels;
mod links;
mod node;
mod split;
mod structures;
mod time_split;

pub use edge_split::EdgeSplit;
pub use graphs::GraphDataset;
pub(crate) use labels::answer;
pub use labels::{LabelKind, Labels};
pub use links::{LinkDataset, Links};
pub use node::NodeDataset;
pub use split::Split;
pub use structures::StructureDataset;
pub(crate) use time_split::Cuts;
pub use time_split::TimeSplit;
