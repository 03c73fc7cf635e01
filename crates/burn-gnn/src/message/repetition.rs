//! Checks that a closure gives the same output when the backward pass recomputes it.
//!
//! A closure may capture Burn's `Dropout` or draw random numbers, and inspecting its module cannot detect that. The
//! gradient would then be that of a different output.

use std::{
    any::TypeId,
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use burn::{prelude::*, tensor::DType};

/// About how many values of the output are compared.
const VALUES: usize = 1024;

/// A device-to-host copy stalls a GPU, so on a GPU each closure is checked only until it has passed once.
static PASSED_ON_A_GPU: Mutex<BTreeSet<TypeId>> = Mutex::new(BTreeSet::new());

pub(super) struct Repetition {
    closure: TypeId,
    /// Sampled values of each output in the forward pass. The list is empty if no check is needed.
    first: Vec<Vec<f64>>,
}

impl Repetition {
    /// Keeps some values of the outputs of the forward pass. `closure` is the type of the user's closure.
    pub fn note(closure: TypeId, outputs: &[Tensor<2>]) -> Self {
        let is_needed = outputs[0].device() == Device::flex() || !passed().contains(&closure);
        Self { closure, first: outputs.iter().filter(|_| is_needed).map(some_values).collect() }
    }

    /// Panics if `outputs` differ from those that were passed to `note`.
    pub fn check(self, operation: &str, outputs: &[Tensor<2>]) {
        for (first, output) in self.first.iter().zip(outputs) {
            // The two runs may fuse their operations differently, and so round differently.
            let rounding = if matches!(output.dtype(), DType::F16 | DType::BF16) { 5e-2 } else { 1e-3 };
            let finite = first.iter().filter(|value| value.is_finite());
            let allowed = rounding * finite.fold(0.0, |size: f64, value| size.max(value.abs()));
            assert!(
                !first
                    .iter()
                    .zip(some_values(output))
                    .any(|(first, again)| (first - again).abs() > allowed),
                "{operation}: the closure gave other values when it ran again in the backward pass, so its gradient \
                 would be wrong. It must not capture Burn's Dropout, draw random numbers or read changing state; for \
                 dropout, use burn-gnn's Epilogue"
            );
        }
        if outputs[0].device() != Device::flex() && self.first.iter().any(|first| !first.is_empty()) {
            passed().insert(self.closure);
        }
    }
}

fn passed() -> MutexGuard<'static, BTreeSet<TypeId>> {
    PASSED_ON_A_GPU.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Copies evenly spaced rows of the output to the host.
fn some_values(output: &Tensor<2>) -> Vec<f64> {
    let [rows, width] = output.dims();
    if rows == 0 || width == 0 {
        return Vec::new();
    }
    let step = rows.div_ceil(VALUES.div_ceil(width)) as isize;
    output.clone().without_autodiff().slice(s![..;step]).into_data().iter().collect()
}
