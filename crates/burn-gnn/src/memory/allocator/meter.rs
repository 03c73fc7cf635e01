//! Measures how many bytes some code allocates for each row of its input.

use std::cell::Cell;

/// The number of rows to run measured code on. It is a prime, so that the size of an allocation shows whether it has
/// one part for each row. Weights, caches and bookkeeping are thereby left out, and the result is the same every time.
pub const METERED_ROWS: usize = 67;
/// The kernels allocate this much extra, in order to start an output on a cache line.
const PADDING: usize = 64;
/// Smaller allocations are more often bookkeeping than tensors.
const LEAST_BYTES: usize = 32 * METERED_ROWS;

thread_local! {
    // With no destructor, so that using it never allocates.
    static BYTES_PER_ROW: Cell<usize> = const { Cell::new(0) };
}

/// Called by this crate's allocators. If one wraps the other, the inner one sees a size that includes a tag, and so does
/// not count the allocation again.
pub(super) fn note(size: usize) {
    if size >= LEAST_BYTES && matches!(size % METERED_ROWS, 0 | PADDING) {
        BYTES_PER_ROW.set(BYTES_PER_ROW.get().wrapping_add(size / METERED_ROWS));
    }
}

/// Runs `body`, which must work on [`METERED_ROWS`] rows, and returns the total bytes per row that it allocated on this
/// thread. The result is zero unless the program uses one of this crate's allocators.
pub fn bytes_per_row(body: impl FnOnce()) -> usize {
    let before = BYTES_PER_ROW.get();
    body();
    BYTES_PER_ROW.get().wrapping_sub(before)
}
