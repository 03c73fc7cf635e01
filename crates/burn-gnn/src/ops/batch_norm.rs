//! Burn's `BatchNorm` in training mode, fused with the epilogue that follows it.

use std::marker::PhantomData;

use burn::{nn, tensor::Tensor};
use burn_gnn_kernels::spec::{BatchNorm, BatchNormBackward};

use super::{
    EpilogueOp,
    autodiff::{Op, lifted},
};
use crate::{
    launch::run_all,
    shape::{expect_size, reshaped},
};

/// Computes `epilogue(norm(x))` with the batch statistics of `x`, and updates the running statistics. The norm's beta
/// replaces the epilogue's bias. `x` must not be empty.
#[track_caller]
pub(crate) fn batch_norm(norm: &nn::BatchNorm, x: Tensor<2>, epilogue: EpilogueOp) -> Tensor<2> {
    let (dims, [width]) = (x.dims(), norm.gamma.dims());
    expect_size("BatchNorm", "x", &dims, 1, width, "the number of features that the norm was created with");
    let mut op = Op::default();
    let ((x, x_slot), (gamma, gamma_slot)) = (op.input(x), op.row(norm.gamma.val()));
    let (device, states) = (x.device(), [&norm.running_mean, &norm.running_var]);
    let before = states.map(|state| state.value_sync());
    let as_row = |values: Tensor<1>| reshaped(values.without_autodiff(), [1, width]);
    let epilogue = EpilogueOp { bias: Some(norm.beta.val()), ..epilogue };
    let mut others = Vec::new();
    let (output, saved) = epilogue.fuse(&mut op, width, &device, |epilogue| {
        others = run_all(BatchNorm {
            x: x.clone(),
            gamma: gamma.clone(),
            running: (before.clone()).map(|values| as_row(values).to_device(&device)),
            momentum: norm.momentum,
            epsilon: norm.epsilon,
            epilogue,
        });
        others.remove(0)
    });
    let statistics = others.remove(0);
    for ((state, before), after) in states.into_iter().zip(before).zip(others) {
        // The statistic stays in the working dtype, because a variance may overflow f16.
        let after = reshaped(after, [width]);
        state.update(lifted(after, before.gradient_checkpointing_strategy()));
    }
    op.finish(output, dims, move |grad, grads| {
        let (grad, beta_slot) = saved.undo(grad, grads);
        let found = run_all(BatchNormBackward { grad, x, gamma, statistics, ints: PhantomData });
        for (slot, gradient) in [x_slot, gamma_slot, beta_slot].into_iter().zip(found) {
            grads.set(slot, || gradient);
        }
    })
}
