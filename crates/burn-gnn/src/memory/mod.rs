//! Profiling of memory and time, leak detection, estimates of peak memory, and releasing cached memory.
//!
//! A [`Tracker`] records memory and time for each phase of a run. A phase is a named scope, which [`phase`] opens.
//!
//! ```
//! use burn::prelude::*;
//! use burn_gnn::memory::{CountingAllocator, Tracker, phase};
//!
//! #[global_allocator]
//! static ALLOCATOR: CountingAllocator = CountingAllocator::new();
//!
//! let device = Device::flex();
//! let tracker = Tracker::start(&device);
//! {
//!     let _phase = phase("load");
//!     Tensor::<2>::ones([1024, 1024], &device);
//! }
//! let report = tracker.report();
//! assert!(report.phase("load").unwrap().peak_bytes >= 4 << 20);
//! println!("{report}");
//! ```
//!
//! Loaders, layers and tasks open their own phases, so to profile a task you only need to start a tracker.

mod allocator;
mod estimate;
mod gauge;
mod hooks;
mod ledger;
mod passes;
mod report;
mod savings;
#[cfg(feature = "plot")]
mod svg;
mod timeline;
mod tracker;
mod trend;
mod watch;

use std::{
    fmt::Display,
    io::{self, Write},
};

pub use allocator::{CountingAllocator, TensorAllocator};
pub(crate) use allocator::{
    meter::{METERED_ROWS, bytes_per_row},
    peak::peak_of,
};
use burn::tensor::Device;
pub use burn_gnn_kernels::{TooLarge, check_fits};
pub use estimate::{MemoryError, MemoryEstimate};
pub use gauge::Source;
pub(crate) use hooks::{Origin, layer, sampled};
pub use hooks::{Phase, end_step, phase};
#[cfg(all(feature = "plot", feature = "train"))]
pub(crate) use report::printable;
pub use report::{PhaseReport, Report};
pub(crate) use savings::Savings;
pub use timeline::Moment;
pub use tracker::{Step, Tracker};
pub use watch::{Symptom, Warning, Watch};

/// Releases the memory that is cached for reuse. The next step allocates it again.
///
/// On a GPU, this frees the memory pool's unused pages and the cached kernel launch data. On the CPU, it frees the
/// blocks that [`TensorAllocator`] has cached.
pub fn release(device: &Device) {
    if *device == Device::flex() {
        return TensorAllocator::new().release();
    }
    // Queued work keeps its buffers alive, so wait for it. Any error is reported by the next read of a tensor.
    _ = device.sync();
    device.memory_cleanup();
}

/// The bytes that the process uses on the host, without those that are only cached for reuse.
pub(crate) fn bytes_in_use() -> u64 {
    release(&Device::flex());
    gauge::Gauge::new(&Device::flex()).read().live
}

pub(crate) fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub(crate) fn warn(message: impl Display) {
    // A closed pipe is no reason to end a run.
    _ = writeln!(io::stderr(), "warning: {message}");
}
