//! What Linux knows about this process. Elsewhere the benchmark builds, and says that it cannot run.

use std::{fs, io};

use burn_gnn::memory::TensorAllocator;

#[cfg_attr(not(feature = "system-allocator"), global_allocator)]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

fn status_bytes(field: &str) -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kib.map(|kib| kib * 1024)
        .ok_or_else(|| io::Error::other(format!("/proc/self/status has no {field}")))
}

/// Resets the high-water mark of resident memory, and returns the present level.
pub fn reset_peak_bytes() -> io::Result<u64> {
    // Memory freed by the set-up must not hide later growth.
    ALLOCATOR.release();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
    fs::write("/proc/self/clear_refs", "5")
        .map_err(|error| io::Error::other(format!("measuring memory needs Linux's /proc: {error}")))?;
    status_bytes("VmRSS:")
}

pub fn peak_bytes() -> io::Result<u64> {
    status_bytes("VmHWM:")
}

/// The CPU time of all threads together.
pub fn cpu_ms() -> f64 {
    #[cfg(target_os = "linux")]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place to write to.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    }
    #[cfg(not(target_os = "linux"))]
    0.0
}

/// Makes allocation fail past this many bytes, before the machine runs out.
pub fn cap_memory(_bytes: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let limit = libc::rlimit { rlim_cur: _bytes as _, rlim_max: _bytes as _ };
        // SAFETY: `limit` is a valid place to read from.
        if unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
