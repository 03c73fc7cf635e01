//! The ways in which a step trades time for memory, when a memory limit asks for that.

use std::cell::Cell;

/// Layers find the savings through a thread-local, so that they apply inside any model without changing it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Savings {
    /// Whether a [`Stack`](crate::nn::Stack) keeps only the inputs of groups of layers, and recomputes the rest.
    pub recomputes: bool,
    /// An upper bound on the default budget of a message function's chunks. If it is set, no chunk is kept for the
    /// backward pass.
    pub chunk_bytes: Option<usize>,
}

thread_local! {
    static CURRENT: Cell<Savings> = Cell::default();
}

impl Savings {
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Runs `body` with these savings.
    #[cfg(feature = "train")]
    pub fn apply<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Savings);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        body()
    }
}
