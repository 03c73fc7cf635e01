//! Global allocators that a program can opt in to.

pub mod counting;
pub mod meter;
pub mod peak;
mod pool;

pub use counting::CountingAllocator;
pub use pool::TensorAllocator;
