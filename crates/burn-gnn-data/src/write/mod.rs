//! Writing files.

mod file;
mod predictions;
mod scores;

pub use file::{remove_drafts_of, write_file};
pub use predictions::{write_link_predictions, write_predictions};
pub use scores::Scores;
