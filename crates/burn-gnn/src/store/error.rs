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
    /// The file could not be written. An existing file at that path is unchanged.
    #[error("cannot write {}: {reason}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// The cause.
        reason: String,
    },
    /// The state dict's keys or shapes do not match the module.
    #[error("{0}")]
    Mismatch(Mismatch),
    /// A recorded input and output cannot be used, or the model cannot run on that input.
    #[error("cannot check the model against the recording: {0}")]
    Recording(String),
    /// A model's output differs from the one that was recorded in Python.
    #[error(
        "the output differs from the recorded one by {:.2}% of that one's norm. A state dict does not hold settings, so \
         compare the activation, the kind of norm and its epsilon, their order, the aggregation, the self-loops and the \
         residual connections. The recording must be made after `model.eval()`",
        100.0 * error
    )]
    #[non_exhaustive]
    OtherOutput {
        /// The norm of the difference, divided by the norm of the recorded output.
        error: f64,
    },
    /// No key starts with the requested prefix.
    #[error("no key of the state dict starts with `{prefix}`; its keys start with {starts:?}")]
    #[non_exhaustive]
    NoSuchPrefix {
        /// The requested prefix.
        prefix: String,
        /// The distinct first components of the state dict's keys.
        starts: Vec<String>,
    },
    /// Two tensors would have the same key, which this variant holds.
    #[error("two tensors would have the key `{0}`")]
    RepeatedKey(String),
    /// A layer's keys cannot be determined from its settings, or those settings have no counterpart in PyTorch.
    #[error("cannot match the layer `{key}` to PyTorch's: {reason}")]
    #[non_exhaustive]
    Layer {
        /// The key prefix of the layer.
        key: String,
        /// The cause.
        reason: String,
    },
}

/// All differences between a state dict and a module. Each list uses PyTorch's keys, in sorted order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The keys that the module needs and the state dict lacks.
    pub missing: Vec<String>,
    /// The keys in the state dict that match nothing in the module.
    pub extra: Vec<String>,
    /// The keys whose tensor has a different shape than the module needs.
    pub misshapen: Vec<Misshapen>,
}

/// A tensor of the wrong shape. Both shapes are in PyTorch's layout.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misshapen {
    /// The tensor's key in the state dict.
    pub key: String,
    /// The tensor's shape in the state dict.
    pub found: Vec<usize>,
    /// The shape that the module needs.
    pub expected: Vec<usize>,
}

impl Mismatch {
    /// Finds a prefix that turns most of the missing keys into extra keys, as when a training checkpoint nests the
    /// model.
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
            write!(f, "; the module's keys appear under a prefix, so try `.under({prefix:?})`")?;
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
