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

/// Tensors on the host, under PyTorch's keys and in its layouts. See the [module's page](super).
///
/// A prefix is one or more whole parts of a key, so `conv1` is no prefix of `conv10.bias`.
#[derive(Clone)]
pub struct StateDict(Tensors);

impl StateDict {
    /// Reads a `.safetensors` file or, under any other name, one from `torch.save`. No code in the
    /// file is run.
    ///
    /// Nested dictionaries give keys with dots: take the model out of a training checkpoint with
    /// [`under`](Self::under).
    pub fn read(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        file::read(path)
            .map(Self)
            .map_err(|reason| StoreError::Read { path: path.into(), reason: reason.to_string() })
    }

    /// Writes a `.safetensors` file, for `model.load_state_dict(safetensors.torch.load_file(path))`.
    /// A file that is there is replaced only by a whole one.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), StoreError> {
        let path = path.as_ref();
        file::write(&self.0, path).map_err(|reason| StoreError::Write { path: path.into(), reason: reason.to_string() })
    }

    /// A module's parameters and running statistics, with zeros for what PyG stores and never reads.
    ///
    /// An [`Mlp`](crate::nn::Mlp) is spelled as a `Sequential` and a batch norm as a `BatchNorm1d`,
    /// except inside layers for which PyG chooses. For other spellings, use
    /// [`update_from`](Self::update_from).
    pub fn from_module(module: &impl Module) -> Result<Self, StoreError> {
        let tree = Tree::of(module);
        let entries = entries_of(&tree, &Tensors::new())?;
        Ok(Self(entries.iter().map(|entry| (entry.key.clone(), entry.gather(&tree.leaves))).collect()))
    }

    /// Replaces the values by a module's and keeps the keys, so the Python model that they came from
    /// loads them. On an error nothing changes.
    pub fn update_from(&mut self, module: &impl Module) -> Result<(), StoreError> {
        let tree = Tree::of(module);
        for entry in self.entries_for(&tree)? {
            if let (Some(data), Role::Needed | Role::Repeat) = (self.0.get_mut(&entry.key), entry.role) {
                *data = entry.gather(&tree.leaves);
            }
        }
        Ok(())
    }

    /// Gives a module these values, converted to its own dtypes. Its devices, and which of its
    /// parameters train, stay as they are.
    ///
    /// A state dict holds no settings: activations, reductions and the like must be set alike on
    /// both sides. As in Burn, clones of a module share their running statistics.
    ///
    /// # Errors
    ///
    /// [`StoreError::Mismatch`] lists every missing, extra and misshapen key. On any error the module
    /// is untouched.
    pub fn load_into<M: Module>(&self, module: &mut M) -> Result<(), StoreError> {
        let tree = Tree::of(module);
        let mut values = vec![None; tree.leaves.len()];
        for entry in self.entries_for(&tree)?.iter().filter(|entry| entry.role == Role::Needed) {
            entry.scatter(&self.0[&entry.key], &tree.leaves, &mut values);
        }
        *module = module.clone().map(&mut Replace(values.into_iter()));
        Ok(())
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The tensor of a key.
    pub fn get(&self, key: &str) -> Option<&TensorData> {
        self.0.get(key)
    }

    /// Only the keys with this prefix, without it.
    pub fn under(self, prefix: &str) -> Result<Self, StoreError> {
        let (inside, _) = self.split(prefix)?;
        Ok(Self(inside))
    }

    /// Without the keys that have this prefix.
    pub fn without(self, prefix: &str) -> Result<Self, StoreError> {
        let (_, outside) = self.split(prefix)?;
        Ok(Self(outside))
    }

    /// With one prefix replaced by another. Either may be empty.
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

    /// What follows the prefix in the keys that have it, and the other keys.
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

    /// The module's entries, if they are exactly these keys.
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
                // Values of their own mean that the Python layer does not share them.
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

/// The entries of a module's state dict. Where PyTorch has several spellings, the `known` keys decide.
fn entries_of(tree: &Tree, known: &Tensors) -> Result<Vec<Entry>, StoreError> {
    Keys::of(tree, &[BURN_MODULES, PYG_KEYS], known).map_err(|error| match error {
        KeyError::Repeated(key) => StoreError::RepeatedKey(key),
        KeyError::Layer { key, reason } => StoreError::Layer { key, reason },
    })
}
