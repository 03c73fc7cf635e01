//! A store's folder: a manifest that names one subfolder of contents.
//!
//! New contents go in a new subfolder, and one rename of the manifest switches to them. A process that
//! is killed at any moment leaves either the old store or the new.
//!
//! The lock file lists the subfolders that conversions made, one on each line. Only those are ever
//! removed, whatever else in the folder has a name like theirs.

use std::{
    fs,
    fs::File,
    io,
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::mapping::checksum;
use crate::{
    DataError,
    error::{ensure, quoted},
    file,
    file::blame,
    write::try_lock,
    write_file,
};

pub(crate) const MANIFEST: &str = "graph-store.json";
const LOCK: &str = "graph-store.lock";
/// With a number after it, the name of a subfolder.
const CONTENTS: &str = "graph-store-";
const DESCRIPTION: &str = "graph.json";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u64,
    contents: String,
    /// The checksum of the description, which in turn holds the checksums of the arrays.
    crc32: u32,
}

fn manifest(store: &Path) -> Result<Manifest, DataError> {
    /// The only part of the manifest that future format versions must keep.
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let path = store.join(MANIFEST);
    ensure!(
        path.exists() || !store.is_dir(),
        blame(store),
        "it has no {MANIFEST}, so it is not a graph store, or its conversion did not finish"
    );
    let text = file::text(&path)?;
    let damaged = |error| blame(&path)(format!("it is damaged: {error}"));
    let Versioned { version } = serde_json::from_str(&text).map_err(damaged)?;
    ensure!(
        version == VERSION,
        blame(&path),
        "its format has version {version}, but this burn-gnn reads only {VERSION}; a newer store needs a newer burn-gnn"
    );
    serde_json::from_str(&text).map_err(damaged)
}

/// The folder of a store's arrays, and the text of their description.
pub(super) fn contents(store: &Path) -> Result<(PathBuf, Vec<u8>), DataError> {
    let manifest = manifest(store)?;
    let folder = inside(store, &manifest.contents)?;
    let path = folder.join(DESCRIPTION);
    let description = fs::read(&path).map_err(DataError::io(&path))?;
    ensure!(
        checksum(&description) == manifest.crc32,
        blame(&path),
        "it is cut short or damaged: its checksum is not the one in {MANIFEST}"
    );
    Ok((folder, description))
}

/// Joins a name from the store's metadata to its folder. A name that points outside the folder is an error.
pub(super) fn inside(folder: &Path, name: &str) -> Result<PathBuf, DataError> {
    ensure!(
        Path::new(name).file_name().is_some_and(|own| own == name),
        blame(folder),
        "it is damaged: {} is not the name of a file in it",
        quoted(name)
    );
    Ok(folder.join(name))
}

/// Locks the store until the returned file is closed. The operating system closes it if the process dies.
pub(super) fn lock(store: &Path) -> Result<File, DataError> {
    let path = store.join(LOCK);
    let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
    let file = file.map_err(DataError::write(&path))?;
    if !try_lock(&file).map_err(DataError::write(store))? {
        let cause = io::Error::other("another conversion is writing it");
        return Err(DataError::write(store)(cause));
    }
    Ok(file)
}

fn numbered_contents(store: &Path) -> Result<Vec<u64>, DataError> {
    let mut found = Vec::new();
    for entry in fs::read_dir(store).map_err(DataError::io(store))? {
        let name = entry.map_err(DataError::io(store))?.file_name();
        let name = name.to_string_lossy();
        let number = name.strip_prefix(CONTENTS).and_then(|rest| rest.parse::<u32>().ok());
        found.extend(number.map(u64::from));
    }
    Ok(found)
}

fn listed_contents(mut lock: &File) -> io::Result<Vec<String>> {
    let mut list = String::new();
    lock.rewind()?;
    lock.read_to_string(&mut list)?;
    let is_contents = |name: &&str| name.strip_prefix(CONTENTS).is_some_and(|number| number.parse::<u64>().is_ok());
    Ok(list.lines().filter(is_contents).map(String::from).collect())
}

fn list_contents(mut lock: &File, names: &[String]) -> io::Result<()> {
    lock.set_len(0)?;
    lock.rewind()?;
    lock.write_all(names.join("\n").as_bytes())
}

/// Removes those of our own subfolders that `is_unused` accepts.
pub(super) fn remove_contents(store: &Path, lock: &File, is_unused: impl Fn(&str) -> bool) -> Result<(), DataError> {
    let mut names = listed_contents(lock).map_err(DataError::io(store.join(LOCK)))?;
    for name in names.iter().filter(|name| is_unused(name)) {
        // Some systems cannot delete what a reader has open. The next conversion tries again.
        _ = fs::remove_dir_all(store.join(name));
    }
    names.retain(|name| store.join(name).exists());
    list_contents(lock, &names).map_err(DataError::write(store.join(LOCK)))
}

/// Clears away what killed conversions left, and makes an empty subfolder.
pub(super) fn new_contents(store: &Path, lock: &File) -> Result<String, DataError> {
    let last = numbered_contents(store)?.into_iter().max();
    let current = manifest(store).ok().map(|manifest| manifest.contents);
    // A newer or damaged store stays whole until it is replaced.
    if current.is_some() || !store.join(MANIFEST).exists() {
        remove_contents(store, lock, |name| Some(name) != current.as_deref())?;
    }
    let name = format!("{CONTENTS}{}", last.map_or(1, |last| last + 1));
    let create = || {
        // A store that was copied without its lock file still owns the contents that it names.
        let mut names = listed_contents(lock)?;
        names.extend(current.into_iter().chain([name.clone()]));
        names.sort();
        names.dedup();
        list_contents(lock, &names)?;
        fs::create_dir(store.join(&name))
    };
    create().map_err(DataError::write(store))?;
    Ok(name)
}

/// Completes a subfolder, and returns the path of a manifest for it.
pub(super) fn prepare(store: &Path, name: &str, description: &[u8]) -> Result<PathBuf, DataError> {
    let manifest = Manifest { version: VERSION, contents: name.into(), crc32: checksum(description) };
    let manifest = serde_json::to_vec_pretty(&manifest).expect("it is plain data");
    let folder = store.join(name);
    for (file, bytes) in [(DESCRIPTION, description), (MANIFEST, &manifest)] {
        write_file(folder.join(file), |file| file.write_all(bytes))?;
    }
    sync_folder(&folder)?;
    Ok(folder.join(MANIFEST))
}

pub(super) fn switch(store: &Path, manifest: &Path) -> Result<(), DataError> {
    fs::rename(manifest, store.join(MANIFEST)).map_err(DataError::write(store))
}

/// Syncs the folder and then removes the older contents, so that a power cut cannot restore a manifest whose contents
/// are gone.
pub(super) fn settle(store: &Path, lock: &File, name: &str) -> Result<(), DataError> {
    sync_folder(store)?;
    remove_contents(store, lock, |other| other != name)
}

pub(super) fn sync(path: &Path) -> Result<(), DataError> {
    let file = File::options().append(true).open(path);
    file.and_then(|file| file.sync_all()).map_err(DataError::write(path))
}

fn sync_folder(path: &Path) -> Result<(), DataError> {
    if cfg!(unix) {
        File::open(path).and_then(|folder| folder.sync_all()).map_err(DataError::write(path))?;
    }
    Ok(())
}
