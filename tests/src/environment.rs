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

/// Fails under CI, and otherwise says what was skipped.
pub fn skip(what: &str, why: &str) {
    assert!(env::var_os("CI").is_none(), "{what} cannot run, and CI is set: {why}");
    report_skipped(what, why);
}

/// Writes past the harness, which hides the output of passing tests.
fn report_skipped(what: &str, why: &str) {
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

/// A file or a folder in `tests/fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// A real data set, from the folder that `BURN_GNN_DATA` names. Without that variable the test is skipped, in CI too.
pub fn data_folder(name: &str) -> Option<PathBuf> {
    let what = format!("a test on {name}");
    let Some(all) = env::var_os("BURN_GNN_DATA") else {
        report_skipped(&what, "BURN_GNN_DATA is not set");
        return None;
    };
    let folder = Path::new(&all).join(name);
    if !folder.is_dir() {
        skip(&what, &format!("{} is missing", folder.display()));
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
