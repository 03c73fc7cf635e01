//! The compute kernels of `burn-gnn`, such as SpMM, SDDMM and fused attention. Each is implemented for Burn's CPU
//! backend Flex (with SIMD and threads) and for CubeCL (on GPUs).
//!
//! A kernel is described by a value from [`spec`] and launched with [`run`]. This crate has no autodiff: a backward
//! pass consists of further kernels. It is an internal part of `burn-gnn`, and its interface may change with any
//! release.

mod cpu;
#[cfg(feature = "cube")]
mod cube;
#[cfg(feature = "cuda")]
pub mod cuda;
mod default_device;
#[cfg(any(feature = "cube", feature = "remote"))]
mod description;
mod dispatch;
mod dropout;
mod forced;
#[cfg(feature = "cube")]
mod fusion;
mod limits;
mod normal;
#[cfg(feature = "cube")]
mod parts;
mod precision;
#[cfg(feature = "remote")]
mod remote;
pub mod spec;
mod storage;

pub use cpu::{SimdLevel, with_simd_level};
pub use default_device::with_cpu_as_default_device;
pub use dispatch::{UNSUPPORTED_DEVICE, run, run_all, run_elementwise, run_wide};
pub use forced::Forced;
pub use limits::{GPU_MAX_ELEMENTS, TooLarge, check_fits, expect_fits, gpu_chunk_bytes, is_gpu};
#[cfg(feature = "cube")]
pub use parts::split_words;
pub use precision::allow_tf32;
#[cfg(feature = "remote")]
pub use remote::with_kernels;
pub use storage::working_dtype;
