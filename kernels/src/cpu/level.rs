//! The choice of instruction set, made at run time.

use std::cell::Cell;

use pulp::{Arch, WithSimd};

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy)]
pub struct SimdLevel(Arch);

thread_local! {
    static FORCED: Cell<Option<SimdLevel>> = const { Cell::new(None) };
}

impl SimdLevel {
    /// Every level that this processor has, the widest last.
    pub fn available() -> Vec<Self> {
        let widest = Arch::new();
        let mut levels = Vec::new();
        if !matches!(widest, Arch::Scalar) {
            levels.push(Arch::Scalar);
        }
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Arch::V4(simd) = widest {
            levels.push(Arch::V3(*simd));
        }
        levels.push(widest);
        levels.into_iter().map(Self).collect()
    }

    /// Runs work on matrices that are stored in `E`.
    ///
    /// Each level is another copy of every kernel to compile, so x86 has none for two rare cases: f64
    /// with AVX-512, and half precision without AVX2.
    #[inline(always)]
    pub(super) fn dispatch<E, W: WithSimd>(self, work: W) -> W::Output {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            use pulp::Simd;
            match self.0 {
                Arch::V4(simd) => {
                    if const { size_of::<E>() == 8 } {
                        Simd::vectorize(*simd, work)
                    } else {
                        Simd::vectorize(simd, work)
                    }
                }
                Arch::V3(simd) => Simd::vectorize(simd, work),
                _ => {
                    if const { size_of::<E>() == 2 } {
                        unreachable!("half precision was widened for this level")
                    } else {
                        Simd::vectorize(pulp::Scalar, work)
                    }
                }
            }
        }
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        self.0.dispatch(work)
    }

    /// Whether its kernels read half precision as it is stored.
    pub(super) fn reads_halves(self) -> bool {
        !matches!(self.0, Arch::Scalar)
            || cfg!(not(any(target_arch = "x86", target_arch = "x86_64")))
    }

    /// To be read on the thread that starts a kernel, and passed to the workers.
    pub(super) fn current() -> Self {
        FORCED.get().unwrap_or_else(|| Self(Arch::new()))
    }
}

/// Calls `body` with the kernels that this thread starts held to one level, for tests.
pub fn with_simd_level<R>(level: SimdLevel, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<SimdLevel>);
    impl Drop for Restore {
        fn drop(&mut self) {
            FORCED.set(self.0);
        }
    }
    let _restore = Restore(FORCED.replace(Some(level)));
    body()
}
