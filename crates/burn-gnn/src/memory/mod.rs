//! Seeing where memory and time go, and giving cached memory back.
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
//! Loaders, layers and tasks open phases of their own, so tracking a task takes only the tracker.

mod allocator;
mod gauge;
mod hooks;
mod ledger;
mod passes;
mod report;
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
use burn::tensor::Device;
pub use burn_gnn_kernels::{TooLarge, check_fits};
pub use gauge::Source;
pub(crate) use hooks::{Origin, layer, sampled};
pub use hooks::{Phase, end_step, phase};
#[cfg(all(feature = "plot", feature = "train"))]
pub(crate) use report::printable;
pub use report::{PhaseReport, Report};
pub use timeline::Moment;
pub use tracker::{Step, Tracker};
pub use watch::{Symptom, Warning, Watch};

/// Gives back the memory that is kept for reuse: a GPU's free pages and cached launch data, or on
/// the CPU what [`TensorAllocator`] keeps. The next step allocates it again.
pub fn release(device: &Device) {
    if *device == Device::flex() {
        return TensorAllocator::new().release();
    }
    // Queued work holds on to its buffers. A failure shows at the next read.
    _ = device.sync();
    device.memory_cleanup();
}

pub(crate) fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub(crate) fn warn(message: impl Display) {
    // A closed pipe is no reason to end a run.
    _ = writeln!(io::stderr(), "warning: {message}");
}
