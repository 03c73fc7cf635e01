//! The walk over a module that gives each of its tensors PyTorch's key.

use std::collections::HashSet;

use burn::tensor::DType;

use super::{
    StoreError,
    entry::{Entry, Role},
    rules,
    rules::{Form, Spelling},
    state_dict::Tensors,
};
use crate::reflect::{
    names::LIST,
    tree::{Node, Tree},
};

pub(super) struct Keys<'a> {
    tree: &'a Tree,
    /// Where PyTorch has several spellings, these keys decide.
    known: &'a Tensors,
    entries: Vec<Entry>,
    error: Option<StoreError>,
}

pub(super) fn join(key: &str, name: &str) -> String {
    match (key, name) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{key}.{name}"),
    }
}

impl<'a> Keys<'a> {
    pub fn of(tree: &'a Tree, known: &'a Tensors) -> Result<Vec<Entry>, StoreError> {
        let mut keys = Self { tree, known, entries: Vec::new(), error: None };
        keys.module(tree.root(), "", Spelling::Torch);
        let mut seen = HashSet::new();
        let repeated = keys.entries.iter().find(|entry| !seen.insert(&entry.key));
        let repeated = repeated.map(|entry| StoreError::RepeatedKey(entry.key.clone()));
        keys.error.or(repeated).map_or(Ok(keys.entries), Err)
    }

    pub fn module(&mut self, node: &Node, key: &str, spelling: Spelling) {
        if node.leaf.is_some() {
            return self.add(&[node], key, Form::Plain);
        }
        let Some(rule) = rules::matching(node) else {
            // Lists hand their spelling on, and other modules start afresh.
            let spelling = if node.kind == LIST { spelling } else { Spelling::Torch };
            return node
                .children
                .iter()
                .for_each(|(name, child)| self.module(child, &join(key, name), spelling));
        };
        for &(field, name, form) in rule.fields {
            match (node.filled(field), form) {
                (None, _) | (_, Form::Special) => {}
                (Some(child), Form::Plain) => self.module(child, &join(key, name), Spelling::Torch),
                (Some(child), Form::Spelled(spelling)) => self.module(child, &join(key, name), spelling),
                (Some(child), form) => self.add(&[child], &join(key, name), form),
            }
        }
        if let Some(special) = rule.special {
            special(self, node, key, spelling);
        }
    }

    /// One entry from tensors of one shape, which PyTorch joins along their first axis.
    pub fn add(&mut self, parts: &[&Node], key: &str, form: Form) {
        let mut dims = self.dims(parts[0]).to_vec();
        match form {
            Form::Transposed => dims.reverse(),
            Form::Row => dims.insert(0, 1),
            _ => {}
        }
        if let Some(first) = dims.first_mut() {
            *first *= parts.len();
        }
        self.entries.push(Entry {
            key: key.into(),
            dims,
            role: Role::Needed,
            parts: parts.iter().filter_map(|part| part.leaf).collect(),
            is_transposed: form == Form::Transposed,
            turns: 1,
            first_row: None,
        });
    }

    pub fn last(&mut self) -> &mut Entry {
        self.entries.last_mut().expect("an entry was just added")
    }

    /// A second name for a module that has its entries already.
    pub fn repeat(&mut self, node: &Node, key: &str, add: impl FnOnce(&mut Self, &Node, &str)) {
        let first = self.entries.len();
        add(self, node, key);
        self.entries[first..].iter_mut().for_each(|entry| entry.role = Role::Repeat);
    }

    pub fn unused(&mut self, key: &str, dims: &[usize], dtype: DType) {
        self.entries.push(Entry {
            key: key.into(),
            dims: dims.into(),
            role: Role::Unused(dtype),
            parts: Vec::new(),
            is_transposed: false,
            turns: 1,
            first_row: None,
        });
    }

    pub fn fail(&mut self, key: &str, reason: &str) {
        self.error.get_or_insert(StoreError::Layer { key: key.into(), reason: reason.into() });
    }

    pub fn dims(&self, tensor: &Node) -> &'a [usize] {
        tensor.leaf.map_or(&[], |leaf| &self.tree.leaves[leaf].dims)
    }

    pub fn dtype(&self, tensor: &Node) -> DType {
        tensor.leaf.map_or(DType::F32, |leaf| self.tree.leaves[leaf].dtype)
    }

    pub fn knows(&self, key: &str, name: &str) -> bool {
        self.known.contains_key(&join(key, name))
    }

    /// The next part of each known key under this one, once or more.
    pub fn known_under(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
        let later = self.known.range(prefix.clone()..);
        later.map_while(move |(known, _)| known.strip_prefix(&prefix)?.split('.').next())
    }
}
