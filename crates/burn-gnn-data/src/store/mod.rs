//! Graph stores: graphs on disk that are memory-mapped instead of loaded. `docs/scale.md` describes the format.

mod array;
mod description;
mod draft;
mod features;
mod folder;
mod mapping;
mod open;
mod save;
mod sink;
mod sort;
mod writer;

use array::ArrayWriter;
pub use features::FeatureWriter;
pub(crate) use folder::MANIFEST;
pub use open::read_store;
pub use writer::StoreWriter;
