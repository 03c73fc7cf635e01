//! The names of the files that a run writes.

use std::path::{Path, PathBuf};

use crate::Failure;

/// `stem.extension` in the working folder, or `stem-2.extension` and so on if that exists, so that no file is replaced
/// that the user did not name.
pub fn free_name(stem: &str, extension: &str) -> PathBuf {
    let numbered = (2u64..).map(|number| format!("{stem}-{number}.{extension}"));
    let mut names = [format!("{stem}.{extension}")].into_iter().chain(numbered).map(PathBuf::from);
    names
        .find(|path| path.symlink_metadata().is_err())
        .expect("a folder has finitely many files")
}

/// Returns an error if an output has no folder to be in, or would replace an input or another output.
pub fn expect_separate_files(inputs: &[&PathBuf], outputs: &[&PathBuf]) -> Result<(), Failure> {
    for (position, path) in outputs.iter().enumerate() {
        expect_folder_of(path)?;
        if path.is_dir() || inputs.iter().chain(&outputs[..position]).any(|other| resolved(other) == resolved(path)) {
            return Err(format!("cannot write {}: it is a folder, an input or another output", path.display()).into());
        }
    }
    Ok(())
}

/// The canonical path of a file that need not exist yet, with symbolic links and `..` resolved.
pub fn resolved(path: &Path) -> PathBuf {
    let folder = folder_of(path);
    let in_folder = |name: &Path| Some(folder.canonicalize().ok()?.join(name));
    let linked = || {
        let target = folder.join(path.read_link().ok()?);
        Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
    };
    let found = path.canonicalize().ok().or_else(linked);
    found.or_else(|| in_folder(path.file_name()?.as_ref())).unwrap_or_else(|| path.into())
}

/// Returns an error unless a file can be created in the folder of an output.
pub fn expect_folder_of(path: &Path) -> Result<(), Failure> {
    let cause = match tempfile::tempfile_in(folder_of(path)) {
        Ok(_) => return Ok(()),
        Err(cause) if folder_of(path).is_dir() => cause.kind().to_string(),
        Err(_) => "its folder does not exist".into(),
    };
    Err(format!("cannot write {}: {cause}", path.display()).into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}
