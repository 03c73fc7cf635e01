//! Queries over all of a module's float parameters.

use burn::{
    module::{ModuleVisitor, Param, ParamId},
    prelude::*,
};

/// The id of the module's first parameter, which is the same in every copy of the module.
pub(crate) fn first_id(module: &impl Module) -> Option<ParamId> {
    struct First(Option<ParamId>);
    impl ModuleVisitor for First {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.get_or_insert(param.id);
        }
    }
    let mut first = First(None);
    module.visit(&mut first);
    first.0
}

/// Each parameter's id, and its path as field names joined by dots.
#[cfg(feature = "train")]
pub(crate) fn paths(module: &impl Module) -> Vec<(ParamId, String)> {
    #[derive(Default)]
    struct Paths {
        open: Vec<String>,
        found: Vec<(ParamId, String)>,
    }
    impl ModuleVisitor for Paths {
        fn enter_module(&mut self, field: &str, _: &str) {
            self.open.push(field.into());
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.open.pop();
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.found.push((param.id, self.open.join(".")));
        }
    }
    let mut paths = Paths::default();
    module.visit(&mut paths);
    paths.found
}

/// Whether Burn's distributed data parallel has marked the parameters.
#[cfg(feature = "train")]
pub(crate) fn is_distributed(model: &impl Module) -> bool {
    struct Search(bool);
    impl ModuleVisitor for Search {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let value = param.val();
            self.0 |= value.is_tracked() && value.is_distributed();
        }
    }
    let mut search = Search(false);
    model.visit(&mut search);
    search.0
}

/// The length of every axis of every parameter.
#[cfg(feature = "train")]
pub(crate) fn parameter_sizes(model: &impl Module) -> Vec<usize> {
    struct Sizes(Vec<usize>);
    impl ModuleVisitor for Sizes {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.extend(param.val().dims());
        }
    }
    let mut sizes = Sizes(Vec::new());
    model.visit(&mut sizes);
    sizes.0
}

/// Whether every value of every parameter is finite.
#[cfg(feature = "train")]
pub(crate) fn is_finite(model: &impl Module) -> bool {
    struct Search(bool);
    impl ModuleVisitor for Search {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let value = param.val();
            self.0 &= value.dims().contains(&0) || value.is_finite().all().into_scalar::<bool>();
        }
    }
    let mut search = Search(true);
    model.visit(&mut search);
    search.0
}

/// The bytes of the module's ordinary parameters, and those of its embedding tables.
#[cfg(feature = "train")]
pub(crate) fn parameter_bytes(model: &impl Module) -> [u64; 2] {
    #[derive(Default)]
    struct Bytes {
        totals: [u64; 2],
        is_in_table: bool,
    }
    impl ModuleVisitor for Bytes {
        fn enter_module(&mut self, _: &str, container: &str) {
            self.is_in_table = container == super::names::EMBEDDING_ROWS;
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let value = param.val();
            self.totals[usize::from(self.is_in_table)] += (value.shape().num_elements() * value.dtype().size()) as u64;
        }
    }
    let mut bytes = Bytes::default();
    model.visit(&mut bytes);
    bytes.totals
}
