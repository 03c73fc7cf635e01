//! Detects forward passes that require gradients but never get a backward pass.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// The number of abandoned passes that causes a warning. One or two, such as to check a shape, are not a leak.
const ABANDONED: u64 = 3;
/// The limit on waiting passes at the end of a step. The losses of several batches may be summed before one backward
/// pass.
pub(super) const WAITING_AFTER_STEP: u64 = 32;
/// The limit on waiting passes within a step. A layer may be unrolled over a long sequence.
pub(super) const WAITING_IN_STEP: u64 = 2000;

/// Counts the forward passes of one phase that are waiting for a backward pass, and those that were dropped without
/// one.
#[derive(Debug, Default)]
pub(super) struct Passes {
    waiting: AtomicU64,
    abandoned: AtomicU64,
}

impl Passes {
    /// The number of passes that got no backward pass, if that is more than a healthy run has.
    pub fn unanswered(&self, most_waiting: u64) -> Option<u64> {
        let (waiting, abandoned) = (self.waiting.load(Relaxed), self.abandoned.load(Relaxed));
        (waiting >= most_waiting || abandoned >= ABANDONED).then_some(waiting + abandoned)
    }
}

/// The forward pass of one call of a phase. Each of its operations that requires a gradient holds it, until Burn runs
/// or drops that operation's backward step.
///
/// The pass counts as answered once any of those backward steps runs, since a model may leave an output unused.
#[derive(Debug)]
pub(super) struct Pass {
    passes: Arc<Passes>,
    is_answered: AtomicBool,
}

impl Pass {
    pub fn new(passes: &Arc<Passes>) -> Arc<Self> {
        passes.waiting.fetch_add(1, Relaxed);
        Arc::new(Self { passes: passes.clone(), is_answered: false.into() })
    }

    pub fn answer(&self) {
        if !self.is_answered.swap(true, Relaxed) {
            self.passes.waiting.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if !*self.is_answered.get_mut() {
            self.passes.waiting.fetch_sub(1, Relaxed);
            self.passes.abandoned.fetch_add(1, Relaxed);
        }
    }
}
