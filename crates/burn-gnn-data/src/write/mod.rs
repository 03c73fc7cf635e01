//! Writing files.

mod file;
mod predictions;

pub use file::write_file;
pub use predictions::{write_link_predictions, write_predictions};
