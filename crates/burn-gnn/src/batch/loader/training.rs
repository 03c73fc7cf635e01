//! Burn's `DataLoader` interface for `Loader`, and the methods that only the tasks need.

use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderIterator, Progress},
        dataset::DatasetError,
    },
    prelude::*,
};

use super::{Epoch, Loader};
use crate::{batch::Batch, data::DataError};

impl Loader {
    /// The first batch of the next epoch. The loader's epoch counter does not advance.
    pub(crate) fn first_batch(&self) -> Option<Result<Batch, DataError>> {
        self.clone().with_workers(0).batches().next()
    }

    /// Calls `Sampler::depth_probe` on items that are evenly spaced over the loader's range.
    pub(crate) fn depth_probe(&self) -> Result<Option<[Batch; 2]>, DataError> {
        const ITEMS: usize = 64;
        let all = &self.settings.sampler.items()[self.settings.share.clone()];
        // A probe has a hop more than a mini-batch, and its seeds share no nodes.
        let count = self
            .settings
            .division()
            .map_or(ITEMS, |division| (division.items.min(self.batch_size()) / 16).clamp(1, ITEMS));
        let items = Vec::from_iter(all.iter().copied().step_by(all.len().div_ceil(count).max(1)));
        let samples = self.settings.sampler.depth_probe(&items)?;
        Ok(samples.map(|samples| samples.map(|sample| self.settings.upload(sample))))
    }

    /// The maximum number of items in a batch.
    pub(crate) fn batch_size(&self) -> usize {
        self.settings.most_items().min(self.settings.share.len())
    }

    /// If both loaders yield the same whole graph, makes them share one copy of it on the device.
    pub(crate) fn sharing_graph_with(mut self, other: &Self) -> Self {
        self.settings.whole = other.settings.whole.clone();
        self
    }
}

impl DataLoader<Batch> for Loader {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<Batch> + 'a> {
        Box::new(ForBurn(self.start()))
    }

    fn num_items(&self) -> usize {
        self.settings.share.len()
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<Batch>> {
        let mut moved = self.clone();
        if *device != self.settings.device {
            moved.settings.whole = Arc::default();
        }
        moved.settings.device = device.clone();
        Arc::new(moved)
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<Batch>> {
        let (mut part, share) = (self.clone(), &self.settings.share);
        assert!(start <= end && end <= share.len(), "a loader of {} items has no slice {start}..{end}", share.len());
        part.settings.share = share.start + start..share.start + end;
        Arc::new(part)
    }
}

struct ForBurn<'a>(Epoch<'a>);

impl Iterator for ForBurn<'_> {
    type Item = Result<Batch, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map_err(DatasetError::new))
    }
}

impl DataLoaderIterator<Batch> for ForBurn<'_> {
    fn progress(&self) -> Progress {
        progress(self.0.done, self.0.settings.share.len())
    }
}

/// The one place that makes a `Progress`, which Burn 0.23 changes.
pub(crate) fn progress(done: usize, total: usize) -> Progress {
    Progress::new(done, total, Some("items".into()))
}
