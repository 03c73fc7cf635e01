//! Writing files.

mod cell;
#[cfg(feature = "parquet")]
mod columnar;
mod file;
mod graph;
mod lock;
mod predictions;
mod scores;
mod table;
mod xyz;

pub use file::{remove_drafts_of, write_file};
pub use graph::{write_edge_list, write_node_table};
pub use lock::try_lock;
pub use predictions::{write_link_predictions, write_predictions};
pub use scores::Scores;
pub use xyz::write_xyz;
