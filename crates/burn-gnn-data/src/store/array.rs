//! One array of a store, as a NumPy `.npy` file.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    marker::PhantomData,
    panic::{RefUnwindSafe, UnwindSafe},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use burn_gnn_graph::Shared;
use bytemuck::Pod;
use flate2::Crc;
use half::{bf16, f16};
use memmap2::Mmap;

use super::{description::Entry, draft::Draft};
use crate::{DataError, error::ensure, read::file::blame};

/// Fixed, so that it can be written once the rows are counted. It also aligns the values.
const HEADER_BYTES: usize = 128;

pub(crate) trait Element: Pod + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// NumPy's name for it, without the byte order.
    const CODE: &str;
}

macro_rules! elements {
    ($($type:ty => $code:literal),*) => {$(
        impl Element for $type {
            const CODE: &str = $code;
        }
    )*};
}
// NumPy has no bf16, so its bits pass as integers.
elements!(u32 => "u4", u64 => "u8", f32 => "f4", f64 => "f8", f16 => "f2", bf16 => "u2");

/// The header of a row-major array, for a type such as `<f4`.
pub(crate) fn npy_header(dtype: &str, [rows, width]: [usize; 2]) -> Vec<u8> {
    const START: &[u8] = b"\x93NUMPY\x01\x00\x76\x00";
    let fields =
        format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({rows}, {width}), }}");
    let padded = HEADER_BYTES - START.len() - 1;
    [START, format!("{fields:padded$}\n").as_bytes()].concat()
}

fn header_of<T: Element>(shape: [usize; 2]) -> Vec<u8> {
    let order = if cfg!(target_endian = "little") {
        '<'
    } else {
        '>'
    };
    npy_header(&format!("{order}{}", T::CODE), shape)
}

/// A mapped file. A draft's is deleted with its last user, unless the store keeps it.
#[derive(Debug)]
pub(super) struct Mapping {
    map: Mmap,
    pub path: PathBuf,
    pub shape: [usize; 2],
    pub checksum: u32,
    pub is_kept: AtomicBool,
}

impl Mapping {
    pub fn values(&self) -> &[u8] {
        &self.map[HEADER_BYTES..]
    }

    fn typed<T: Element>(self: Arc<Self>) -> Shared<T> {
        struct Typed<T>(Arc<Mapping>, PhantomData<T>);
        impl<T: Pod> AsRef<[T]> for Typed<T> {
            fn as_ref(&self) -> &[T] {
                bytemuck::cast_slice(self.0.values())
            }
        }
        Shared::Foreign(Arc::new(Typed(self, PhantomData)))
    }

    /// Batches read a few rows here and there, so reading ahead would only push others out of memory.
    fn expect_scattered_rows(&self) {
        #[cfg(unix)]
        if self.shape[1] > 1 {
            _ = self.map.advise(memmap2::Advice::Random);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.is_kept.load(Ordering::Relaxed) {
            // What stays behind goes with the next conversion.
            _ = fs::remove_file(&self.path);
        }
    }
}

fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a store's files are written once and then only replaced whole, and its manual
    // says that nothing else may change them while it is open.
    unsafe { Mmap::map(file) }
}

/// Maps a file, once its size, header and checksum are those of its entry.
pub(super) fn open<T: Element>(folder: &Path, entry: &Entry) -> Result<Shared<T>, DataError> {
    let path = super::folder::inside(folder, &entry.file)?;
    let map = File::open(&path)
        .and_then(|file| map(&file))
        .map_err(DataError::io(&path))?;
    let values = entry
        .shape
        .map(|size| size as u128)
        .iter()
        .product::<u128>();
    let expected = values
        .saturating_mul(size_of::<T>() as u128)
        .saturating_add(HEADER_BYTES as u128);
    ensure!(
        map.len() as u128 == expected,
        blame(&path),
        "it is cut short or damaged: it has {} bytes, not {expected}",
        map.len()
    );
    ensure!(
        map.starts_with(&header_of::<T>(entry.shape))
            && checksum(&map[HEADER_BYTES..]) == entry.crc32,
        blame(&path),
        "it is damaged: its header or checksum is not what was written"
    );
    let mapping = Mapping {
        map,
        path,
        shape: entry.shape,
        checksum: entry.crc32,
        is_kept: true.into(),
    };
    mapping.expect_scattered_rows();
    Ok(Arc::new(mapping).typed())
}

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Appends to a new array of a draft. It never writes through a map, where a full disk would be a crash.
pub(crate) struct ArrayWriter<'a, T> {
    draft: &'a Draft,
    path: PathBuf,
    file: BufWriter<File>,
    width: usize,
    len: usize,
    element: PhantomData<T>,
    crc: Crc,
}

impl<'a, T: Element> ArrayWriter<'a, T> {
    pub(super) fn new(draft: &'a Draft, width: usize) -> Result<Self, DataError> {
        let path = draft.new_path();
        let mut file = BufWriter::new(File::create_new(&path).map_err(DataError::write(&path))?);
        file.write_all(&[0; HEADER_BYTES])
            .map_err(DataError::write(&path))?;
        Ok(Self {
            draft,
            path,
            file,
            width,
            len: 0,
            element: PhantomData,
            crc: Crc::new(),
        })
    }

    pub fn push(&mut self, values: &[T]) -> Result<(), DataError> {
        let bytes = bytemuck::cast_slice(values);
        self.crc.update(bytes);
        self.len += values.len();
        self.file
            .write_all(bytes)
            .map_err(|cause| DataError::write(&self.path)(cause))
    }

    pub fn extend(&mut self, values: impl IntoIterator<Item = T>) -> Result<(), DataError> {
        let (mut values, mut run) = (values.into_iter().fuse(), Vec::new());
        loop {
            run.clear();
            run.extend(values.by_ref().take(1 << 14));
            if run.is_empty() {
                return Ok(());
            }
            self.push(&run)?;
        }
    }

    pub fn finish(mut self) -> Result<Shared<T>, DataError> {
        let shape = [self.len / self.width, self.width];
        let mut close = || {
            self.file.rewind()?;
            self.file.write_all(&header_of::<T>(shape))?;
            self.file.flush()?;
            map(self.file.get_ref())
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
