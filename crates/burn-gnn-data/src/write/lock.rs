//! Keeping a second writer out of a folder.

use std::{
    fs::{File, TryLockError},
    io,
};

/// Linux's `ENOLCK`, which NFS gives without its lock service, and which has no `ErrorKind`.
const NO_LOCKS_AVAILABLE: i32 = 37;

/// Locks a file until it is closed. Returns false if another process holds the lock.
///
/// Returns true on a file system without locks, as some Lustre, NFS and FUSE mounts are, because writing without a lock
/// is better than not writing at all.
pub fn try_lock(file: &File) -> io::Result<bool> {
    may_write(file.try_lock())
}

fn may_write(locked: Result<(), TryLockError>) -> io::Result<bool> {
    let has_no_locks = |cause: &io::Error| {
        cause.kind() == io::ErrorKind::Unsupported
            || (cfg!(target_os = "linux") && cause.raw_os_error() == Some(NO_LOCKS_AVAILABLE))
    };
    match locked {
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) if !has_no_locks(&cause) => Err(cause),
        _ => Ok(true),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_without_locks_is_written() {
        let failing = |code| may_write(Err(TryLockError::Error(io::Error::from_raw_os_error(code))));
        // ENOLCK, ENOSYS and EOPNOTSUPP, and then EIO.
        assert!([37, 38, 95].into_iter().all(|code| failing(code).unwrap()));
        assert!(failing(5).is_err() && !may_write(Err(TryLockError::WouldBlock)).unwrap());
    }
}
