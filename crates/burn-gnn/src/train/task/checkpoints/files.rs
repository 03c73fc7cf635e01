//! The lock on a checkpoint folder, and the list of the files in it that runs have written.
//!
//! Each file is listed in the lock file before it is written. Only listed files are ever removed, and a name that one
//! of the user's files already has is never used.

use std::{
    collections::BTreeSet,
    fs,
    fs::File,
    io,
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
};

use burn_gnn_data::internal::{remove_drafts_of, try_lock};

use super::{
    blame,
    state::{STATE, is_checkpoint_name},
};
use crate::train::TaskError;

const LOCK: &str = "state.lock";

pub(super) struct OwnFiles {
    folder: PathBuf,
    /// The lock is held until this file is closed, which the operating system does if the process dies.
    lock: File,
    names: BTreeSet<String>,
}

impl OwnFiles {
    pub fn lock(folder: &Path) -> Result<Self, TaskError> {
        fs::create_dir_all(folder).map_err(blame(folder))?;
        let path = folder.join(LOCK);
        let opened = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut lock = opened.map_err(blame(&path))?;
        if !try_lock(&lock).map_err(blame(&path))? {
            return Err(blame(folder)("another run is using it; give each run a folder of its own"));
        }
        let mut list = String::new();
        lock.read_to_string(&mut list).map_err(blame(&path))?;
        let names: BTreeSet<String> = list.lines().filter(|name| is_checkpoint_name(name)).map(String::from).collect();
        for name in names.iter().map(String::as_str).chain([STATE]) {
            remove_drafts_of(&folder.join(name)).map_err(blame(folder))?;
        }
        Ok(Self { folder: folder.into(), lock, names })
    }

    /// Releases the lock immediately, without waiting for the last thread to drop its handle to the folder.
    pub fn unlock(&self) {
        _ = self.lock.unlock();
    }

    /// Reserves a name for a new file: `model-3.bpk`, or `model-3.1.bpk` if that is taken.
    pub fn reserve(&mut self, part: &str, epoch: usize) -> Result<String, TaskError> {
        let others = (1..).map(|copy: usize| format!("{part}-{epoch}.{copy}.bpk"));
        let mut names = [format!("{part}-{epoch}.bpk")].into_iter().chain(others);
        let name = names.find(|name| self.folder.join(name).symlink_metadata().is_err());
        let name = name.expect("there is no end of names");
        self.names.insert(name.clone());
        self.list()?;
        Ok(name)
    }

    /// Removes all listed files except `kept`. The kept files are added to the list if they were not on it.
    pub fn keep_only<'a>(&mut self, kept: impl IntoIterator<Item = &'a String>) -> Result<(), TaskError> {
        let kept = BTreeSet::from_iter(kept.into_iter().cloned());
        for path in self.names.difference(&kept).map(|name| self.folder.join(name)) {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(blame(&path)(cause));
                }
                _ => {}
            }
        }
        self.names = kept;
        self.list()
    }

    fn list(&mut self) -> Result<(), TaskError> {
        let list = String::from_iter(self.names.iter().flat_map(|name| [name, "\n"]));
        let mut write = || {
            self.lock.rewind()?;
            self.lock.write_all(list.as_bytes())?;
            self.lock.set_len(list.len() as u64)
        };
        write().map_err(blame(&self.folder.join(LOCK)))
    }
}
