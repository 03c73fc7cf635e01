//! The three ways to measure memory.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use burn::tensor::Device;
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::allocator::{
    TensorAllocator, counting,
    counting::{TAGS, Tag},
};

/// GPU allocations up to this size have a pool of their own, and so a separate maximum, which is ignored.
const SMALL_BYTES: u64 = 64 << 10;

/// The source of a tracker's memory measurements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// Burn's memory pool on a GPU.
    ///
    /// The pool is sampled, so a peak inside one of Burn's own operations is missed. A phase's largest allocation is
    /// known only if it is the largest that the pool has served so far.
    Pool,
    /// [`CountingAllocator`](super::CountingAllocator), which counts every byte on the process's heap. The reserved
    /// bytes also include those that [`TensorAllocator`] caches for reuse.
    Counted,
    /// Samples of the process's resident set size, which is reported as both the live and the reserved bytes.
    Resident,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pool => "Burn's pool on the GPU, sampled at phase ends and after burn-gnn's operations",
            Self::Counted => "CountingAllocator, which counts every allocation of the process",
            Self::Resident => "the process's resident size, sampled at phase ends and after burn-gnn's operations",
        })
    }
}

/// The bytes in use now, and the maxima since the previous reading.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reading {
    pub live: u64,
    pub peak: u64,
    pub reserved: u64,
    pub largest: Option<u64>,
}

pub(super) enum Gauge {
    /// A GPU, and the largest allocation that each of its pools had served at the last reading.
    Pool(Device, Vec<u64>),
    Counted(Share),
    Resident(Box<System>),
}

impl Gauge {
    pub fn new(device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let mut gauge = if device.memory_pool_usage().is_some() {
            Self::Pool(device, Vec::new())
        } else if counting::live() > 0 {
            Self::Counted(Share::new())
        } else {
            Self::Resident(Box::default())
        };
        gauge.read();
        gauge
    }

    pub fn source(&self) -> Source {
        match self {
            Self::Pool(..) => Source::Pool,
            Self::Counted(_) => Source::Counted,
            Self::Resident(_) => Source::Resident,
        }
    }

    /// Waits for queued work, so that its time is attributed to the phase that queued it.
    pub fn settle(&self) {
        if let Self::Pool(device, _) = self {
            // Any error is reported by the next read of a tensor.
            _ = device.sync();
        }
    }

    pub fn read(&mut self) -> Reading {
        match self {
            Self::Pool(device, records) => {
                let usage = device.memory_pool_usage().unwrap_or_default();
                let pools = device.memory_pool_report().unwrap_or_default();
                let now = Vec::from_iter(pools.iter().map(|pool| pool.largest_alloc));
                let largest =
                    now.iter().copied().filter(|bytes| *bytes > SMALL_BYTES && !records.contains(bytes)).max();
                *records = now;
                Reading {
                    live: usage.bytes_in_use,
                    peak: usage.bytes_in_use.max(largest.unwrap_or(0)),
                    reserved: usage.bytes_reserved,
                    largest,
                }
            }
            Self::Counted(share) => {
                let ([peak, largest], live) = (share.take().map(|bytes| bytes as u64), counting::live() as u64);
                let (peak, kept) = (peak.max(live), TensorAllocator::new().kept_bytes() as u64);
                Reading { live, peak, reserved: peak.max(live + kept), largest: Some(largest) }
            }
            Self::Resident(system) => {
                let resident = sysinfo::get_current_pid().ok().and_then(|own| {
                    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
                    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
                    Some(system.process(own)?.memory())
                });
                let live = resident.unwrap_or(0);
                Reading { live, peak: live, reserved: live, largest: None }
            }
        }
    }

    /// Claims a tag for a phase's allocations. `None` if allocations are not counted, or no tag is free.
    pub fn claim_tag(&mut self) -> Option<Tag> {
        let Self::Counted(share) = self else {
            return None;
        };
        let claimed = &mut counters().claimed;
        let tag = (1..TAGS as Tag).find(|&tag| counting::held(tag) == 0 && claimed.insert(tag))?;
        share.tags.push(tag);
        Some(tag)
    }
}

/// One tracker's view of the allocator's counters, which are global to the process.
pub(super) struct Share {
    extremes: Arc<Mutex<[usize; 2]>>,
    tags: Vec<Tag>,
}

struct Counters {
    readers: Vec<Weak<Mutex<[usize; 2]>>>,
    claimed: BTreeSet<Tag>,
}

fn counters() -> MutexGuard<'static, Counters> {
    static COUNTERS: Mutex<Counters> = Mutex::new(Counters { readers: Vec::new(), claimed: BTreeSet::new() });
    COUNTERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Share {
    fn new() -> Self {
        let extremes = Arc::default();
        counters().readers.push(Arc::downgrade(&extremes));
        Self { extremes, tags: Vec::new() }
    }

    /// Returns the peak and the largest allocation since the last call. Reading the global counters resets them, so
    /// their values are passed on to every other tracker too.
    fn take(&self) -> [usize; 2] {
        let (mut counters, [peak, largest]) = (counters(), counting::take_extremes());
        counters.readers.retain(|reader| {
            let Some(reader) = reader.upgrade() else {
                return false;
            };
            let mut seen = reader.lock().unwrap_or_else(PoisonError::into_inner);
            *seen = [seen[0].max(peak), seen[1].max(largest)];
            true
        });
        std::mem::take(&mut self.extremes.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        counters().claimed.retain(|tag| !self.tags.contains(tag));
    }
}
