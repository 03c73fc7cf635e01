//! The walk over a module that gives each of its tensors PyTorch's key.

use std::collections::HashSet;

use burn::tensor::DType;

use super::entry::Entry;
use super::entry::Role;
use super::entry::Tensors;
use super::field::Field;
use super::field::Form;
use super::field::Spelling;
use crate::reflect::names::{EPILOGUE, LIST, type_name};
use crate::reflect::tree::Node;
use crate::reflect::tree::Tree;

/// Declares the keys that a layer has in PyG's state dict. Every layer in the crate's list of layers must implement it.
pub(crate) trait PygKeys {
    const KEYS: Naming;
}

/// Adds the entries of a module, given its node, its key prefix and its default `Spelling`.
type AddKeys = fn(&mut Keys, &Node, &str, Spelling);

/// What PyTorch or PyG calls the fields of one type of module.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    /// Every field that can hold a tensor.
    fields: &'static [Field],
    special: Option<AddKeys>,
}

/// The naming of each type, by the type's name.
pub(crate) type Namings = &'static [(&'static str, Naming)];

impl Naming {
    /// For a module without parameters, or one whose fields already have their keys' names.
    pub const UNCHANGED: Self = Self::of(&[]);

    pub const fn of(fields: &'static [Field]) -> Self {
        Self { fields, special: None }
    }

    /// Adds a function for keys that depend on the module's settings, or that concatenate several of its tensors.
    pub const fn and(self, special: AddKeys) -> Self {
        Self { special: Some(special), ..self }
    }

    /// Users call their own structs `Gcn` and `Mlp` too, so the fields must agree as well as the type's name.
    fn fits(&self, node: &Node) -> bool {
        let is_listed = |name: &str| self.fields.iter().any(|field| field.path.split('.').next() == Some(name));
        let is_there = |field: &Field| {
            let is_tensor = matches!(field.form, Form::Transposed | Form::Row);
            node.at(field.path).is_some_and(|child| !is_tensor || child.children.is_empty())
        };
        self.fields.iter().all(is_there)
            && node
                .children
                .iter()
                .all(|(name, child)| is_listed(name) || !child.is_filled() || slope_of(child).is_some())
    }
}

/// The learned slope of an epilogue with a PReLU.
fn slope_of(node: &Node) -> Option<&Node> {
    node.filled("slope").filter(|_| node.kind == type_name(EPILOGUE))
}

/// Why a module has no state dict.
pub(crate) enum KeyError {
    Repeated(String),
    Layer { key: String, reason: String },
}

pub(crate) struct Keys<'a> {
    tree: &'a Tree,
    namings: &'a [Namings],
    /// The tensors of an existing state dict. Where PyTorch has several possible key layouts, their keys select one.
    known: &'a Tensors,
    entries: Vec<Entry>,
    error: Option<KeyError>,
}

pub(crate) fn join(key: &str, name: &str) -> String {
    match (key, name) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{key}.{name}"),
    }
}

impl<'a> Keys<'a> {
    pub fn of(tree: &'a Tree, namings: &'a [Namings], known: &'a Tensors) -> Result<Vec<Entry>, KeyError> {
        let mut keys = Self { tree, namings, known, entries: Vec::new(), error: None };
        keys.module(tree.root(), "", Spelling::Torch);
        let mut seen = HashSet::new();
        let repeated = keys.entries.iter().find(|entry| !seen.insert(&entry.key));
        let repeated = repeated.map(|entry| KeyError::Repeated(entry.key.clone()));
        keys.error.or(repeated).map_or(Ok(keys.entries), Err)
    }

    pub fn naming_of(&self, node: &Node) -> Option<Naming> {
        let mut all = self.namings.iter().copied().flatten();
        all.find(|(kind, naming)| *kind == node.kind && naming.fits(node))
            .map(|&(_, naming)| naming)
    }

    /// Adds the entries of a tensor or a module, with `Spelling::Torch` as the default.
    pub fn plain(&mut self, node: &Node, key: &str) {
        self.module(node, key, Spelling::Torch);
    }

    pub fn module(&mut self, node: &Node, key: &str, spelling: Spelling) {
        if node.leaf.is_some() {
            return self.add(&[node], key, Form::Plain);
        }
        if let Some(slope) = slope_of(node) {
            return self.add(&[slope], &join(key, "weight"), Form::Plain);
        }
        let Some(naming) = self.naming_of(node) else {
            // A list passes its spelling on to its items, and any other module resets it.
            let spelling = if node.kind == LIST { spelling } else { Spelling::Torch };
            return node
                .children
                .iter()
                .for_each(|(name, child)| self.module(child, &join(key, name), spelling));
        };
        for &Field { path, key: name, form } in naming.fields {
            match (node.filled(path), form) {
                (None, _) | (_, Form::Special) => {}
                (Some(child), Form::Plain) => self.module(child, &join(key, name), Spelling::Torch),
                (Some(child), Form::Spelled(spelling)) => self.module(child, &join(key, name), spelling),
                (Some(child), form) => self.add(&[child], &join(key, name), form),
            }
        }
        // PyG's models and its MLP call their activation `act`.
        for (name, epilogue) in node.children.iter().filter(|(_, child)| slope_of(child).is_some()) {
            self.plain(epilogue, &join(key, if name == "epilogue" { "act" } else { name }));
        }
        if let Some(special) = naming.special {
            special(self, node, key, spelling);
        }
    }

    /// Adds one entry for tensors of the same shape, which PyTorch concatenates along their first axis.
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

    /// Adds a second set of keys for a shared module whose entries have already been added.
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
        self.error.get_or_insert(KeyError::Layer { key: key.into(), reason: reason.into() });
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

    /// For each known key with the prefix `key`, the component that follows the prefix. Components may repeat.
    pub fn known_under(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
        let later = self.known.range(prefix.clone()..);
        later.map_while(move |(known, _)| known.strip_prefix(&prefix)?.split('.').next())
    }
}
