//! Global allocators that a program can opt in to.

pub mod counting;
pub mod meter;
mod pool;

pub use counting::CountingAllocator;
pub use pool::TensorAllocator;
