//! An estimate of a run's peak memory, and the errors of a memory limit.

use std::fmt;

use super::mib;

/// The estimated peak memory of a process that trains or runs a model, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryEstimate {
    /// What the process already uses, which includes the data set and the model.
    pub in_use: u64,
    /// What training adds for the parameters: the state of Adam, summed gradients, and the best model so far.
    pub optimizer: u64,
    /// What one step adds at its peak: the mini-batch, the sorted edges, the activations and the gradients.
    pub step: u64,
}

impl MemoryEstimate {
    /// A step is planned at this multiple of its estimate, for the error of the estimate and the allocator's overhead.
    pub(crate) const MARGIN: f64 = 1.2;

    /// The sum of all parts.
    pub fn peak(&self) -> u64 {
        self.in_use + self.optimizer + self.step
    }

    /// The lowest memory limit that admits this peak, with a safety margin of a fifth of the step.
    pub fn least_limit(&self) -> u64 {
        self.in_use + self.optimizer + (self.step as f64 * Self::MARGIN).ceil() as u64
    }
}

impl fmt::Display for MemoryEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [peak, in_use, optimizer, step] = [self.peak(), self.in_use, self.optimizer, self.step].map(mib);
        write!(f, "{peak:.1} MiB: {in_use:.1} already in use for the data, the model and the program, ")?;
        if self.optimizer > 0 {
            write!(f, "{optimizer:.1} for the optimiser and the best model, ")?;
        }
        write!(f, "and {step:.1} for a step")
    }
}

/// Why memory cannot be estimated, or why a memory limit cannot be kept.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MemoryError {
    /// The run does not fit, even with every saving.
    #[error(
        "the memory limit of {:.1} MiB is too low. The run needs {needed}. With a safety margin, raise the limit to at \
         least {:.0} MiB, or {remedy}",
        mib(*limit),
        mib(needed.least_limit()).ceil()
    )]
    #[non_exhaustive]
    OverLimit {
        /// The limit in bytes.
        limit: u64,
        /// The least memory that the run needs.
        needed: MemoryEstimate,
        /// What else would help.
        remedy: &'static str,
    },
    /// The program uses neither of this crate's allocators, so nothing can measure a step.
    #[error(
        "measuring memory needs one of burn-gnn's allocators; add `#[global_allocator] static ALLOCATOR: \
         TensorAllocator = TensorAllocator::new();` to the program"
    )]
    NoAllocator,
    /// The device is not the CPU, or there are several devices.
    #[error("memory can be estimated and limited only on the CPU, with a single device")]
    UnsupportedDevice,
    /// The model panicked on a scaled-down graph.
    #[error(
        "memory is measured on a scaled-down graph, on which the model cannot run: {0}. A model that has a row of \
         weights for each node must look the rows up by `node_ids`"
    )]
    ModelNotScalable(String),
}
