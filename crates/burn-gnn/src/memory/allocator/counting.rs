//! A global allocator that counts bytes, and records which phase made each allocation.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{meter, peak::OF_COUNTING};

/// Identifies the phase that owns an allocation. Zero means no phase.
pub type Tag = u16;
/// The number of tags.
pub const TAGS: usize = 4096;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static LARGEST: AtomicUsize = AtomicUsize::new(0);
static HELD: [AtomicUsize; TAGS] = [const { AtomicUsize::new(0) }; TAGS];

thread_local! {
    // With no destructor, so that using it never allocates.
    static OWNER: Cell<Tag> = const { Cell::new(0) };
}

/// An opt-in global allocator that lets a [`Tracker`](crate::memory::Tracker) count every byte on the heap.
///
/// It forwards each call to another allocator, and adds two bytes to each allocation to record the phase that made it.
#[derive(Debug, Default)]
pub struct CountingAllocator<A = System>(A);

impl CountingAllocator {
    /// Creates a counting allocator that wraps the system allocator.
    pub const fn new() -> Self {
        Self(System)
    }
}

impl<A> CountingAllocator<A> {
    /// Creates a counting allocator that wraps another allocator, such as [`TensorAllocator`](super::TensorAllocator).
    pub const fn wrapping(inner: A) -> Self {
        Self(inner)
    }
}

/// The bytes in use. It is zero unless the allocator is installed.
pub fn live() -> usize {
    LIVE.load(Relaxed)
}

/// The bytes in use that were allocated under a tag.
pub fn held(tag: Tag) -> usize {
    HELD[usize::from(tag)].load(Relaxed)
}

/// The peak number of bytes in use, and the largest allocation, since the last call.
pub fn take_extremes() -> [usize; 2] {
    let now = live();
    [PEAK.swap(now, Relaxed).max(now), LARGEST.swap(0, Relaxed)]
}

/// Sets the tag of this thread's allocations from now on, and returns the previous tag.
pub fn set_owner(tag: Tag) -> Tag {
    OWNER.replace(tag % TAGS as Tag)
}

fn with_tag(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(size_of::<Tag>())?, align).ok()
}

/// Counts and tags a new block of `size` bytes, unless it is null.
///
/// # Safety
///
/// The block must have room for a tag after those bytes.
unsafe fn admit(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return block;
    }
    meter::note(size);
    OF_COUNTING.add(size.cast_signed());
    let tag = OWNER.get();
    // SAFETY: the caller promises the room.
    unsafe { block.add(size).cast::<Tag>().write_unaligned(tag) };
    HELD[usize::from(tag)].fetch_add(size, Relaxed);
    for (record, value) in [(&PEAK, LIVE.fetch_add(size, Relaxed) + size), (&LARGEST, size)] {
        if value > record.load(Relaxed) {
            record.fetch_max(value, Relaxed);
        }
    }
    block
}

/// # Safety
///
/// The block must have been admitted with this size.
unsafe fn tag_of(block: *mut u8, size: usize) -> Tag {
    // SAFETY: `admit` wrote the tag there.
    unsafe { block.add(size).cast::<Tag>().read_unaligned() }
}

fn discharge(tag: Tag, size: usize) {
    HELD[usize::from(tag)].fetch_sub(size, Relaxed);
    LIVE.fetch_sub(size, Relaxed);
    OF_COUNTING.add(-size.cast_signed());
}

// SAFETY: each call goes to the inner allocator with a layout that `with_tag` derives from the
// caller's, the same way every time. The tag lies after the caller's bytes.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        with_tag(layout.size(), layout.align()).map_or(std::ptr::null_mut(), |whole| {
            // SAFETY: `whole` is not empty, and has room for the tag.
            unsafe { admit(self.0.alloc(whole), layout.size()) }
        })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        with_tag(layout.size(), layout.align()).map_or(std::ptr::null_mut(), |whole| {
            // SAFETY: `whole` is not empty, and has room for the tag.
            unsafe { admit(self.0.alloc_zeroed(whole), layout.size()) }
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block was admitted with this layout, for which `with_tag` then succeeded.
        unsafe {
            discharge(tag_of(block, layout.size()), layout.size());
            self.0.dealloc(block, with_tag(layout.size(), layout.align()).unwrap_unchecked());
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(whole) = with_tag(size, layout.align()) else {
            return std::ptr::null_mut();
        };
        // SAFETY: as in `dealloc`. The old tag is read before the block can move or shrink.
        unsafe {
            let (tag, old) = (tag_of(block, layout.size()), with_tag(layout.size(), layout.align()).unwrap_unchecked());
            let moved = self.0.realloc(block, old, whole.size());
            if !moved.is_null() {
                discharge(tag, layout.size());
            }
            admit(moved, size)
        }
    }
}
