//! The loader, which runs a sampler on worker threads and yields mini-batches.

#[cfg(feature = "train")]
pub(crate) mod limit;
#[cfg(feature = "train")]
pub(crate) mod training;

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use burn::prelude::*;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::{Batch, Resident, prefetch::Prefetch};
use crate::{
    data::{DataError, Sample, Sampler},
    memory::phase,
};

pub(crate) type Transform = Arc<dyn Fn(Batch) -> Batch + Send + Sync>;

/// A Burn `DataLoader` that yields mini-batches from any [`Sampler`].
///
/// The loader iterates over the sampler's items, which are seed nodes, seed links or graphs. Its worker threads sample
/// on the host, and never use the device. The mini-batches are determined by the random seed and the epoch, whatever
/// the number of threads. Each call of `iter` or [`batches`](Self::batches) starts the next epoch.
///
/// ```
/// use burn::prelude::*;
/// use burn_gnn::{data::{NodeSampler, generate_communities}, prelude::*, batch::Loader};
///
/// let dataset = generate_communities(1000, 0)?;
/// let sampler = NodeSampler::new(&dataset, Split::Train).with_neighbors(&Neighbors::new([5, 5]))?;
/// let loader = Loader::new(sampler, &Device::flex()).with_batch_size(64).with_shuffle(true);
/// for batch in loader.batches() {
///     assert!(batch?.seeds().ids.len() <= 64);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Loader {
    settings: Settings,
    epoch: AtomicU64,
}

#[derive(Clone)]
struct Settings {
    sampler: Arc<dyn Sampler>,
    /// The range of the sampler's items that this loader covers.
    share: Range<usize>,
    device: Device,
    batch_size: usize,
    budget: [usize; 2],
    /// The number of batches per epoch, if `with_equal_steps` fixed it. Otherwise the batch size and budget decide.
    steps: Option<usize>,
    shuffles: bool,
    seed: u64,
    workers: usize,
    prefetch: usize,
    transform: Option<Transform>,
    /// In full-graph training, the device's copy of the graph, which is reused across batches and epochs.
    whole: Arc<Mutex<Option<Arc<Resident>>>>,
    #[cfg(feature = "train")]
    limit: Option<Arc<limit::Limit>>,
}

impl Loader {
    /// Creates a loader that puts all the sampler's items into one mini-batch, without shuffling.
    ///
    /// If the device has autodiff, so do the tensors of each batch, and a model's dropout is applied to them.
    pub fn new(sampler: impl Sampler + 'static, device: &Device) -> Self {
        let settings = Settings {
            share: 0..sampler.items().len(),
            sampler: Arc::new(sampler),
            device: device.clone(),
            batch_size: usize::MAX,
            budget: [usize::MAX; 2],
            steps: None,
            shuffles: false,
            seed: 0,
            workers: 1,
            prefetch: 2,
            transform: None,
            whole: Arc::default(),
            #[cfg(feature = "train")]
            limit: None,
        };
        Self { settings, epoch: AtomicU64::new(0) }
    }

    /// Sets the maximum number of items (seed nodes, seed links or graphs) in a mini-batch.
    ///
    /// # Panics
    ///
    /// If `items` is zero.
    #[must_use]
    #[track_caller]
    pub fn with_batch_size(mut self, items: usize) -> Self {
        assert!(items > 0, "the batch size is 0");
        self.settings.batch_size = items;
        self
    }

    /// Limits each mini-batch to this many nodes and edges, by ending it before the item that would exceed either
    /// limit.
    ///
    /// An item that exceeds a limit by itself gets a mini-batch of its own. A graph counts with all its nodes and
    /// edges. A seed node counts only as one node plus the edges of its first hop, so for a hard limit on a sampled
    /// mini-batch, use [`Neighbors::with_budget`](crate::data::Neighbors::with_budget).
    #[must_use]
    pub fn with_budget(mut self, nodes: usize, edges: usize) -> Self {
        self.settings.budget = [nodes, edges];
        self
    }

    /// Gives every device the same number of mini-batches when Burn splits this loader among `devices` devices.
    ///
    /// Distributed data parallel training hangs if the numbers differ. Call this method after setting the batch size.
    /// It returns an error if the loader has a budget, or if a device would have fewer items than mini-batches.
    pub fn with_equal_steps(mut self, devices: usize) -> Result<Self, DataError> {
        let (settings, devices) = (&mut self.settings, devices.max(1));
        // The last device takes the remainder.
        let (least, remainder) = (settings.share.len() / devices, settings.share.len() % devices);
        let steps = (least + remainder).div_ceil(settings.most_items());
        if steps > least || settings.budget != [usize::MAX; 2] {
            return Err(DataError::Invalid(format!(
                "{} items cannot be cut into the same number of mini-batches on each of {devices} devices; that needs \
                 a batch size of several items, at least one item per device, and no `with_budget`",
                settings.share.len()
            )));
        }
        settings.steps = Some(steps);
        Ok(self)
    }

    /// Sets whether the items are shuffled in each epoch. By default they are not.
    #[must_use]
    pub fn with_shuffle(mut self, shuffles: bool) -> Self {
        self.settings.shuffles = shuffles;
        self
    }

