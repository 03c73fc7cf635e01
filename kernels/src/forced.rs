//! Switches for tests, which run on a software adapter what is meant for a real GPU.

use std::cell::Cell;

/// What a GPU kernel does whatever the device.
#[derive(Debug, Clone, Copy, Default)]
pub struct Forced {
    /// Plane operations. Software Vulkan runs them, though CubeCL does not list them for it.
    pub planes: bool,
    /// The bytes of memory that chunks are sized for.
    pub memory: Option<u64>,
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

    #[cfg(feature = "cube")]
    pub(crate) fn current() -> Self {
        FORCED.get()
    }
}
