//! Chooses how many edges a chunk has, how many chunks run at once, and whether one may be kept.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use burn::tensor::Device;
use burn_gnn_kernels::gpu_chunk_bytes;

use crate::{graph::chunks::rounded_size, memory::Savings};

/// A chunk holds about this many tensors of each width at once: values, results and gradients.
const COPIES: usize = 4;
/// On the CPU, the default budget for all chunks that run at once, unless there are too many threads for it.
const CPU_BUDGET: usize = 16 << 20;
/// The preferred size of a chunk on the CPU. Few of a chunk's tensors are in use at any moment, so those of a chunk of
/// this size stay in cache. Smaller chunks spend more of their time in Burn's autodiff.
const CPU_CHUNK_BYTES: usize = 8 << 20;
/// Each chunk computes the gradient of every parameter, which would dominate in chunks of fewer edges.
const CPU_FEWEST_EDGES: usize = 384;
/// The default limit on the edges of a chunk on a GPU. It already gives every thread of a large GPU several rows, so
/// larger chunks would only use more memory.
const GPU_MOST_EDGES: usize = 3 << 17;

pub(super) struct Sizing {
    /// The most edges in a chunk. It does not depend on the number of threads, so that the results do not either.
    pub edges: usize,
    pub workers: usize,
}

impl Sizing {
    pub fn new(bytes_per_edge: usize, budget: Option<usize>, device: &Device) -> Self {
        if *device != Device::flex() {
            let by_default = || (gpu_chunk_bytes(device) / bytes_per_edge).min(GPU_MOST_EDGES);
            return Self { edges: budget.map_or_else(by_default, |budget| budget / bytes_per_edge), workers: 1 };
        }
        let preferred = (CPU_CHUNK_BYTES / bytes_per_edge).max(CPU_FEWEST_EDGES);
        let (threads, allowed) = (rayon::current_num_threads(), Savings::current().chunk_bytes.unwrap_or(usize::MAX));
        let edges = preferred.min(budget.unwrap_or(CPU_BUDGET.min(allowed)) / bytes_per_edge).max(1);
        let budget = budget.unwrap_or(CPU_BUDGET.max(threads * CPU_CHUNK_BYTES).min(allowed));
        Self { edges, workers: (budget / (rounded_size(edges) * bytes_per_edge)).clamp(1, threads) }
    }
}

/// The bytes of all chunks in the process that are kept for a backward pass.
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Permission to keep a chunk instead of recomputing it. All chunks share one budget, so that what is kept does not grow
/// with the number of layers or of time steps.
pub(super) struct Reservation(usize);

impl Reservation {
    pub fn of(bytes: usize) -> Option<Self> {
        if Savings::current().chunk_bytes.is_some() {
            return None;
        }
        let added = |kept: usize| Some(kept + bytes).filter(|&total| total <= CPU_BUDGET);
        KEPT_BYTES.fetch_update(Relaxed, Relaxed, added).ok().map(|_| Self(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// Estimates the bytes that a chunk needs for each edge, from the total width of its tensors and their element size.
pub(super) fn bytes_by_width(width: usize, element: usize) -> usize {
    COPIES * element * width.max(4)
}