    /// Sets the random seed for shuffling and sampling.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the number of worker threads that sample, which is 1 by default. With 0, the calling thread samples.
    #[must_use]
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// Sets how many mini-batches each worker thread may prepare in advance. The default is 2, and the minimum is 1.
    #[must_use]
    pub fn with_prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = batches;
        self
    }

    /// Sets a transform that is applied to each batch. It runs on the thread that consumes the batch, not on a worker.
    #[must_use]
    pub fn with_transform(mut self, transform: impl Fn(Batch) -> Batch + Send + Sync + 'static) -> Self {
        self.settings.transform = Some(Arc::new(transform));
        self
    }

    /// Sets the number of the next epoch, counted from 0. Use it when you resume training.
    #[must_use]
    pub fn with_epoch(self, epoch: u64) -> Self {
        Self { epoch: epoch.into(), ..self }
    }

    /// Starts the next epoch, and returns an iterator over its mini-batches.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch, DataError>> {
        self.start()
    }

    fn start(&self) -> Epoch<'_> {
        let settings = &self.settings;
        let (items, plan) = settings.plan(self.epoch.fetch_add(1, Ordering::Relaxed));
        // Mini-batches that were sampled ahead would take memory from the step.
        #[cfg(feature = "train")]
        if let Some(division) = settings.division() {
            let first_part = move |(range, seed): (Range<usize>, u64)| {
                (range.end, settings.first_part(division, &items[range], seed))
            };
            return Epoch { settings, batches: Box::new(plan.into_iter().map(first_part)), done: 0 };
        }
        let (sampler, jobs) = (settings.sampler.clone(), plan.len());
        let is_for_gpu = burn_gnn_kernels::is_gpu(&self.settings.device);
        let job = move |number: usize| {
            let (range, seed) = plan[number].clone();
            (range.end, sampler.sample(&items[range], seed).inspect(|sample| sample.prepare(is_for_gpu)))
        };
        let samples = Prefetch::new(jobs, settings.workers, settings.prefetch, job);
        let batches = samples.map(|(done, sample)| (done, sample.map(|sample| settings.upload(sample))));
        Epoch { settings, batches: Box::new(batches), done: 0 }
    }
}

impl Settings {
    fn most_items(&self) -> usize {
        self.batch_size.min(self.sampler.max_batch_size())
    }

    /// An epoch's items in order, and each mini-batch's range of them with its random seed.
    fn plan(&self, epoch: u64) -> (Vec<u32>, Vec<(Range<usize>, u64)>) {
        let mix = |seed: u64, salt: u64| Xoshiro256PlusPlus::seed_from_u64(seed).random::<u64>() ^ salt;
        let mut random =
            Xoshiro256PlusPlus::seed_from_u64([epoch, self.share.start as u64].into_iter().fold(self.seed, mix));
        let mut items = self.sampler.items()[self.share.clone()].to_vec();
        if self.shuffles {
            items.shuffle(&mut random);
        }
        let batches = self.cut(&items).into_iter().map(|range| (range, random.random())).collect();
        (items, batches)
    }

    fn cut(&self, items: &[u32]) -> Vec<Range<usize>> {
        if let Some(steps) = self.steps {
            let start = |step: usize| step * items.len() / steps;
            let batches = (0..steps).map(|step| start(step)..start(step + 1));
            return batches.filter(|batch| !batch.is_empty()).collect();
        }
        let (most, has_budget) = (self.most_items(), self.budget != [usize::MAX; 2]);
        let (mut batches, mut used) = (Vec::<Range<usize>>::new(), [0; 2]);
        for (at, &item) in items.iter().enumerate() {
            let size = if has_budget { self.sampler.size(item) } else { [0; 2] };
            used = [used[0] + size[0], used[1] + size[1]];
            match batches.last_mut() {
                Some(last) if last.len() < most && used[0] <= self.budget[0] && used[1] <= self.budget[1] => {
                    last.end += 1
                }
                _ => {
                    batches.push(at..at + 1);
                    used = size;
                }
            }
        }
        batches
    }

    fn upload(&self, sample: Sample) -> Batch {
        let sample = Arc::new(sample);
        let resident = if sample.is_whole() {
            let mut whole = self.whole.lock().unwrap_or_else(PoisonError::into_inner);
            whole.take_if(|kept| !kept.host.shares_graph_with(&sample));
            whole.get_or_insert_with(|| Resident::new(sample.clone(), &self.device, None)).clone()
        } else {
            Resident::new(sample.clone(), &self.device, None)
        };
        let batch = Batch::sharing(resident, sample, &self.device);
        match &self.transform {
            Some(transform) => transform(batch),
            None => batch,
        }
    }
}

/// A clone starts at the same epoch as the original, and then counts its epochs independently.
impl Clone for Loader {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), epoch: self.epoch.load(Ordering::Relaxed).into() }
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loader({} items on {:?})", self.settings.share.len(), self.settings.device)
    }
}

/// The number of items that the epoch has covered, and its latest mini-batch.
type Loaded = (usize, Result<Batch, DataError>);

struct Epoch<'a> {
    settings: &'a Settings,
    /// Each sample comes with the number of items that are done once it has been consumed.
    batches: Box<dyn Iterator<Item = Loaded> + Send + 'a>,
    done: usize,
}

impl Iterator for Epoch<'_> {
    type Item = Result<Batch, DataError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done == self.settings.share.len() {
            return None;
        }
        let _phase = phase("load");
        let (done, batch) = self.batches.next()?;
        self.done = done;
        Some(batch)
    }
}
