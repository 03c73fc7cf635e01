//! Readers, one format to a file.

mod detect;
mod edge_columns;
mod edge_file;
mod feature_lists;
pub(crate) mod file;
mod graph_reader;
mod grid;
mod interner;
mod linqs;
mod matrix_market;
mod node_file;
mod npy;
mod npz;
mod ogb;
mod pickle;
mod planetoid;
mod rdf;
mod spill;
mod table_options;
mod text;
mod triples;
mod tu;

pub use detect::{Contents, Format, read};
pub use edge_file::EdgeFile;
pub use graph_reader::GraphReader;
pub use linqs::read_linqs;
pub use matrix_market::read_matrix_market;
pub use node_file::NodeFile;
pub use npy::{Array, read_npy};
pub use npz::read_npz;
pub use ogb::read_ogb;
pub use planetoid::read_planetoid;
pub use rdf::read_rdf;
pub use text::DecimalMark;
pub use triples::read_triples;
pub use tu::read_tu;
