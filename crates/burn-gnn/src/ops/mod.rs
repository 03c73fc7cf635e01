//! The differentiable operations that layers are built from.
//!
//! Message passing rests on two sparse operations. An SpMM (sparse-dense matrix multiplication) multiplies the
//! adjacency matrix by the node features. An SDDMM (sampled dense-dense matrix multiplication) computes a dot product
//! for each edge from the rows of its endpoints. The gradients of each are again SpMMs and SDDMMs, so neither pass
//! needs an `[edges, features]` tensor.
//!
//! | Operation | Forward pass | Backward pass |
//! |---|---|---|
//! | [`aggregate()`], with a sum or a mean | SpMM | SpMM on the transposed graph for the features, and SDDMM for the edge weights |
//! | [`aggregate_normalized`] | SpMM with GCN's normalisation | As for `aggregate`, and through the degrees for the edge weights |
//! | [`edge_dot()`] | SDDMM | One SpMM for the sources, and one for the targets |
//! | [`attend`] | SDDMM for the scores, softmax, then SpMM | SDDMM for the attention weights, and SpMM on the transposed graph for the values |
//! | [`aggregate_gated`] | Generalised SpMM, with a gated message | Generalised SpMMs for the node terms, and a generalised SDDMM for the edge weights |
//! | [`gather`] | Selects rows | `scatter` with a sum |
//! | [`scatter`] | Reduces groups of rows | `gather` |
//!
//! Every operation runs fused kernels, and has a hand-written backward pass for each of its float inputs. Results are
//! bitwise reproducible on one machine, with any number of threads.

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
mod index;
mod inverse_sqrt;
mod loss;
mod normalized;
mod prelu;
mod relational;
mod rowwise;
pub(crate) mod seeds;
mod segment;
mod transcendental;
mod trilinear;

pub use aggregate::{Reduce, aggregate};
pub(crate) use arithmetic::{
    accumulate, combine, concat_columns, concat_rows, divided, map_rows, maybe_times, minus, nodewise, plus, scaled,
    split_columns, take_rows, times, widened, zeros_from,
};
pub use attention::{Attention, AttentionWeights, attend, attend_with_weights};
pub(crate) use attention::{ByHead, attend_by_head};
pub use autodiff::backward_from;
pub(crate) use autodiff::{Grads, Op, Slot, backward_from_all, fork, lifted};
pub(crate) use batch_norm::batch_norm;
pub use burn_gnn_kernels::allow_tf32;
pub use burn_gnn_kernels::spec::{Activation, Gate};
pub(crate) use dense::{dense, filled, matmul, zeros, zeros_in};
pub use edge_dot::{NodeRows, edge_dot};
pub use epilogue::epilogue;
pub(crate) use epilogue::{EpilogueOp, activate};
pub(crate) use fork::lock;
pub use gated::{GatedMessage, aggregate_gated};
pub use index::{gather, scatter, softmax};
pub(crate) use index::{messages_along, pick, with_contiguous_rows};
pub(crate) use inverse_sqrt::{inverse_sqrt, root, squared_lengths, unit_rows};
pub use loss::cross_entropy;
pub use normalized::aggregate_normalized;
pub(crate) use relational::{RelationMatrices, relational_dot, relational_ends, relational_sum};
pub(crate) use rowwise::{head_dots, plus_own};
pub use segment::segment_matmul;
pub(crate) use transcendental::transcendental;
pub(crate) use trilinear::trilinear;
pub(crate) use {
    aggregate::aggregate_with_epilogue,
    normalized::{
        aggregate_normalized_bipartite, aggregate_normalized_with_dropout, aggregate_normalized_with_epilogue,
    },
};
