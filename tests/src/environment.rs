//! What this machine has to test on.

use std::{
    env,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use burn::prelude::*;
use burn_gnn_examples::DeviceName;
use burn_gnn_kernels::{SimdLevel, with_simd_level};

/// Fails under CI. Otherwise it writes past the harness, which hides the output of passing tests.
pub fn skip(what: &str, why: &str) {
    assert!(env::var_os("CI").is_none(), "{what} cannot run, and CI is set: {why}");
    _ = writeln!(io::stderr(), "SKIPPED {what}: {why}");
}

/// The `--device` of [`gpu`].
pub fn gpu_name() -> DeviceName {
    match (cfg!(feature = "cuda"), cfg!(feature = "rocm")) {
        (true, _) => DeviceName::Cuda,
        (_, true) => DeviceName::Rocm,
        _ => DeviceName::Wgpu,
    }
}

/// The GPU: CUDA or ROCm if that feature is on, otherwise wgpu, and with no such feature none.
pub fn gpu() -> Option<Device> {
    static GPU: OnceLock<Option<Device>> = OnceLock::new();
    if cfg!(not(feature = "gpu")) {
        return None;
    }
    GPU.get_or_init(|| gpu_name().open().inspect_err(|why| skip("the GPU's part of each test", why)).ok())
        .clone()
}

/// The CPU and, if there is one, the GPU, both with autodiff.
pub fn devices() -> Vec<Device> {
    [Device::flex()].into_iter().chain(gpu()).map(Device::autodiff).collect()
}

/// Runs `test` on the CPU at each SIMD level, and on the GPU.
pub fn on_every_target(test: impl Fn(&Device)) {
    for level in SimdLevel::available() {
        println!("on the CPU at {level:?}");
        with_simd_level(level, || test(&Device::flex().autodiff()));
    }
    if let Some(gpu) = gpu() {
        println!("on {gpu:?}");
        test(&gpu.autodiff());
    }
}

/// A real data set, from `BURN_GNN_DATA` or else from `../shared/data`.
pub fn data_folder(name: &str) -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let folder = env::var_os("BURN_GNN_DATA").map_or_else(beside, PathBuf::from).join(name);
    if !folder.is_dir() {
        skip(&format!("a test on {name}"), &format!("{} is missing; set BURN_GNN_DATA", folder.display()));
        return None;
    }
    Some(folder)
}

/// Makes a copy of a folder's files the working folder, for a snippet that has its process to itself.
pub fn enter_copy_of(folder: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    std::env::set_current_dir(&copy).unwrap();
    copy
}
