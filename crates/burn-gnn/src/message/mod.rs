//! Message passing with a custom message function, in bounded memory.
//!
//! [`Graph::propagate`](crate::graph::Graph::propagate), [`propagate_many`](crate::graph::Graph::propagate_many) and
//! [`map_edges`](crate::graph::Graph::map_edges) run a closure on chunks of edges, on the CPU on several threads at
//! once. They save none of its intermediate tensors, and run it again in the backward pass. Only a graph that fits in
//! one chunk may keep them, up to 16 MiB in the whole process. [`recompute`] applies the same technique, gradient
//! checkpointing, to any part of a model.
//!
//! Because the closure runs twice, it must follow these rules:
//!
//! - Pass parameters in the module argument, and pass other tensors that require a gradient as inputs. A closure that
//!   captures a tensor that requires a gradient causes a panic.
//! - Use this crate's dropout ([`Epilogue`](crate::nn::Epilogue), [`Mlp`](crate::nn::Mlp)), whose masks are replayed in
//!   the backward pass. In training, a module that contains Burn's `Dropout` or a similar random layer causes a panic,
//!   unless that layer is frozen.
//! - For batch normalisation in a message, use an [`Mlp`](crate::nn::Mlp) with `Norm::Batch`, which takes its statistics
//!   over all edges. Any other `BatchNorm` would see only one chunk at a time, so it causes a panic unless it is frozen.
//!   [`recompute`] accepts any `BatchNorm`, and updates its running statistics once.
//! - Do not draw random numbers in the closure, or capture anything that does. The backward pass checks that it
//!   reproduces the values of the forward pass, and panics if it does not.

mod all_pairs;
mod body;
mod chunk;
mod inputs;
mod outputs;
mod propagate;
mod recompute;
mod reduce;
mod repetition;
mod replica;
mod sizing;
mod statistics;
mod sweep;
mod workers;

pub(crate) use all_pairs::over_all_pairs;
pub use chunk::EdgeChunk;
pub use inputs::MessageInputs;
pub use outputs::{Message, Messages};
pub use propagate::{MessageReduce, Reductions};
pub use recompute::recompute;
#[cfg(feature = "train")]
pub(crate) use replica::noting_recomputation;
pub(crate) use statistics::{normalize_over_edges, unless_discarded};
