//! Copies of a module on another device or in another dtype, whose gradients reach the original.

use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
    tensor::DType,
};

use super::names::EMBEDDING_ROWS;

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Device(&'a Device),

    Dtype(DType),
}

/// Returns a copy of `module` on another device or in another dtype. Burn's mappers change running statistics in place,
/// so those also change in every clone of the module.
pub(crate) fn stand_in<M: Module>(module: &M, change: Change) -> M {
    module.clone().map(&mut Mapper { change, is_in_table: false })
}

struct Mapper<'a> {
    change: Change<'a>,
    /// An embedding table's rows stay as they are, on the host.
    is_in_table: bool,
}

impl ModuleMapper for Mapper<'_> {
    fn enter_module(&mut self, _: &str, container: &str) {
        self.is_in_table = container == EMBEDDING_ROWS;
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.change {
            _ if self.is_in_table => param,
            Change::Device(device) => param.map(|tensor| tensor.to_device(device)),
            Change::Dtype(dtype) => param.map(|tensor| tensor.cast(dtype)),
        }
    }
}
