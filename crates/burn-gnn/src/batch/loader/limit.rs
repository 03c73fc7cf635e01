//! Keeps a loader's mini-batches within a memory limit, by yielding each one that is too large in parts.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, Once, OnceLock, atomic::Ordering},
};

use burn::prelude::*;
use burn_gnn_data::internal::Capacity;

use super::{Loader, Settings};
use crate::{
    batch::{
        Batch, Forward, PredictError,
        cost::{Cost, Subject, bulk, optimizer_bytes},
    },
    data::{DataError, Sample, Seeds},
    memory::{MemoryError, mib, phase, warn},
};

const SAMPLE_NEIGHBORS: &str = "use neighbour sampling with small fan-outs, or a narrower model";
const NARROWER_MODEL: &str = "use a narrower model";
/// The search for the largest mini-batch samples about this many items, within the two bounds on mini-batches.
const COMPARED_ITEMS: usize = 1 << 13;
const LEAST_COMPARED: usize = 4;
const MOST_COMPARED: usize = 256;

/// The largest mini-batch that was found, which is where a run has its peak.
struct Largest {
    items: Vec<u32>,
    seed: u64,
    /// The numbers of nodes and edges.
    size: [usize; 2],
}

/// A memory limit, which the clones of a loader share.
pub(super) struct Limit {
    bytes: u64,
    /// Set once a model has been measured. It is `None` for a loader of the whole graph.
    division: OnceLock<Option<Division>>,
    warning: Once,
}

/// How mini-batches are divided into parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Division {
    pub capacity: Capacity,
    /// The number of items in a part. A part that still exceeds the capacity is halved again.
    pub items: usize,
}

/// A batch's place among the parts of a mini-batch, and the parts that have not been sampled yet.
#[derive(Clone)]
pub(crate) struct Part {
    settings: Settings,
    division: Division,
    items: Arc<[u32]>,
    seeds: Arc<Seeds>,
    seed: u64,
    /// Ranges of `items`, with the next one last.
    waiting: Vec<Range<usize>>,
}

impl Loader {
    pub(crate) fn with_memory_limit(mut self, bytes: Option<u64>) -> Self {
        let limit = |bytes| Limit { bytes, division: OnceLock::new(), warning: Once::new() };
        self.settings.limit = bytes.map(|bytes| limit(bytes).into());
        self
    }

    pub(crate) fn device(&self) -> &Device {
        &self.settings.device
    }

    /// Fits the loader to its memory limit for inference with `model`, unless it has no limit or is already fitted.
    pub(crate) fn fit_inference<M: Module>(&self, model: &M, forward: Forward<M>) -> Result<(), PredictError> {
        let Settings { limit, share, device, .. } = &self.settings;
        if limit.as_ref().is_some_and(|limit| limit.division.get().is_none()) && !share.is_empty() {
            let cost = self.measure(&device.clone().without_autodiff(), &|batch| forward(model, &batch).map(drop))?;
            // Validation is fitted before the optimiser has any state.
            self.fit(&cost, optimizer_bytes(model))?;
        }
        Ok(())
    }

    /// Measures `step` on `device`, for the largest mini-batch of the next epoch.
    pub(crate) fn measure(
        &self,
        device: &Device,
        step: &dyn Fn(Batch) -> Result<(), PredictError>,
    ) -> Result<Cost, PredictError> {
        let settings = Settings { device: device.clone(), ..self.settings.clone() };
        let Largest { items, seed, size } = self.largest_batch()?;
        let every_nth = |nth| settings.sampler.sample(&Vec::from_iter(items.iter().copied().step_by(nth)), seed);
        let limit = settings.limit.as_ref().map(|limit| limit.bytes);
        let subject = Subject { items: items.len(), size: Some(size), every_nth: &every_nth };
        Cost::measure(device, limit, subject, &|sample| step(settings.upload(sample)))
    }

    /// Compares mini-batches from all over the next epoch. The loader must have an item.
    fn largest_batch(&self) -> Result<Largest, DataError> {
        let (items, batches) = self.settings.plan(self.epoch.load(Ordering::Relaxed));
        // The more items a mini-batch has, the less its size varies, and the longer it takes to sample.
        let compared = (COMPARED_ITEMS / batches[0].0.len()).clamp(LEAST_COMPARED, MOST_COMPARED);
        let mut largest: Option<Largest> = None;
        for (range, seed) in batches.iter().cloned().step_by(batches.len().div_ceil(compared)) {
            let size = self.settings.sampler.size_of_sample(&items[range.clone()], seed)?;
            if largest.as_ref().is_none_or(|largest| bulk(size) > bulk(largest.size)) {
                largest = Some(Largest { items: items[range].to_vec(), seed, size });
            }
        }
        Ok(largest.expect("there is a mini-batch"))
    }

    /// The most mini-batches that the worker threads hold while a step runs without a memory limit.
    pub(crate) fn most_waiting(&self) -> usize {
        let Settings { workers, prefetch, share, .. } = &self.settings;
        let others = share.len().div_ceil(self.batch_size().max(1)).saturating_sub(1);
        others.min(workers * prefetch.max(&1))
    }

