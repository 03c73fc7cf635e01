//! Mappers that replace a module's flags or its tensors, in visiting order.

use burn::{
    module::{Flag, ModuleMapper, Param},
    prelude::*,
};

use crate::shape::reshaped;

/// Restores a module's training flags, all of which `valid` turns off.
pub(crate) struct RestoreFlags(pub std::vec::IntoIter<bool>);

impl ModuleMapper for RestoreFlags {
    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        flag.with_value(self.0.next().expect("mapping follows the order of visiting"))
    }
}

pub(crate) struct Substitute(pub std::vec::IntoIter<Option<Tensor<2>>>);

impl ModuleMapper for Substitute {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.0.next().expect("mapping follows the order of visiting") {
            Some(leaf) => Param::initialized(param.id, reshaped(leaf, param.dims())),
            None => param,
        }
    }
}
