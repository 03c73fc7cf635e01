//! Changes to all of a step's gradients, those that embedding tables have queued included.

use std::collections::HashSet;

use burn::{
    module::{ModuleVisitor, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
};

use crate::nn::embedding_tables;

/// Calls `visit` once for each parameter with a gradient, even one that the module holds twice.
struct Each<'a, V> {
    grads: &'a mut GradientsParams,
    seen: HashSet<ParamId>,
    visit: V,
}

impl<V: FnMut(Tensor<1>) -> Tensor<1>> ModuleVisitor for Each<'_, V> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if self.seen.insert(param.id)
            && param.val().shape().num_elements() > 0
            && let Some(grad) = self.grads.remove::<D>(param.id)
        {
            let shape = grad.shape();
            self.grads.register::<D>(param.id, (self.visit)(grad.reshape([-1])).reshape(shape));
        }
    }
}

/// Multiplies the gradients from each device.
pub(super) fn scale(module: &impl Module, parts: &mut [&mut GradientsParams], factor: f32) {
    for grads in parts {
        module.visit(&mut Each { grads, seen: HashSet::new(), visit: |grad: Tensor<1>| grad * factor });
    }
    embedding_tables(module).iter().for_each(|table| table.scale_queued(factor));
}

/// Whether all are finite, which reads one number back from each device. If not, the queued ones are dropped.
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
            module.visit(&mut Each { grads, seen: HashSet::new(), visit });
            total.is_none_or(|total| total.into_scalar::<f32>().is_finite())
        });
    if !are_finite {
        tables.iter().for_each(|table| table.drop_queued());
    }
    are_finite
}
