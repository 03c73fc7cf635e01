//! A small cache for values that are derived from a graph's edges. Edges are immutable, so no entry goes stale.

use std::sync::{Mutex, PoisonError};

/// A cache of the `CAPACITY` most recently used values.
pub(crate) struct Cache<K, V, const CAPACITY: usize = 8>(Mutex<Vec<(K, V)>>);

impl<K, V, const CAPACITY: usize> Default for Cache<K, V, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V: Clone, const CAPACITY: usize> Cache<K, V, CAPACITY> {
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> V {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        {
            let mut entries = lock();
            if let Some(at) = entries.iter().position(|(own, _)| *own == key) {
                entries[..=at].rotate_right(1);
                return entries[0].1.clone();
            }
        }
        // Not under the lock, because `make` may run kernels and so wait for other threads.
        let value = make();
        let mut entries = lock();
        entries.truncate(CAPACITY - 1);
        entries.insert(0, (key, value.clone()));
        value
    }
}
