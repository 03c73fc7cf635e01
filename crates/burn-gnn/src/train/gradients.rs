//! Operations on all of a step's gradients, including those that embedding tables have queued.

use burn::{optim::GradientsParams, prelude::*};

use crate::{nn::embedding_tables, reflect::gradients::map_gradients};

/// Multiplies all gradients by `factor`. `parts` has one entry per device.
pub(super) fn scale(module: &impl Module, parts: &mut [&mut GradientsParams], factor: f32) {
    for grads in parts {
        map_gradients(module, grads, |grad| grad * factor);
    }
    embedding_tables(module).iter().for_each(|table| table.scale_queued(factor));
}

/// Returns whether all gradients are finite, which copies one number from each device to the host. If they are not, the
/// embedding tables' queued gradients are dropped.
pub(super) fn keep_if_finite(module: &impl Module, parts: &mut [&mut GradientsParams]) -> bool {
    let tables = embedding_tables(module);
    let are_finite = tables.iter().all(|table| table.queued_are_finite())
        && parts.iter_mut().all(|grads| {
            let mut total: Option<Tensor<1>> = None;
            let visit = |grad: Tensor<1>| {
                let sum = grad.clone().sum();
                total = Some(match total.take() {
                    Some(total) => sum.to_device(&total.device()) + total,
                    None => sum,
                });
                grad
            };
            map_gradients(module, grads, visit);
            total.is_none_or(|total| total.into_scalar::<f32>().is_finite())
        });
    if !are_finite {
        tables.iter().for_each(|table| table.drop_queued());
    }
    are_finite
}
