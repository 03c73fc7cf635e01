//! Exposes a module's settings to Burn's visitors.

use std::sync::Arc;

use burn::{
    module::{Content, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor},
    prelude::*,
};

use super::names::HINT;

/// A field that exposes settings to visitors. Burn's visitors see only tensors, but PyG's keys and shapes also depend
/// on settings. A hint holds no tensor, so it does not appear in saved files.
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

/// One value of a [`Hint`] somewhere in a module.
pub(crate) struct Hinted {
    /// The container that has the hint as a field.
    pub owner: String,
    /// The number of containers that enclose the owner.
    pub depth: usize,
    pub value: String,
}

/// The values of all hints, in visiting order.
pub(crate) fn hints(module: &impl Module) -> Vec<Hinted> {
    #[derive(Default)]
    struct Search {
        open: Vec<String>,
        found: Vec<Hinted>,
    }
    impl ModuleVisitor for Search {
        fn enter_module(&mut self, field: &str, container: &str) {
            if let (HINT, Some((owner, around))) = (container, self.open.split_last()) {
                self.found.push(Hinted { owner: owner.clone(), depth: around.len(), value: field.into() });
            }
            self.open.push(container.into());
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.open.pop();
        }
    }
    let mut search = Search::default();
    module.visit(&mut search);
    search.found
}
