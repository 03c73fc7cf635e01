//! An array's file, mapped into memory.

use std::{
    fs,
    fs::File,
    io,
    marker::PhantomData,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use burn_gnn_graph::Shared;
use bytemuck::Pod;
use flate2::Crc;
use memmap2::Mmap;

use crate::file::{Element, NPY_HEADER_BYTES};

/// A memory-mapped file. A draft's file is deleted when this is dropped, unless the store keeps it.
#[derive(Debug)]
pub(super) struct Mapping {
    pub map: Mmap,
    pub path: PathBuf,
    pub shape: [usize; 2],
    pub checksum: u32,
    pub is_kept: AtomicBool,
}

impl Mapping {
    pub fn values(&self) -> &[u8] {
        &self.map[NPY_HEADER_BYTES..]
    }

    pub fn typed<T: Element>(self: Arc<Self>) -> Shared<T> {
        struct Typed<T>(Arc<Mapping>, PhantomData<T>);
        impl<T: Pod> AsRef<[T]> for Typed<T> {
            fn as_ref(&self) -> &[T] {
                bytemuck::cast_slice(self.0.values())
            }
        }
        Shared::Foreign(Arc::new(Typed(self, PhantomData)))
    }

    /// Turns off read-ahead. Mini-batches read scattered rows, so reading ahead would only evict other rows from
    /// memory.
    pub fn expect_scattered_rows(&self) {
        #[cfg(unix)]
        if self.shape[1] > 1 {
            _ = self.map.advise(memmap2::Advice::Random);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.is_kept.load(Ordering::Relaxed) {
            // If this fails, the next conversion removes the file.
            _ = fs::remove_file(&self.path);
        }
    }
}

pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a store's files are written once and then only replaced whole, and its manual
    // says that nothing else may change them while it is open.
    unsafe { Mmap::map(file) }
}

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}
