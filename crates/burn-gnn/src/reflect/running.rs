//! Copies the running statistics of batch norms from a module's replica back to the module.

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param},
    prelude::*,
};

use super::names::is_running_statistic;
use crate::{
    ops::lifted,
    shape::{as_matrix, reshaped},
};

/// Copies the running statistics of `from` to `to`. Clones of a module share them, so `to` is updated in place.
pub(crate) fn copy_statistics<M: Module>(from: &M, to: &M) {
    let mut statistics = Statistics::default();
    // Burn keeps each thread's update pending until `valid` merges them.
    from.valid().visit(&mut statistics);
    statistics.values.reverse();
    to.clone().map(&mut statistics);
}

#[derive(Default)]
struct Statistics {
    values: Vec<Tensor<2>>,
    is_at_one: bool,
}

impl ModuleVisitor for Statistics {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.is_at_one = is_running_statistic(name, container);
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.values.extend(self.is_at_one.then(|| as_matrix(param.val())));
    }
}

impl ModuleMapper for Statistics {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.is_at_one = is_running_statistic(name, container);
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if !self.is_at_one {
            return param;
        }
        let value = self.values.pop().expect("mapping follows the order of visiting");
        param.map(|old| lifted(reshaped(value, old.dims()), old.gradient_checkpointing_strategy()))
    }
}
