//! A global allocator for programs that train on the CPU.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ptr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn_gnn_graph::LINE_BYTES;

use super::{meter, peak::OF_POOL};

/// Smaller blocks go straight to the system.
const LARGE_BYTES: usize = 1 << 20;
/// Larger blocks are never resized, because moving a block can split its huge pages, and gathering rows from a large
/// matrix depends on those.
const RESIZED_BYTES: usize = 16 << 20;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;
const SPARE_BLOCKS: usize = 128;

/// An opt-in global allocator that makes training on the CPU faster.
///
/// The system allocator maps and unmaps the memory of each large tensor, so every step incurs the page faults again. It
/// also does not align tensors to cache lines. For blocks of 1 MiB or more, this allocator aligns them, requests huge
/// pages, and caches freed blocks for reuse.
///
/// The blocks in use and the cached blocks together never exceed the peak that was in use at once. A reused block may
/// be up to an eighth larger than requested, so that mini-batches of similar size can reuse the same blocks.
///
/// Smaller blocks come from the system allocator. With glibc, each of its heaps is allowed to keep up to 64 MiB of freed
/// memory, as it does in any program that frees large tensors through it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TensorAllocator;

/// The pool is global, so that a tracker can read it and `release` can empty it.
static POOL: Mutex<Pool> = Mutex::new(Pool::EMPTY);

#[derive(Debug)]
struct Pool {
    /// The cached blocks, oldest first. This is a fixed array, because an allocator cannot itself allocate.
    spare: [Block; SPARE_BLOCKS],
    spare_count: usize,
    in_use: usize,
    most_in_use: usize,
}

/// A run of pages from the operating system. The first cache line holds the size, and the rest is handed out.
#[derive(Debug, Clone, Copy)]
struct Block {
    start: *mut u8,
    size: usize,
    /// The bytes at the end of a cached block whose pages went back to the system.
    trimmed: usize,
}

impl Block {
    const fn new(start: *mut u8, size: usize) -> Self {
        Self { start, size, trimmed: 0 }
    }

    fn resident(&self) -> usize {
        self.size - self.trimmed
    }
}

// SAFETY: a spare block belongs to the pool alone, and the system frees it from any thread.
unsafe impl Send for Block {}

/// Blocks are mapped directly from the kernel, because glibc would keep freed blocks as holes in addition to the cached
/// ones.
#[cfg(target_os = "linux")]
impl Block {
    /// The block starts on a huge page, so that only its last part has small pages.
    fn map(size: usize) -> Option<Self> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let mapped = size.checked_next_multiple_of(HUGE_PAGE)?.checked_add(HUGE_PAGE)?;
        // SAFETY: a new anonymous mapping touches no existing memory.
        let first = unsafe { libc::mmap(ptr::null_mut(), mapped, access, kind, -1, 0) };
        if first == libc::MAP_FAILED {
            return None;
        }
        let skipped = first.addr().next_multiple_of(HUGE_PAGE) - first.addr();
        // SAFETY: these calls return the two ends of the new mapping, or on failure all that is left of it, and give
        // advice on the rest.
        unsafe {
            let start = first.add(skipped);
            if skipped > 0 && libc::munmap(first, skipped) != 0 {
                libc::munmap(first, mapped);
                return None;
            }
            if libc::mremap(start, mapped - skipped, size, 0) == libc::MAP_FAILED {
                libc::munmap(start, mapped - skipped);
                return None;
            }
            libc::madvise(start, size, libc::MADV_HUGEPAGE);
            Some(Self::new(start.cast(), size))
        }
    }

    /// Keeps the block's pages, so that only the added ones are faulted in. On failure the block is unchanged.
    unsafe fn resize(self, size: usize) -> Option<Self> {
        // SAFETY: the caller has the only use of this mapping.
        let start = unsafe { libc::mremap(self.start.cast(), self.size, size, libc::MREMAP_MAYMOVE) };
        (start != libc::MAP_FAILED).then(|| Self::new(start.cast(), size))
    }

    /// Returns the pages from `resident` on to the system, and some before so that no huge page is split. The block
    /// keeps its address and its size.
    unsafe fn trim(self, resident: usize) -> Option<Self> {
        let resident = resident.checked_sub((self.start.addr() + resident) % HUGE_PAGE)?;
        let trimmed = self.size - resident;
        // SAFETY: this is the end of the mapping, whose contents the caller does not need.
        let status = unsafe { libc::madvise(self.start.add(resident).cast(), trimmed, libc::MADV_DONTNEED) };
        (status == 0).then_some(Self { trimmed, ..self })
    }

    unsafe fn unmap(self) {
        // SAFETY: the caller has the only use of this mapping.
        unsafe { libc::munmap(self.start.cast(), self.size) };
    }
}

