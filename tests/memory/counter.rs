//! Counts the bytes on the heap, apart from the library's own counter and below it.

use std::{
    alloc::{GlobalAlloc, Layout},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use burn_gnn::memory::{CountingAllocator, TensorAllocator};

struct Counting;

#[global_allocator]
static ALLOCATOR: CountingAllocator<Counting> = CountingAllocator::wrapping(Counting);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to `TensorAllocator` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { TensorAllocator::new().alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { TensorAllocator::new().dealloc(pointer, layout) }
    }
}

/// Held for a whole test, since the counts are the process's.
pub struct Counter(#[expect(dead_code, reason = "held, not read")] MutexGuard<'static, ()>);

impl Counter {
    pub fn exclusive() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // The last test's thread and the GPU's still free memory after its turn, which would lower a baseline.
        for _ in 0..50 {
            let before = live();
            thread::sleep(Duration::from_millis(200));
            if live() == before {
                break;
            }
        }
        Self(turn)
    }

    pub fn live(&self) -> usize {
        live()
    }

    /// The most bytes that `body` adds at any moment.
    pub fn peak_of(&self, body: impl FnOnce()) -> usize {
        let before = self.live();
        PEAK.store(before, Relaxed);
        body();
        PEAK.load(Relaxed) - before
    }
}

/// For code that runs while another holds the counter.
pub fn live() -> usize {
    LIVE.load(Relaxed)
}
