//! The three ways to read memory.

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

/// Up to this size, a GPU's allocations have a pool and so a record of their own.
const SMALL_BYTES: u64 = 64 << 10;

/// Where a tracker's bytes come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// Burn's pool on a GPU. It is sampled, so a peak inside one of Burn's own operations is missed.
    /// Of a phase's allocations it knows only those that set a record for the pool.
    Pool,
    /// [`CountingAllocator`](super::CountingAllocator), which sees every byte on the process's
    /// heap. Reserved bytes add those that [`TensorAllocator`] keeps.
    Counted,
    /// The process's resident size, sampled. It stands for live and reserved bytes alike.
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

/// The bytes now, and the extremes since the reading before.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reading {
    pub live: u64,
    pub peak: u64,
    pub reserved: u64,
    pub largest: Option<u64>,
}

pub(super) enum Gauge {
    /// With the largest allocation that each of its pools had served at the last reading.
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

    /// Waits for queued work, so that its time goes to the phase that queued it.
    pub fn settle(&self) {
        if let Self::Pool(device, _) = self {
            // A failure shows at the next read of a tensor.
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

    /// A tag for a phase's allocations, if they are counted and one is free.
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

/// One tracker's share of the allocator's counters, of which the process has one set.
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

    /// Taking the extremes resets them, so every reader is given them.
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
