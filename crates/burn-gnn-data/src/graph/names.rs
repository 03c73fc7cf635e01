use std::{fmt, sync::Arc};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{DataError, error::quoted};

/// An ordered set of distinct names, indexed from 0, such as node ids or class names. It is cheap to clone.
#[derive(Clone)]
pub struct Names(Arc<IndexSet<Box<str>, RandomState>>);

impl Names {
    /// Indexes the names in the given order. Returns an error if a name occurs twice.
    pub fn new(names: impl IntoIterator<Item: Into<Box<str>>>) -> Result<Self, DataError> {
        let names = names.into_iter();
        let mut set = IndexSet::with_capacity_and_hasher(names.size_hint().0, RandomState::default());
        for name in names {
            if let (at, false) = set.insert_full(name.into()) {
                return Err(DataError::Invalid(format!("the name {} is given twice", quoted(&set[at]))));
            }
        }
        Ok(Self(Arc::new(set)))
    }

    /// The number of names.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no names.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name at this index.
    pub fn get(&self, number: usize) -> Option<&str> {
        self.0.get_index(number).map(|name| &**name)
    }

    /// The index of this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name)
    }

    /// The names, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }
}

/// Two sets of names are equal if they have the same names in the same order.
impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Names({})", crate::error::listed(self.iter()))
    }
}

impl Serialize for Names {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::<String>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
