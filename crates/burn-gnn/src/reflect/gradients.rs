//! The gradients of a module's parameters.

use std::collections::HashSet;

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
    optim::GradientsParams,
    prelude::*,
};

/// Replaces each parameter's gradient with `visit` of its flattened values. A parameter that the module holds twice is
/// visited only once.
pub(crate) fn map_gradients(
    module: &impl Module,
    grads: &mut GradientsParams,
    visit: impl FnMut(Tensor<1>) -> Tensor<1>,
) {
    module.visit(&mut Each { grads, seen: HashSet::new(), visit });
}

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

/// Gives each parameter that has no gradient in any of `parts` a new place in the autodiff graph.
///
/// Burn frees a branch that did not reach the loss only once its parameters are replaced, and an optimiser replaces
/// only those with a gradient. The branch of every step would otherwise stay alive, and slow down each later backward
/// pass.
pub(crate) fn renew_unused<M: Module>(module: M, parts: &[&GradientsParams]) -> M {
    module.map(&mut RenewUnused(parts))
}

struct RenewUnused<'a>(&'a [&'a GradientsParams]);

impl ModuleMapper for RenewUnused<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let is_unused = param.val().is_require_grad() && self.0.iter().all(|grads| grads.get::<D>(param.id).is_none());
        if is_unused { param.map(Tensor::detach) } else { param }
    }
}
