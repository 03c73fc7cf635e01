use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    path::Path,
};

use burn::prelude::*;

use super::{Mismatch, Misshapen, StoreError, file};
use crate::{
    nn::PYG_KEYS,
    pyg_keys::{BURN_MODULES, Entry, KeyError, Keys, Role, Tensors, join},
    reflect::tree::{Replace, Tree},
};

/// A PyTorch state dict: tensors on the host, with PyTorch's keys and layouts. See the [module's page](super) for an
/// example.
///
/// Methods that take a prefix match whole dot-separated components of a key, so `conv1` is not a prefix of
/// `conv10.bias`.
#[derive(Clone, Default)]
pub struct StateDict(Tensors);

impl StateDict {
    /// Reads a state dict from a file. A name that ends in `.safetensors` is read in that format, and any other file
    /// must come from `torch.save`. No code in the file is run.
    ///
    /// Nested dictionaries are flattened into keys with dots. Use [`under`](Self::under) to extract the model from a
    /// training checkpoint.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        file::read(path)
            .map(Self)
            .map_err(|reason| StoreError::Read { path: path.into(), reason: reason.to_string() })
    }

    /// Writes a `.safetensors` file, which Python loads with
    /// `model.load_state_dict(safetensors.torch.load_file(path))`. An existing file is replaced only once the new one
    /// is complete.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), StoreError> {
        let path = path.as_ref();
        file::write(&self.0, path).map_err(|reason| StoreError::Write { path: path.into(), reason: reason.to_string() })
    }

    /// Creates a state dict from a module's parameters and running statistics. Entries that PyG stores but never reads,
    /// such as `num_batches_tracked`, are filled with zeros.
    ///
    /// An [`Mlp`](crate::nn::Mlp) gets the keys of a `Sequential`, and a batch norm gets those of a `BatchNorm1d`,
    /// except inside a layer for which PyG fixes the submodule's type. If the Python model uses other types, such as
    /// PyG's `MLP`, read its state dict and call [`update_from`](Self::update_from).
    pub fn from_module(module: &impl Module) -> Result<Self, StoreError> {
        let tree = Tree::of(module);
        let entries = entries_of(&tree, &Tensors::new())?;
        Ok(Self(entries.iter().map(|entry| (entry.key.clone(), entry.gather(&tree.leaves))).collect()))
    }

    /// Replaces the values with those of `module` and keeps the keys, so that the Python model that this state dict
    /// came from can load the result. On an error, the state dict is unchanged.
    pub fn update_from(&mut self, module: &impl Module) -> Result<(), StoreError> {
        let tree = Tree::of(module);
        for entry in self.entries_for(&tree)? {
            if let (Some(data), Role::Needed | Role::Repeat) = (self.0.get_mut(&entry.key), entry.role) {
                *data = entry.gather(&tree.leaves);
            }
        }
        Ok(())
    }

    /// Loads the values into `module`, converting them to its dtypes. Its parameters stay on their devices, and frozen
    /// parameters stay frozen.
    ///
    /// A state dict holds no hyperparameters, so you must configure activations, aggregations and the like as in the
    /// Python model. [`check_output`](super::check_output) shows whether you have. As in Burn, clones of a module share
    /// their running statistics.
    ///
    /// # Errors
    ///
    /// [`StoreError::Mismatch`] lists every key that is missing, extra or of the wrong shape. On any error, the module
    /// is unchanged.
    pub fn load_into<M: Module>(&self, module: &mut M) -> Result<(), StoreError> {
        let tree = Tree::of(module);
        let mut values = vec![None; tree.leaves.len()];
        for entry in self.entries_for(&tree)?.iter().filter(|entry| entry.role == Role::Needed) {
            entry.scatter(&self.0[&entry.key], &tree.leaves, &mut values);
        }
        *module = module.clone().map(&mut Replace(values.into_iter()));
        Ok(())
    }

    /// The keys, in sorted order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The tensor with the given key, if there is one.
    pub fn get(&self, key: &str) -> Option<&TensorData> {
        self.0.get(key)
    }

    /// Adds a tensor in PyTorch's layout, and returns the one that it replaces. Use it to supply a key that a checkpoint
    /// lacks, or to convert a tensor that the Python model stores in another form.
    pub fn insert(&mut self, key: impl Into<String>, data: impl Into<TensorData>) -> Option<TensorData> {
        self.0.insert(key.into(), data.into())
    }

    /// Removes the tensor with the given key, and returns it.
    pub fn remove(&mut self, key: &str) -> Option<TensorData> {
        self.0.remove(key)
    }

    /// Keeps only the keys that start with `prefix`, and strips the prefix from them. It returns an error if no key has
    /// the prefix.
    pub fn under(self, prefix: &str) -> Result<Self, StoreError> {
        let (inside, _) = self.split(prefix)?;
        Ok(Self(inside))
    }

    /// Removes the keys that start with `prefix`. It returns an error if no key has the prefix.
    pub fn without(self, prefix: &str) -> Result<Self, StoreError> {
        let (_, outside) = self.split(prefix)?;
        Ok(Self(outside))
    }

    /// Replaces the prefix `from` with `to` in every key that starts with it. Either prefix may be empty. It returns an
    /// error if no key has the prefix, or if two keys would become equal.
    pub fn renamed(self, from: &str, to: &str) -> Result<Self, StoreError> {
        let (inside, mut all) = self.split(from)?;
        for (rest, data) in inside {
            let key = join(to.trim_end_matches('.'), &rest);
            if all.insert(key.clone(), data).is_some() {
                return Err(StoreError::RepeatedKey(key));
            }
        }
        Ok(Self(all))
    }

    /// Splits the tensors into those whose keys have the prefix, which is stripped, and all the others.
    fn split(self, prefix: &str) -> Result<(Tensors, Tensors), StoreError> {
        let (prefix, mut inside, mut outside) = (prefix.trim_end_matches('.'), Tensors::new(), Tensors::new());
        for (key, data) in self.0 {
            let rest = key.strip_prefix(prefix).and_then(|rest| {
                if rest.is_empty() || prefix.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
            });
            match rest {
                Some(rest) => inside.insert(rest.into(), data),
                None => outside.insert(key, data),
            };
        }
        if inside.is_empty() && !prefix.is_empty() {
            let starts: BTreeSet<_> = outside.keys().filter_map(|key| key.split('.').next()).collect();
            return Err(StoreError::NoSuchPrefix {
                prefix: prefix.into(),
                starts: starts.into_iter().map(String::from).collect(),
            });
        }
        Ok((inside, outside))
    }

    /// The module's entries. Returns a `Mismatch` unless they match this state dict's keys and shapes.
    fn entries_for(&self, tree: &Tree) -> Result<Vec<Entry>, StoreError> {
        let (mut entries, mut mismatch) = (entries_of(tree, &self.0)?, Mismatch::default());
        entries.sort_by(|entry, other| entry.key.cmp(&other.key));
        let mut placed = HashSet::new();
        for entry in &entries {
            let key = entry.key.clone();
            match (self.0.get(&key), entry.role) {
                (None, Role::Needed) => mismatch.missing.push(key),
                (Some(data), Role::Needed) if data.shape()[..] != entry.dims[..] => {
                    mismatch.misshapen.push(Misshapen {
                        key,
                        found: data.shape().to_vec(),
                        expected: entry.dims.clone(),
                    });
                }
                // If the values differ from the original's, the Python layer does not share this tensor, so the key is
                // extra.
                (Some(data), Role::Repeat) if self.differs_from_original(data, entry, &entries) => {
                    continue;
                }
                _ => {}
            }
            placed.insert(entry.key.as_str());
        }
        mismatch.extra = self.keys().filter(|key| !placed.contains(key)).map(String::from).collect();
        if mismatch == Mismatch::default() { Ok(entries) } else { Err(StoreError::Mismatch(mismatch)) }
    }

    fn differs_from_original(&self, data: &TensorData, repeat: &Entry, entries: &[Entry]) -> bool {
        let original = entries.iter().find(|entry| entry.role == Role::Needed && entry.parts == repeat.parts);
        original
            .and_then(|entry| self.get(&entry.key))
            .is_some_and(|own| own.as_bytes() != data.as_bytes())
    }
}

impl fmt::Debug for StateDict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.0.iter().map(|(key, data)| (key, data.shape().to_vec())))
            .finish()
    }
}

/// The entries of a module's state dict. Where PyTorch has several possible key layouts, the `known` keys select one.
fn entries_of(tree: &Tree, known: &Tensors) -> Result<Vec<Entry>, StoreError> {
    Keys::of(tree, &[BURN_MODULES, PYG_KEYS], known).map_err(|error| match error {
        KeyError::Repeated(key) => StoreError::RepeatedKey(key),
        KeyError::Layer { key, reason } => StoreError::Layer { key, reason },
    })
}
