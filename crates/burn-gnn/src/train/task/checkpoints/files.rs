//! The lock on a checkpoint folder, and the files in it that are ours.
//!
//! The lock file lists each file before it is written. Only those are ever removed, and a name that the
//! user's own file has is left to it.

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
    /// Held until it is closed, which the system does for a process that dies.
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

    /// At once, whichever thread is the last to let go of the folder.
    pub fn unlock(&self) {
        _ = self.lock.unlock();
    }

    /// A name for a new file: `model-3.bpk`, or if that is taken `model-3.1.bpk`.
    pub fn reserve(&mut self, part: &str, epoch: usize) -> Result<String, TaskError> {
        let others = (1..).map(|copy: usize| format!("{part}-{epoch}.{copy}.bpk"));
        let mut names = [format!("{part}-{epoch}.bpk")].into_iter().chain(others);
        let name = names.find(|name| self.folder.join(name).symlink_metadata().is_err());
        let name = name.expect("there is no end of names");
        self.names.insert(name.clone());
        self.list()?;
        Ok(name)
    }

    /// Removes all of our files but these, which are ours from now on if they were not yet.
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
