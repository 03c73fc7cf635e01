//! Global allocators that a program can opt in to.

pub mod counting;
mod pool;

pub use counting::CountingAllocator;
pub use pool::TensorAllocator;
