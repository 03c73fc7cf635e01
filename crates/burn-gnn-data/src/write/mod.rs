//! Writing files.

mod file;
#[cfg(feature = "parquet")]
mod columnar;
mod lock;
mod predictions;
mod scores;

pub use file::{remove_drafts_of, write_file};
pub use predictions::{write_link_predictions, write_predictions};
pub use scores::Scores;
pub use lock::try_lock;
