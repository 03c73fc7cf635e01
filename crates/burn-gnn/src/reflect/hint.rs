//! Settings that a module shows to visitors.

use std::sync::Arc;

use burn::{
    module::{Content, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor},
    prelude::*,
};

/// How a visitor's `enter_module` names the container of a hint's values.
pub(crate) const HINT: &str = "Hint";

/// Burn's visitors see tensors only, but PyG's keys and shapes also depend on settings. This holds
/// no tensor, so it is in no saved file.
#[derive(Debug, Clone)]
pub(crate) struct Hint(Arc<[String]>);

impl Hint {
    pub fn of(values: impl IntoIterator<Item: ToString>) -> Self {
        Self(values.into_iter().map(|value| value.to_string()).collect())
    }
}

impl Module for Hint {
    fn collect_devices(&self, devices: Vec<Device>) -> Vec<Device> {
        devices
    }

    fn fork(self, _: &Device) -> Self {
        self
    }

    fn to_device(self, _: &Device) -> Self {
        self
    }

    fn train(self) -> Self {
        self
    }

    fn valid(&self) -> Self {
        self.clone()
    }

    fn materialize(self) -> Self {
        self
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        for value in self.0.iter() {
            visitor.enter_module(value, HINT);
            visitor.exit_module(value, HINT);
        }
    }

    fn map<P: ModuleMapper>(self, _: &mut P) -> Self {
        self
    }
}

impl ModuleDisplayDefault for Hint {
    fn content(&self, content: Content) -> Option<Content> {
        content.add_formatted(&format!("{:?}", self.0)).optional()
    }
}

impl ModuleDisplay for Hint {}
