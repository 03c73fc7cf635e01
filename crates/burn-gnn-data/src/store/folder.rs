//! A store's folder: a manifest that names one subfolder of contents.
//!
//! New contents go in a new subfolder, and one rename of the manifest switches to them. A process that
//! is killed at any moment leaves either the old store or the new.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::array::checksum;
use crate::{
    DataError,
    error::{ensure, quoted},
    read::file::{self, blame},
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
    /// Of the description, which holds those of the arrays.
    crc32: u32,
}

fn manifest(store: &Path) -> Result<Manifest, DataError> {
    /// All that a later format must keep.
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

/// A store names nothing outside itself.
pub(super) fn inside(folder: &Path, name: &str) -> Result<PathBuf, DataError> {
    ensure!(
        Path::new(name).file_name().is_some_and(|own| own == name),
        blame(folder),
        "it is damaged: {} is not the name of a file in it",
        quoted(name)
    );
    Ok(folder.join(name))
}

/// Held until the file is closed, which the system does for a process that dies.
pub(super) fn lock(store: &Path) -> Result<File, DataError> {
    let path = store.join(LOCK);
    let file = File::create(&path).map_err(DataError::write(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another conversion is writing it")),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
    .map_err(DataError::write(store))
}

fn numbered_contents(store: &Path) -> Result<Vec<(u64, String)>, DataError> {
    let mut found = Vec::new();
    for entry in fs::read_dir(store).map_err(DataError::io(store))? {
        let name = entry.map_err(DataError::io(store))?.file_name();
        let name = name.to_string_lossy();
        let number = name
            .strip_prefix(CONTENTS)
            .and_then(|rest| rest.parse::<u32>().ok());
        found.extend(number.map(|number| (number.into(), name.to_string())));
    }
    Ok(found)
}

fn remove_contents_but(store: &Path, kept: Option<&str>) -> Result<(), DataError> {
    for (_, name) in numbered_contents(store)? {
        if Some(name.as_str()) != kept {
            // Some systems cannot delete what a reader has open. The next conversion tries again.
            _ = fs::remove_dir_all(store.join(name));
        }
    }
    Ok(())
}

/// Clears away what killed conversions left, and makes an empty subfolder.
pub(super) fn new_contents(store: &Path) -> Result<String, DataError> {
    let last = numbered_contents(store)?.into_iter().max();
    match manifest(store) {
        Ok(manifest) => remove_contents_but(store, Some(&manifest.contents))?,
        Err(_) if !store.join(MANIFEST).exists() => remove_contents_but(store, None)?,
        // A newer or damaged store stays whole until it is replaced.
        Err(_) => {}
    }
    let name = format!("{CONTENTS}{}", last.map_or(1, |(number, _)| number + 1));
    fs::create_dir(store.join(&name)).map_err(DataError::write(store))?;
    Ok(name)
}

/// Completes a subfolder, and returns the path of a manifest for it.
pub(super) fn prepare(store: &Path, name: &str, description: &[u8]) -> Result<PathBuf, DataError> {
    let manifest = Manifest {
        version: VERSION,
        contents: name.into(),
        crc32: checksum(description),
    };
    let manifest = serde_json::to_vec_pretty(&manifest).expect("it is plain data");
    let folder = store.join(name);
    for (file, bytes) in [(DESCRIPTION, description), (MANIFEST, &manifest)] {
        let path = folder.join(file);
        fs::write(&path, bytes).map_err(DataError::write(&path))?;
        sync(&path)?;
    }
    sync_folder(&folder)?;
    Ok(folder.join(MANIFEST))
}

pub(super) fn switch(store: &Path, manifest: &Path) -> Result<(), DataError> {
    fs::rename(manifest, store.join(MANIFEST)).map_err(DataError::write(store))
}

/// Removes older contents, once a power cut could no longer bring their manifest back.
pub(super) fn settle(store: &Path, name: &str) -> Result<(), DataError> {
    sync_folder(store)?;
    remove_contents_but(store, Some(name))
}

pub(super) fn sync(path: &Path) -> Result<(), DataError> {
    let file = File::options().append(true).open(path);
    file.and_then(|file| file.sync_all())
        .map_err(DataError::write(path))
}

fn sync_folder(path: &Path) -> Result<(), DataError> {
    if cfg!(unix) {
        File::open(path)
            .and_then(|folder| folder.sync_all())
            .map_err(DataError::write(path))?;
    }
    Ok(())
}