#[cfg(not(target_os = "linux"))]
impl Block {
    fn map(size: usize) -> Option<Self> {
        // SAFETY: the size is not zero.
        let start = unsafe { System.alloc(Layout::from_size_align(size, LINE_BYTES).ok()?) };
        (!start.is_null()).then_some(Self::new(start, size))
    }

    unsafe fn resize(self, _: usize) -> Option<Self> {
        None
    }

    unsafe fn trim(self, _: usize) -> Option<Self> {
        None
    }

    unsafe fn unmap(self) {
        // SAFETY: `map` checked this layout, and the caller has the only use of the block.
        unsafe { System.dealloc(self.start, Layout::from_size_align_unchecked(self.size, LINE_BYTES)) }
    }
}

impl Pool {
    const EMPTY: Self =
        Self { spare: [Block::new(ptr::null_mut(), 0); SPARE_BLOCKS], spare_count: 0, in_use: 0, most_in_use: 0 };

    fn spare(&self) -> &[Block] {
        &self.spare[..self.spare_count]
    }

    fn take(&mut self, position: usize) -> Block {
        let block = self.spare[position];
        self.spare.copy_within(position + 1.., position);
        self.spare_count -= 1;
        block
    }

    fn free(&mut self, position: usize) {
        // SAFETY: a spare block has no user, and `take` removes it from the pool.
        unsafe { self.take(position).unmap() }
    }

    fn kept_bytes(&self) -> usize {
        self.spare().iter().map(Block::resident).sum()
    }

    /// Frees the oldest blocks first, but no large one for a small excess, since its pages would be faulted in again.
    /// If there are only large ones, one of them gives up the pages at its end.
    fn keep_at_most(&mut self, bytes: usize) {
        while let Some(excess) = self.kept_bytes().checked_sub(bytes).filter(|&excess| excess > 0) {
            let cost = |&position: &usize| self.spare[position].resident().max(excess.saturating_mul(4));
            let position = (0..self.spare_count).min_by_key(cost).expect("some bytes are kept");
            let block = self.spare[position];
            let rest = block.resident().saturating_sub(excess);
            let is_worth_keeping = block.size > RESIZED_BYTES && rest > block.size / 2;
            // SAFETY: a spare block has no user.
            let trimmed = if is_worth_keeping { unsafe { block.trim(rest) } } else { None };
            match trimmed {
                Some(trimmed) => self.spare[position] = trimmed,
                None => self.free(position),
            }
        }
    }

    /// Takes the cached block whose size is nearest, and resizes it. Mini-batches differ a little in size, and a new
    /// block would fault in all of its pages.
    fn resize_nearest(&mut self, size: usize) -> Option<Block> {
        let candidates = self.spare().iter().enumerate().filter(|(_, block)| block.size.max(size) <= RESIZED_BYTES);
        let (position, _) = candidates.min_by_key(|(_, block)| block.size.abs_diff(size))?;
        // SAFETY: a spare block has no user, and is removed from the pool once it has moved.
        let resized = unsafe { self.spare[position].resize(size)? };
        self.take(position);
        Some(resized)
    }

    fn lend(&mut self, size: usize) -> Option<Block> {
        let fits = |block: &Block| (size..=size + size / 8).contains(&block.size);
        let block = match self.spare().iter().rposition(fits) {
            Some(position) => {
                let block = self.take(position);
                // Any trimmed pages come back.
                self.keep_at_most(self.most_in_use.saturating_sub(self.in_use + block.size));
                block
            }
            None => {
                let allowed = self.most_in_use.saturating_sub(self.in_use + size);
                let resized = (self.kept_bytes() > allowed).then(|| self.resize_nearest(size)).flatten();
                self.keep_at_most(allowed);
                resized.or_else(|| Block::map(size))?
            }
        };
        self.in_use += block.size;
        self.most_in_use = self.most_in_use.max(self.in_use);
        Some(block)
    }

    fn take_back(&mut self, block: Block) {
        if self.spare_count == SPARE_BLOCKS {
            self.free(0);
        }
        self.spare[self.spare_count] = block;
        self.spare_count += 1;
        self.in_use -= block.size;
    }
}

/// Stops glibc from returning small freed blocks to the kernel after every chunk of messages, only to fault them in
/// again for the next.
///
/// glibc raises its thresholds when it frees a large block, but the pool takes all such blocks away from it. These are
/// the values that it would reach by itself.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_small_blocks() {
    const MMAP_THRESHOLD: i32 = 32 << 20;
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: `mallopt` takes glibc's own lock, and changes only when memory goes back to the kernel.
    ONCE.call_once(|| unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD);
    });
}

fn is_pooled(layout: Layout) -> bool {
    layout.size() >= LARGE_BYTES && layout.align() <= LINE_BYTES
}

impl TensorAllocator {
    /// Creates the allocator.
    pub const fn new() -> Self {
        Self
    }

