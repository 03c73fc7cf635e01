//! Keys that depend on a module's settings, or that join several of its tensors.

mod layers;
mod networks;
mod recurrent;
mod relations;

pub(super) use layers::*;
pub(super) use networks::*;
pub(super) use recurrent::*;
pub(super) use relations::*;

use crate::reflect::tree::Node;

/// A field that the module's rule lists, or that is always inside one.
fn field<'a>(node: &'a Node, path: &str) -> &'a Node {
    node.at(path).unwrap_or_else(|| panic!("a {} has `{path}`", node.kind))
}
