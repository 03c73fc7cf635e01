//! The differentiable operations that layers are made of.
//!
//! Each runs a fused kernel, and has a hand-written backward pass for every float input. Results
//! repeat bit for bit on one machine, at any number of threads.

mod aggregate;
mod arithmetic;
mod attention;
mod autodiff;
mod batch_norm;
mod dense;
mod edge_dot;
mod edge_values;
mod epilogue;
mod fork;
mod gated;
mod gelu;
mod index;
mod inverse_sqrt;
mod normalized;
mod relational;
mod rowwise;
pub(crate) mod seeds;
mod segment;
mod softplus;
mod transcendental;
mod trilinear;

pub use aggregate::{Reduce, aggregate};
pub(crate) use arithmetic::{
    accumulate, combine, concat_columns, concat_rows, map_rows, maybe_times, minus, nodewise, plus, scaled,
    split_columns, take_rows, times, widened, zeros_from,
};
pub use attention::{Attention, AttentionWeights, attend, attend_with_weights};
pub(crate) use attention::{ByHead, attend_by_head};
pub use autodiff::backward_from;
pub(crate) use autodiff::{Grads, Op, Slot, fork, lifted};
pub(crate) use batch_norm::batch_norm;
pub use burn_gnn_kernels::allow_tf32;
pub use burn_gnn_kernels::spec::{Activation, Gate};
pub(crate) use dense::{dense, filled, matmul, zeros, zeros_in};
pub use edge_dot::{NodeRows, edge_dot};
pub use epilogue::epilogue;
pub(crate) use epilogue::{EpilogueOp, activate};
pub use gated::{GatedMessage, aggregate_gated};
pub(crate) use gelu::gelu;
pub use index::{gather, scatter, softmax};
pub(crate) use index::{messages_along, pick};
pub(crate) use inverse_sqrt::{inverse_sqrt, root, squared_lengths, unit_rows};
pub use normalized::aggregate_normalized;
pub(crate) use relational::{RelationMatrices, relational_dot, relational_ends, relational_sum};
pub(crate) use rowwise::{head_dots, plus_own};
pub use segment::segment_matmul;
pub(crate) use softplus::shifted_softplus;
pub(crate) use transcendental::transcendental;
pub(crate) use trilinear::trilinear;
pub(crate) use {
    aggregate::aggregate_with_epilogue,
    normalized::{aggregate_normalized_with_dropout, aggregate_normalized_with_epilogue},
};
