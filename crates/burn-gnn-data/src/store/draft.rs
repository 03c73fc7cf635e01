//! A draft: the subfolder in which a store's next contents are written before they replace the current ones.

use std::{
    collections::HashMap,
    fs,
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::{folder, mapping::Mapping};
use crate::DataError;

#[derive(Debug)]
pub(super) struct Draft {
    store: PathBuf,
    name: String,
    /// The draft's arrays, keyed by the memory address of their values.
    arrays: Mutex<HashMap<usize, Weak<Mapping>>>,
    is_published: bool,
    lock: File,
}

impl Draft {
    pub fn begin(store: &Path) -> Result<Self, DataError> {
        fs::create_dir_all(store).map_err(DataError::write(store))?;
        let lock = folder::lock(store)?;
        Ok(Self {
            name: folder::new_contents(store, &lock)?,
            store: store.into(),
            arrays: Mutex::default(),
            is_published: false,
            lock,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.store.join(&self.name)
    }

    pub fn new_path(&self) -> PathBuf {
        // A name is never reused, because an array of an abandoned draft removes its file whenever it is dropped.
        static FILES: AtomicUsize = AtomicUsize::new(0);
        let number = FILES.fetch_add(1, Ordering::Relaxed);
        self.path().join(format!("draft-{number}.npy"))
    }

    pub fn note(&self, array: &Arc<Mapping>) {
        let mut arrays = self.arrays.lock().unwrap_or_else(PoisonError::into_inner);
        arrays.insert(array.values().as_ptr().addr(), Arc::downgrade(array));
    }

    /// Returns the draft's file whose memory map is this very slice. A copy of the same bytes does not match.
    pub fn holder(&self, values: &[u8]) -> Option<Arc<Mapping>> {
        let arrays = self.arrays.lock().unwrap_or_else(PoisonError::into_inner);
        let alive = arrays.get(&values.as_ptr().addr())?.upgrade();
        alive.filter(|array| std::ptr::eq(array.values(), values))
    }

    /// Makes the draft the store's contents. Its arrays must already be synced to disk.
    pub fn publish(mut self, description: &[u8]) -> Result<(), DataError> {
        let manifest = folder::prepare(&self.store, &self.name, description)?;
        folder::switch(&self.store, &manifest)?;
        self.is_published = true;
        folder::settle(&self.store, &self.lock, &self.name)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            // If this fails, the next conversion removes what is left.
            _ = folder::remove_contents(&self.store, &self.lock, |name| name == self.name);
        }
    }
}
