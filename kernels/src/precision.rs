//! The choice between true f32 and tensor cores.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ALLOWS_TF32: AtomicBool = AtomicBool::new(false);

/// Sets, for the whole process, whether the layers' linear maps may use a GPU's tensor cores.
///
/// By default they do not: products are computed in f32, and a row's result does not depend on its
/// place in the batch. Once this is allowed, Burn's `matmul` computes each map's output and the
/// gradient of its input. On NVIDIA GPUs that rounds f32 inputs to TF32, which has three decimal
/// digits, and takes half precision as it is. Its autotuning may change the bits between runs.
///
/// The CPU, f64, the gradients of weights and products by relation are not affected.
pub fn allow_tf32(is_allowed: bool) {
    ALLOWS_TF32.store(is_allowed, Relaxed);
}

pub(crate) fn is_tf32_allowed() -> bool {
    ALLOWS_TF32.load(Relaxed)
}
