//! Readouts of whole graphs, and pooling to smaller ones.

mod attentional;
mod global;
mod sag;
mod set2set;
mod top_k;

pub use attentional::{AttentionalPool, AttentionalPoolConfig};
pub use global::{GlobalPool, GlobalPoolConfig};
pub use sag::{SagPool, SagPoolConfig};
pub use set2set::{Set2Set, Set2SetConfig};
pub use top_k::{Keep, Pooled, TopKPool, TopKPoolConfig};
