//! Copies running statistics from a model's half-precision copy back to the model.

use std::collections::HashMap;

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
    prelude::*,
};

use super::names::EMBEDDING_ROWS;

/// Gives the model the running statistics that its copy has updated, such as those of `BatchNorm`.
pub(crate) fn keep_statistics<M: Module>(model: &M, half: M) {
    let mut statistics = Statistics::default();
    half.visit(&mut statistics);
    if !statistics.values.is_empty() {
        // Burn applies pending updates of running statistics only on request, which `valid` makes.
        half.valid();
        half.visit(&mut statistics);
        model.clone().map(&mut statistics);
    }
}

/// The tensors that require no gradient. Mapping a clone of the model updates the running statistics, which clones
/// share, and leaves the model's frozen parameters unchanged.
#[derive(Default)]
struct Statistics {
    values: HashMap<ParamId, Tensor<1>>,
    is_in_table: bool,
}

impl ModuleVisitor for Statistics {
    fn enter_module(&mut self, _: &str, container: &str) {
        self.is_in_table = container == EMBEDDING_ROWS;
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let value = param.val();
        if !self.is_in_table && !value.is_tracked() && value.shape().num_elements() > 0 {
            self.values.insert(param.id, value.reshape([-1]));
        }
    }
}

impl ModuleMapper for Statistics {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.values.remove(&param.id) {
            // A value that did not change keeps its full precision, and one that overflowed keeps its old value.
            Some(new) => param.map(|old| {
                let new = new.reshape(old.shape()).to_device(&old.device());
                let is_changed = new.clone().not_equal(old.clone().cast(new.dtype())).bool_and(new.clone().is_finite());
                old.clone().mask_where(is_changed, new.cast(old.dtype()))
            }),
            None => param,
        }
    }
}
