//! The choice of instruction set, made at run time.

use std::{cell::Cell, marker::PhantomData};

use pulp::{Arch, Simd, WithSimd};

use super::stored::Stored;

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy)]
pub struct SimdLevel(Arch);

/// The levels of x86 that a kernel is compiled for beside AVX2. Each is another copy of it.
///
/// A stored type stands for all but two rare cases: f64 with AVX-512, and half precision without AVX2.
#[cfg_attr(not(any(target_arch = "x86", target_arch = "x86_64")), allow(dead_code))]
pub(crate) trait Levels {
    const HAS_AVX512: bool;
    const HAS_SCALAR: bool;
}

impl<E: Stored> Levels for E {
    const HAS_AVX512: bool = size_of::<E>() < 8;
    const HAS_SCALAR: bool = !E::IS_HALF;
}

/// For the largest kernels, whose half precision runs on AVX2 even where there is AVX-512.
pub(crate) struct FewLevels<E>(PhantomData<E>);

impl<E: Stored> Levels for FewLevels<E> {
    const HAS_AVX512: bool = size_of::<E>() == 4;
    const HAS_SCALAR: bool = E::HAS_SCALAR;
}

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

    /// Runs work at this level, or at the next lower one of `L`.
    #[inline(always)]
    pub(crate) fn dispatch<L: Levels, W: WithSimd>(self, work: W) -> W::Output {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            match self.0 {
                Arch::V4(simd) => {
                    if const { !L::HAS_AVX512 } {
                        Simd::vectorize(*simd, work)
                    } else {
                        Simd::vectorize(simd, work)
                    }
                }
                Arch::V3(simd) => Simd::vectorize(simd, work),
                _ => {
                    if const { !L::HAS_SCALAR } {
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

    /// This level, or AVX2 in place of AVX-512 if rows of this many bytes fit its registers. A wider load would reach
    /// into one more cache line for most rows.
    pub(crate) fn for_rows_of(self, _bytes: usize) -> Self {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Arch::V4(simd) = self.0
            && _bytes <= size_of::<pulp::f32x8>()
        {
            return Self(Arch::V3(*simd));
        }
        self
    }

    /// Whether its kernels read half precision as it is stored.
    pub(crate) fn reads_halves(self) -> bool {
        !matches!(self.0, Arch::Scalar) || cfg!(not(any(target_arch = "x86", target_arch = "x86_64")))
    }

    /// To be read on the thread that starts a kernel, and passed to the workers.
    pub(crate) fn current() -> Self {
        FORCED.get().unwrap_or_else(|| Self(Arch::new()))
    }
}

/// Runs a part of a kernel that the compiler optimises by itself, and only then inlines.
///
/// Several of LLVM's passes are quadratic in the size of a function, and `#[inline(always)]` alone
/// would hand them a whole kernel before any of it is simplified.
#[inline]
pub(crate) fn staged<S: Simd, R>(simd: S, part: impl FnOnce() -> R) -> R {
    simd.vectorize(part)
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
