//! A store as the place where readers put what they read.

use std::path::Path;

use burn_gnn_graph::{Nodes, Topology};

use super::{FeatureWriter, StoreWriter};
use crate::{
    DataError, Field,
    file::{Element, Input},
    read::{Append, Sink},
};

impl Sink for StoreWriter {
    /// The ids may be too many to hash, so the bound is high. In the worst case, one large id allocates 512 MiB.
    const DIRECT_IDS: usize = 1 << 27;

    fn open(&self, path: &Path) -> Result<Input, DataError> {
        Input::on_disk(path)
    }

    fn part_bytes(&self) -> usize {
        // A chunk takes several times its size in memory once it is parsed.
        (self.buffer_bytes / 16).max(1)
    }

    fn values<T: Element>(&self, width: usize) -> Result<Box<dyn Append<T> + '_>, DataError> {
        Ok(Box::new(self.array(width)?))
    }

    fn feature_rows(&self, width: usize) -> Result<Box<dyn Append<f32, Field> + '_>, DataError> {
        Ok(Box::new(self.features(width)?))
    }

    fn topology(&self, nodes: Nodes, edges: impl Iterator<Item = (u32, u32)>) -> Result<Topology, DataError> {
        self.edges(nodes, edges)
    }
}

impl Append<f32, Field> for FeatureWriter<'_> {
    fn push(&mut self, rows: &[f32]) -> Result<(), DataError> {
        Self::push(self, rows)
    }

    fn finish(self: Box<Self>) -> Result<Field, DataError> {
        Self::finish(*self)
    }
}
