//! Chooses how many edges a chunk has, and how many chunks run at once.

use burn::tensor::Device;
use burn_gnn_kernels::gpu_chunk_bytes;

use crate::graph::chunks::rounded_size;

/// A chunk holds about this many tensors of each width at once: values, results and gradients.
const COPIES: usize = 4;
/// On the CPU, the default budget for all chunks that run at once, unless there are too many threads for it.
const CPU_BUDGET: usize = 16 << 20;
/// The preferred size of a chunk on the CPU. Few of a chunk's tensors are in use at any moment, so those of a chunk of
/// this size stay in a core's cache.
#[allow(non_snake_case)]
fn CACHE_BYTES() -> usize {
    std::env::var("CB").map_or(4 << 20, |v| v.parse::<usize>().unwrap() << 10)
}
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
        let preferred = (CACHE_BYTES() / bytes_per_edge).max(CPU_FEWEST_EDGES);
        let edges = preferred.min(budget.unwrap_or(CPU_BUDGET) / bytes_per_edge).max(1);
        let threads = rayon::current_num_threads();
        let budget = budget.unwrap_or(CPU_BUDGET.max(threads * CACHE_BYTES()));
        Self { edges, workers: (budget / (rounded_size(edges) * bytes_per_edge)).clamp(1, threads) }
    }
}

/// Estimates the bytes that a chunk needs for each edge, from the total width of its tensors and their element size.
pub(super) fn bytes_by_width(width: usize, element: usize) -> usize {
    COPIES * element * width.max(4)
}
