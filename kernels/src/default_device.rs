//! Keeping Burn's own code off the default device.

use std::{
    env,
    ffi::OsString,
    sync::{Mutex, PoisonError},
};

const VARIABLE: &str = "BURN_DEVICE";

/// Runs `body` while the CPU is Burn's default device.
///
/// Burn 0.22 loads an optimiser's state on the default device, which in a CUDA build is a GPU that the
/// run may not use, or the machine may not have. An environment variable is the only way to choose another.
pub fn with_cpu_as_default_device<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(Option<OsString>);
    impl Drop for Restore {
        fn drop(&mut self) {
            set(self.0.take());
        }
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let _restore = Restore(env::var_os(VARIABLE));
    set(Some("flex".into()));
    body()
}

fn set(value: Option<OsString>) {
    // SAFETY: Rust's own reads of the environment take a lock. Only C code that calls `getenv` on another
    // thread in this instant could race, and this runs once, before a run starts its threads.
    unsafe {
        match value {
            Some(value) => env::set_var(VARIABLE, value),
            None => env::remove_var(VARIABLE),
        }
    }
}
