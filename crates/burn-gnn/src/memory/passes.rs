//! Which tracked forward passes got their backward pass.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

/// A stray pass or two, as to check a shape, is no leak.
const ABANDONED: u64 = 3;
/// Losses of several batches may be summed before one backward pass.
pub(super) const WAITING_AFTER_STEP: u64 = 32;
/// A layer may be unrolled over a long sequence.
pub(super) const WAITING_IN_STEP: u64 = 2000;

/// The passes of one phase.
#[derive(Debug, Default)]
pub(super) struct Passes {
    waiting: AtomicU64,
    abandoned: AtomicU64,
}

impl Passes {
    /// How many got no backward pass, if that is more than a healthy run has.
    pub fn unanswered(&self, most_waiting: u64) -> Option<u64> {
        let (waiting, abandoned) = (self.waiting.load(Relaxed), self.abandoned.load(Relaxed));
        (waiting >= most_waiting || abandoned >= ABANDONED).then_some(waiting + abandoned)
    }
}

/// One call of a phase. Its tracked operations hold it until Burn runs or drops their backward passes.
///
/// It is answered once any of them runs, since a model may well leave one of its outputs unused.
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