    /// Returns the number of bytes that are cached for reuse.
    pub fn kept_bytes(&self) -> usize {
        self.pool().kept_bytes()
    }

    /// Returns the cached blocks to the operating system, and resets the recorded peak that limits the cache.
    pub fn release(&self) {
        let mut pool = self.pool();
        pool.keep_at_most(0);
        pool.most_in_use = pool.in_use;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: this returns only free memory to the kernel.
        unsafe {
            libc::malloc_trim(0);
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        POOL.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// SAFETY: `is_pooled` depends on the layout alone, so a block is freed the way it was allocated.
// A pooled block is at least as large and as aligned as was asked, and has one owner at a time.
unsafe impl GlobalAlloc for TensorAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        meter::note(layout.size());
        OF_POOL.add(layout.size().cast_signed());
        if !is_pooled(layout) {
            // SAFETY: the caller keeps the same contract.
            return unsafe { System.alloc(layout) };
        }
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        keep_small_blocks();
        let Some(block) = self.pool().lend(layout.size() + LINE_BYTES) else {
            return ptr::null_mut();
        };
        // SAFETY: the block starts on a cache line and is longer than one.
        unsafe {
            block.start.cast::<usize>().write(block.size);
            block.start.add(LINE_BYTES)
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        OF_POOL.add(-layout.size().cast_signed());
        if !is_pooled(layout) {
            // SAFETY: the caller keeps the same contract.
            return unsafe { System.dealloc(pointer, layout) };
        }
        // SAFETY: `alloc` wrote the size one line before the pointer that it gave out.
        let block = unsafe { Block::new(pointer.sub(LINE_BYTES), pointer.sub(LINE_BYTES).cast::<usize>().read()) };
        self.pool().take_back(block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn fresh() -> (TensorAllocator, MutexGuard<'static, ()>) {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        TensorAllocator.release();
        (TensorAllocator, turn)
    }

    /// Allocates the sizes together, fills each, and frees them. Returns their addresses.
    fn step(allocator: &TensorAllocator, sizes: &[usize]) -> Vec<*mut u8> {
        let layout = |size| Layout::from_size_align(size, 4).unwrap();
        // SAFETY: no size is zero, and each block is written within its size and freed once.
        unsafe {
            let blocks: Vec<_> = sizes.iter().map(|&size| allocator.alloc(layout(size))).collect();
            for (number, (&block, &size)) in blocks.iter().zip(sizes).enumerate() {
                block.write_bytes(number as u8, size);
            }
            for (number, (&block, &size)) in blocks.iter().zip(sizes).enumerate() {
                assert_eq!((*block, *block.add(size - 1)), (number as u8, number as u8));
                allocator.dealloc(block, layout(size));
            }
            blocks
        }
    }

    #[test]
    fn large_blocks_are_aligned_and_reused_for_similar_sizes() {
        let (allocator, _alone) = fresh();
        let first = step(&allocator, &[4 * MIB, 100]);
        assert!(first[0].addr().is_multiple_of(LINE_BYTES));
        assert_eq!(allocator.kept_bytes(), 4 * MIB + LINE_BYTES);
        assert_eq!(step(&allocator, &[4 * MIB - 1000])[0], first[0]);
        allocator.release();
        assert_eq!(allocator.kept_bytes(), 0);
    }

    #[test]
    fn a_small_excess_frees_a_small_block() {
        let (allocator, _alone) = fresh();
        step(&allocator, &[80 * MIB, 20 * MIB]);
        step(&allocator, &[17 * MIB]);
        assert_eq!(allocator.kept_bytes(), 97 * MIB + 2 * LINE_BYTES);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_large_block_gives_up_only_its_end_for_a_small_one() {
        let (allocator, _alone) = fresh();
        let first = step(&allocator, &[80 * MIB]);
        for _ in 0..3 {
            step(&allocator, &[6 * MIB]);
            assert!((77 * MIB..=80 * MIB + LINE_BYTES).contains(&allocator.kept_bytes()));
            assert_eq!(step(&allocator, &[80 * MIB]), first);
            assert_eq!(allocator.kept_bytes(), 80 * MIB + LINE_BYTES);
        }
    }

    #[test]
    fn changing_sizes_never_keep_more_than_the_peak() {
        let (allocator, _alone) = fresh();
        step(&allocator, &[8 * MIB, 4 * MIB]);
        for round in 0..200 {
            step(&allocator, &[MIB + round * 37_001 % (5 * MIB), MIB + round * 91_003 % (5 * MIB)]);
            assert!(allocator.kept_bytes() <= 12 * MIB + 2 * LINE_BYTES);
        }
        step(&allocator, &[MIB; 2 * SPARE_BLOCKS]);
        assert_eq!(allocator.kept_bytes(), SPARE_BLOCKS * (MIB + LINE_BYTES));
    }
}
