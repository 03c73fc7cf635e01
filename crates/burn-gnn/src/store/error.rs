use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::PathBuf,
};

/// Why a state dict could not be read, written or matched to a module.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The file could not be read as a state dict.
    #[error("cannot read {}: {reason}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        reason: String,
    },
    /// The file could not be written. One that was there is as it was.
    #[error("cannot write {}: {reason}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// The cause.
        reason: String,
    },
    /// The keys or their shapes are not the module's.
    #[error("{0}")]
    Mismatch(Mismatch),
    /// No key has a prefix that was asked for.
    #[error("no key of the state dict starts with `{prefix}`; its keys start with {starts:?}")]
    #[non_exhaustive]
    NoSuchPrefix {
        /// The prefix.
        prefix: String,
        /// The first parts of the keys.
        starts: Vec<String>,
    },
    /// Two tensors would have this key.
    #[error("two tensors would have the key `{0}`")]
    RepeatedKey(String),
    /// A layer's settings leave its keys open, or have no counterpart in PyTorch.
    #[error("cannot match the layer `{key}` to PyTorch's: {reason}")]
    #[non_exhaustive]
    Layer {
        /// The layer's own key.
        key: String,
        /// The cause.
        reason: String,
    },
}

/// Every difference between a state dict and a module, by PyTorch's keys in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The keys that the module needs and the state dict lacks.
    pub missing: Vec<String>,
    /// The keys for which the module has no place.
    pub extra: Vec<String>,
    /// The keys whose shape is not the module's.
    pub misshapen: Vec<Misshapen>,
}

/// A tensor of the wrong shape. Both shapes are in PyTorch's layout.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misshapen {
    /// The key.
    pub key: String,
    /// Its shape in the state dict.
    pub found: Vec<usize>,
    /// The shape that the module needs.
    pub expected: Vec<usize>,
}

impl Mismatch {
    /// The prefix under which most missing keys are extra ones, as in a training checkpoint.
    fn hiding_prefix(&self) -> Option<&str> {
        let missing: HashSet<_> = self.missing.iter().map(String::as_str).collect();
        let mut counts = BTreeMap::new();
        for key in &self.extra {
            for (dot, _) in key.match_indices('.').filter(|(dot, _)| missing.contains(&key[dot + 1..])) {
                *counts.entry(&key[..dot]).or_insert(0) += 1;
            }
        }
        let (prefix, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        (2 * count > missing.len()).then_some(prefix)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state dict does not fit the module")?;
        if let Some(prefix) = self.hiding_prefix() {
            write!(f, "; its keys are there with a prefix, so try `.under({prefix:?})`")?;
        }
        for key in &self.missing {
            write!(f, "\n  missing: {}", key.escape_debug())?;
        }
        for key in &self.extra {
            write!(f, "\n  extra: {}", key.escape_debug())?;
        }
        for Misshapen { key, found, expected } in &self.misshapen {
            write!(f, "\n  misshapen: {} is {found:?}, but the module needs {expected:?}", key.escape_debug())?;
        }
        Ok(())
    }
}
