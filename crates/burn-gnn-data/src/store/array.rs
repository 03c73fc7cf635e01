//! One array of a store, as a NumPy `.npy` file.

use std::{
    fs::File,
    io,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use burn_gnn_graph::Shared;
use flate2::Crc;

use super::{
    description::Entry,
    draft::Draft,
    mapping::{Mapping, checksum, map},
};
use crate::{
    DataError,
    error::ensure,
    file::{Element, NPY_HEADER_BYTES, blame, npy_header},
    read::Append,
};

/// Values wait in memory until there are this many bytes of them.
const BUFFER_BYTES: usize = 1 << 14;

fn header_of<T: Element>(shape: [usize; 2]) -> Vec<u8> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    npy_header(&format!("{order}{}", T::CODE), shape)
}

/// Memory-maps a file, and checks that its size, header and checksum match its entry.
pub(super) fn open<T: Element>(folder: &Path, entry: &Entry) -> Result<Shared<T>, DataError> {
    let path = super::folder::inside(folder, &entry.file)?;
    let map = File::open(&path).and_then(|file| map(&file)).map_err(DataError::io(&path))?;
    let values = entry.shape.map(|size| size as u128).iter().product::<u128>();
    let expected = values.saturating_mul(size_of::<T>() as u128).saturating_add(NPY_HEADER_BYTES as u128);
    ensure!(
        map.len() as u128 == expected,
        blame(&path),
        "it is cut short or damaged: it has {} bytes, not {expected}",
        map.len()
    );
    ensure!(
        map.starts_with(&header_of::<T>(entry.shape)) && checksum(&map[NPY_HEADER_BYTES..]) == entry.crc32,
        blame(&path),
        "it is damaged: its header or checksum is not what was written"
    );
    let mapping = Mapping { map, path, shape: entry.shape, checksum: entry.crc32, is_kept: true.into() };
    mapping.expect_scattered_rows();
    Ok(Arc::new(mapping).typed())
}

/// Appends to a new array of a draft. It never writes through a memory map, because a full disk would then crash the
/// process. The file is open only during a write, because a table may have more columns than a process may have open
/// files.
pub(crate) struct ArrayWriter<'a, T> {
    draft: &'a Draft,
    path: PathBuf,
    waiting: Vec<T>,
    width: usize,
    len: usize,
    crc: Crc,
}

impl<'a, T: Element> ArrayWriter<'a, T> {
    pub(super) fn new(draft: &'a Draft, width: usize) -> Result<Self, DataError> {
        let path = draft.new_path();
        let created = File::create_new(&path).and_then(|mut file| file.write_all(&[0; NPY_HEADER_BYTES]));
        created.map_err(DataError::write(&path))?;
        Ok(Self { draft, path, waiting: Vec::new(), width, len: 0, crc: Crc::new() })
    }

    pub fn push(&mut self, values: &[T]) -> Result<(), DataError> {
        self.len += values.len();
        if size_of_val(&self.waiting[..]) + size_of_val(values) < BUFFER_BYTES {
            self.waiting.extend(values);
            return Ok(());
        }
        self.write(values).map_err(|cause| DataError::write(&self.path)(cause))
    }

    pub fn extend(&mut self, values: impl IntoIterator<Item = T>) -> Result<(), DataError> {
        values.into_iter().try_for_each(|value| self.push(&[value]))
    }

    /// Writes the buffered values, followed by `values`.
    fn write(&mut self, values: &[T]) -> io::Result<()> {
        let mut file = File::options().append(true).open(&self.path)?;
        for bytes in [&self.waiting[..], values].map(bytemuck::cast_slice) {
            self.crc.update(bytes);
            file.write_all(bytes)?;
        }
        self.waiting.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Shared<T>, DataError> {
        let shape = [self.len / self.width, self.width];
        let mut close = || {
            self.write(&[])?;
            let mut file = File::options().read(true).write(true).open(&self.path)?;
            file.write_all(&header_of::<T>(shape))?;
            map(&file)
        };
        let mapping = Arc::new(Mapping {
            map: close().map_err(DataError::write(&self.path))?,
            path: self.path,
            shape,
            checksum: self.crc.sum(),
            is_kept: false.into(),
        });
        mapping.expect_scattered_rows();
        self.draft.note(&mapping);
        Ok(mapping.typed())
    }
}

impl<T: Element> Append<T> for ArrayWriter<'_, T> {
    fn push(&mut self, values: &[T]) -> Result<(), DataError> {
        Self::push(self, values)
    }

    fn finish(self: Box<Self>) -> Result<Shared<T>, DataError> {
        Self::finish(*self)
    }
}
