//! Layers of your own in bounded memory.
//!
//! [`Graph::propagate`](crate::graph::Graph::propagate) and
//! [`Graph::map_edges`](crate::graph::Graph::map_edges) run a closure on chunks of edges, keep none
//! of its tensors, and run it again in backward. [`recompute`] does the same for a block of a model.
//!
//! Because the closure runs twice:
//!
//! - Parameters go in as the module argument, and tracked tensors as inputs. A closure that captures
//!   a tracked tensor is refused.
//! - Dropout must be this crate's ([`Epilogue`](crate::nn::Epilogue), [`Mlp`](crate::nn::Mlp)), whose
//!   masks are replayed. Burn's `Dropout` and the like are refused unless they are frozen.
//! - So is `BatchNorm` on chunks, which see only some of the edges. [`recompute`] takes it, and
//!   updates its running statistics once.
//! - The closure must not draw random numbers, or capture what does. Backward checks that it gets the
//!   values of the forward pass again, and panics if not.

mod all_pairs;
mod chunk;
mod inputs;
mod propagate;
mod recompute;
mod repetition;
mod replica;
mod sweep;

pub(crate) use all_pairs::over_all_pairs;
pub use chunk::EdgeChunk;
pub use inputs::MessageInputs;
pub use propagate::{MessageReduce, Reductions};
pub use recompute::recompute;
#[cfg(feature = "train")]
pub(crate) use replica::noting_recomputation;
