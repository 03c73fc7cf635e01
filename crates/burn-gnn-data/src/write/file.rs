//! Writes and replaces files atomically.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use crate::DataError;

/// The longest chain of symbolic links that is followed, as in Linux.
const MOST_LINKS: usize = 40;
const DRAFT_SUFFIX: &str = ".burn-gnn-draft";

/// Writes a file atomically. If `write` fails, the disk is full or the process is killed, any existing file at that
/// path is left unchanged.
///
/// A replaced file keeps its permissions, and a symbolic link to it keeps pointing at it. Anything that is not a
/// regular file, such as a pipe or `/dev/stdout`, is written directly.
///
/// ```no_run
/// burn_gnn_data::write_file("report.txt", |file| file.write_all(b"done"))?;
/// # Ok::<(), burn_gnn_data::DataError>(())
/// ```
pub fn write_file(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), DataError> {
    let path = path.as_ref();
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        writer.flush()
    };
    match plain_file(path) {
        Some(target) => replace(&target, fill),
        None => File::options().append(true).open(path).and_then(|file| fill(&file)),
    }
    .map_err(DataError::write(path))
}

/// Removes the temporary files that killed processes left behind while writing this file. No other process may be
/// writing the file.
pub fn remove_drafts_of(path: &Path) -> io::Result<()> {
    let prefix = draft_prefix(path);
    for entry in fs::read_dir(folder_of(path))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(&prefix) && name.ends_with(DRAFT_SUFFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// The prefix of a temporary file's name. It hides the file, and is short enough that the whole name stays within the
/// file system's limit.
fn draft_prefix(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!(".{}.", String::from_iter(name.chars().take(48)))
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

/// Follows symbolic links, and returns the final path if it is a regular file or does not exist yet.
fn plain_file(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_path_buf();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            let is_plain = fs::metadata(&path).map_or(true, |found| found.is_file());
            return is_plain.then_some(path);
        };
        // These links stand for open streams, which would not receive what is written to a new file of the same name.
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return None;
        }
        path = path.parent()?.join(target);
    }
    None
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    // Opening the file for writing fails if it is write-protected, whereas a rename would succeed.
    let old = match File::options().append(true).open(path) {
        Ok(old) => Some(old.metadata()?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let folder = folder_of(path);
    let (prefix, mut builder) = (draft_prefix(path), tempfile::Builder::new());
    builder.prefix(&prefix).suffix(DRAFT_SUFFIX);
    let draft = match &old {
        // Private until it has the old file's mode.
        Some(_) => builder.tempfile_in(folder)?,
        // Created directly, so that it gets the default permissions of a new file.
        None => builder.make_in(folder, |name| File::create_new(name))?,
    };
    fill(draft.as_file())?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and only a member may set its group.
            _ = fchown(&draft, Some(old.uid()), None);
            _ = fchown(&draft, None, Some(old.gid()));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // The file is in place, so a file system that cannot sync a folder is no reason to fail.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
