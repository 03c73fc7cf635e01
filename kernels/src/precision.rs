//! The choice between full f32 precision and tensor cores.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ALLOWS_TF32: AtomicBool = AtomicBool::new(false);

/// Sets, for the whole process, whether the linear transformations in burn-gnn's layers may use a GPU's tensor cores.
///
/// By default they do not: matrix products are computed in full f32 precision, and the result for a row does not depend
/// on its position in the batch.
///
/// If tensor cores are allowed, Burn's `matmul` computes the output of each linear transformation and the gradient of
/// its input. On NVIDIA GPUs it rounds f32 inputs to TF32, which has about three significant decimal digits, and uses
/// half-precision inputs as they are. Because it is autotuned, results may not be reproducible bit for bit between
/// runs.
///
/// The setting does not affect the CPU, f64 tensors, the gradients of weights, or the per-relation matrix products of
/// relational layers.
pub fn allow_tf32(is_allowed: bool) {
    ALLOWS_TF32.store(is_allowed, Relaxed);
}

pub(crate) fn is_tf32_allowed() -> bool {
    ALLOWS_TF32.load(Relaxed)
}