    /// Chooses how to divide mini-batches so that a step of this cost keeps the limit, with `optimizer` bytes set aside.
    /// Returns `None` for a loader of the whole graph.
    pub(crate) fn fit(&self, cost: &Cost, optimizer: u64) -> Result<Option<Division>, PredictError> {
        let Settings { sampler, share, seed, limit, .. } = &self.settings;
        let limit = limit.as_ref().expect("only a loader with a limit is fitted");
        let refuse = |needed, remedy| Err(MemoryError::OverLimit { limit: limit.bytes, needed, remedy }.into());
        if cost.is_whole {
            return match cost.fits(limit.bytes, optimizer) {
                true => Ok(*limit.division.get_or_init(|| None)),
                false => refuse(cost.estimate(optimizer, 0), SAMPLE_NEIGHBORS),
            };
        }
        let capacity = cost.capacity(limit.bytes, optimizer);
        if cost.is_of_graphs {
            let sizes = sampler.items()[share.clone()].iter().map(|&graph| sampler.size(graph));
            let largest = sizes.fold([0; 2], |[nodes, edges], size| [nodes.max(size[0]), edges.max(size[1])]);
            if largest[0] > capacity.nodes || largest[1] > capacity.edges {
                return refuse(cost.estimate_for(optimizer, largest), NARROWER_MODEL);
            }
        }
        let (typical, mut parts) = (self.typical_items(), 1);
        let one_of = |parts: usize| Vec::from_iter(typical.iter().copied().skip(parts / 2).step_by(parts));
        while parts < typical.len() && sampler.sample_within(&one_of(parts), *seed, capacity)?.is_none() {
            parts *= 2;
        }
        let lowered = Capacity { lowers_fanouts: true, ..capacity };
        if parts >= typical.len() && sampler.sample_within(&typical[..1], *seed, lowered)?.is_none() {
            let least = sampler.sample(&typical[..1], *seed)?;
            let size = [least.graph().num_nodes(), least.graph().num_edges()];
            return refuse(cost.estimate_for(optimizer, size), SAMPLE_NEIGHBORS);
        }
        let items = if parts == 1 { usize::MAX } else { typical.len().div_ceil(parts) };
        Ok(*limit.division.get_or_init(|| Some(Division { capacity, items })))
    }

    /// The number of items in a full mini-batch.
    pub(crate) fn typical_size(&self) -> usize {
        self.settings
            .cut(&self.settings.sampler.items()[self.settings.share.clone()])
            .first()
            .map_or(0, Range::len)
    }

    /// The items of one full mini-batch, spread evenly over all items.
    fn typical_items(&self) -> Vec<u32> {
        let (all, count) = (&self.settings.sampler.items()[self.settings.share.clone()], self.typical_size());
        (0..count).map(|position| all[position * all.len() / count]).collect()
    }
}

impl Settings {
    pub(super) fn division(&self) -> Option<Division> {
        *self.limit.as_ref()?.division.get()?
    }

    /// Samples the first part of a mini-batch. The others are sampled only when they are needed.
    pub(super) fn first_part(&self, division: Division, items: &[u32], seed: u64) -> Result<Batch, DataError> {
        let size = items.len().div_ceil(items.len().div_ceil(division.items));
        let waiting = (0..items.len())
            .step_by(size)
            .rev()
            .map(|start| start..items.len().min(start + size))
            .collect();
        let seeds = self.sampler.seeds_of(items, seed)?.into();
        let start = Part { settings: self.clone(), division, items: items.into(), seeds, seed, waiting };
        start.into_next().expect("a mini-batch has an item")
    }
}

impl Part {
    fn into_next(mut self) -> Option<Result<Batch, DataError>> {
        while let Some(range) = self.waiting.pop() {
            match self.sample(range.clone()) {
                Err(error) => return Some(Err(error)),
                Ok(None) => {
                    let middle = range.start + range.len() / 2;
                    self.waiting.extend([middle..range.end, range.start..middle]);
                }
                Ok(Some(sample)) => {
                    let mut batch = self.settings.upload(sample);
                    batch.part = (range.len() < self.items.len()).then(|| self.into());
                    return Some(Ok(batch));
                }
            }
        }
        None
    }

    /// Returns `None` if there are several items, and they exceed the capacity.
    fn sample(&self, range: Range<usize>) -> Result<Option<Sample>, DataError> {
        let (Settings { sampler, limit, .. }, capacity) = (&self.settings, self.division.capacity);
        let (seed, items) = (self.seed.wrapping_add(range.start as u64), &self.items[range]);
        let sample = sampler.sample_within(items, seed, capacity)?;
        let (None, [_], Some(limit)) = (&sample, items, limit) else { return Ok(sample) };
        let (Capacity { nodes, edges, .. }, bytes) = (capacity, mib(limit.bytes));
        let room = format!("the memory limit of {bytes:.1} MiB has room for {nodes} nodes and {edges} edges");
        let Some(sample) = sampler.sample_within(items, seed, Capacity { lowers_fanouts: true, ..capacity })? else {
            return Err(DataError::Invalid(format!("{room}, which is too few for a mini-batch of one item; raise it")));
        };
        limit.warning.call_once(|| {
            warn(format_args!(
                "{room}, which is too few for the neighbourhoods of some seeds. Their fan-outs are lowered, which changes \
                 the results. To sample as configured, raise the limit"
            ));
        });
        Ok(Some(sample))
    }

    /// The seeds of all parts together.
    pub fn all_seeds(&self) -> &Seeds {
        &self.seeds
    }

    /// Samples the mini-batch's next part, if there is one. Drop the present part first, to stay within the limit.
    pub fn next(&self) -> Option<Result<Batch, DataError>> {
        let _phase = phase("load");
        self.clone().into_next()
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Part(of {} items)", self.items.len())
    }
}

impl Loader {
    /// Like [`batches`](Self::batches), but yields every part of a divided mini-batch.
    pub(crate) fn all_parts(&self) -> impl Iterator<Item = Result<Batch, DataError>> {
        let (mut batches, mut last) = (self.batches(), None::<Arc<Part>>);
        std::iter::from_fn(move || {
            let batch = last.take().and_then(|part| part.next()).or_else(|| batches.next())?;
            last = batch.as_ref().ok().and_then(|batch| batch.part.clone());
            Some(batch)
        })
    }
}
