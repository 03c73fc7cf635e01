//! Updates the running statistics of a module's batch norms, when a replica of the module ran in its place.

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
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

/// Moves the running statistics of one of the module's batch norms toward a mean and a variance, in place. The norm is
/// identified by its `gamma`.
pub(crate) fn move_statistics(module: &impl Module, gamma: ParamId, toward: [Tensor<2>; 2], momentum: f64) {
    let toward = Vec::from(toward).into_iter();
    module
        .clone()
        .map(&mut Move { gamma, toward, momentum, is_in_norm: false, is_at_one: false });
}

struct Move {
    gamma: ParamId,
    toward: std::vec::IntoIter<Tensor<2>>,
    momentum: f64,
    /// Whether the norm's `gamma` has been seen. The next two running statistics are then its mean and its variance.
    is_in_norm: bool,
    is_at_one: bool,
}

impl ModuleMapper for Move {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.is_at_one = is_running_statistic(name, container);
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.is_in_norm |= param.id == self.gamma;
        let Some(value) = (self.is_in_norm && self.is_at_one).then(|| self.toward.next()).flatten() else {
            return param;
        };
        param.map(|old| {
            let (strategy, old) = (old.gradient_checkpointing_strategy(), old.without_autodiff());
            // The copies of a norm on all devices share the running statistics, so these may be on another device.
            let value = reshaped(value.without_autodiff(), old.dims()).to_device(&old.device()).cast(old.dtype());
            lifted(old * (1.0 - self.momentum) + value * self.momentum, strategy)
        })
    }
}
