//! Measures the most bytes that some code has in use at once, with either of this crate's allocators.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};

/// Counting is off between measurements, since it would slow every allocation of `TensorAllocator`.
static IS_MEASURING: AtomicBool = AtomicBool::new(false);

/// Each allocator has its own counter, since one may wrap the other.
pub(super) static OF_COUNTING: Change = Change::new();
pub(super) static OF_POOL: Change = Change::new();

/// The change in the bytes in use since a measurement began.
pub(super) struct Change {
    now: AtomicIsize,
    most: AtomicIsize,
}

impl Change {
    const fn new() -> Self {
        Self { now: AtomicIsize::new(0), most: AtomicIsize::new(0) }
    }

    pub fn add(&self, bytes: isize) {
        if IS_MEASURING.load(Relaxed) {
            self.most.fetch_max(self.now.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        }
    }
}

/// Runs `body`, and also returns the most bytes that the process had in use beyond those at the start. That is zero
/// unless the program uses one of this crate's allocators.
pub fn peak_of<R>(body: impl FnOnce() -> R) -> (R, u64) {
    static TURN: Mutex<()> = Mutex::new(());
    struct Stop;
    impl Drop for Stop {
        fn drop(&mut self) {
            IS_MEASURING.store(false, Relaxed);
        }
    }
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    for counter in [&OF_COUNTING, &OF_POOL] {
        counter.now.store(0, Relaxed);
        counter.most.store(0, Relaxed);
    }
    let _stop = Stop;
    IS_MEASURING.store(true, Relaxed);
    let result = body();
    (result, OF_COUNTING.most.load(Relaxed).max(OF_POOL.most.load(Relaxed)).unsigned_abs() as u64)
}
