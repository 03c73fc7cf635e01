//! Switches for tests, which run on small inputs or on a software adapter what is meant for large ones or a real GPU.

use std::cell::Cell;

/// What a kernel does whatever the device and the sizes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Forced {
    /// Plane operations. Software Vulkan runs them, though CubeCL does not list them for it.
    pub planes: bool,
    /// The bytes of memory that chunks are sized for.
    pub memory: Option<u64>,
    /// The bytes in a row of the CPU's slabs of columns, for every aggregation that can run in slabs.
    pub slab_bytes: Option<usize>,
    /// Whether the CPU prefetches only the first cache line of each neighbour's row, or all of the row.
    pub prefetches_first_lines: Option<bool>,
}

thread_local! {
    static FORCED: Cell<Forced> = Cell::default();
}

impl Forced {
    /// Calls `body` with these switches on the kernels that this thread starts.
    pub fn during<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Forced);
        impl Drop for Restore {
            fn drop(&mut self) {
                FORCED.set(self.0);
            }
        }
        let _restore = Restore(FORCED.replace(self));
        body()
    }

    pub(crate) fn current() -> Self {
        FORCED.get()
    }
}
