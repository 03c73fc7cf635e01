//! Limits on the size of a single tensor.

use std::sync::LazyLock;

use burn::{
    backend::DispatchDevice,
    tensor::{DType, Device},
};

/// The maximum number of elements in one tensor on a GPU, where kernels use 32-bit indices.
pub const GPU_MAX_ELEMENTS: usize = i32::MAX as usize;
/// Every device can hold a tensor of this many bytes, so smaller tensors skip the query of its limits.
const ALWAYS_FITS: u64 = 1 << 24;

/// The error for a tensor that exceeds a device's size limit for a single tensor, however much of its memory is free.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a tensor of {dims:?} in {} takes {:.1} MiB, but the limit for one tensor on {} is {:.1} MiB. {}",
    dtype.name(), mib(*bytes), if *is_on_gpu { "this GPU" } else { "this machine" }, mib(*limit), self.way_out()
)]
#[non_exhaustive]
pub struct TooLarge {
    /// The size of the tensor, in bytes.
    pub bytes: u64,
    /// The device's limit for one tensor, in bytes.
    pub limit: u64,
    dims: Vec<usize>,
    dtype: DType,
    is_on_gpu: bool,
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl TooLarge {
    fn way_out(&self) -> String {
        let mut ways = vec!["Use smaller batches", "sample with `Neighbors::with_budget`"];
        if self.dtype.size() > 2 && self.bytes / 2 <= self.limit {
            ways.push("train in half precision");
        }
        if self.is_on_gpu {
            ways.push("run message passing on the CPU with `Offload`");
        }
        format!("{}, or reduce the feature dimension", ways.join(", "))
    }
}

/// The machine's memory, or its container's limit if that is less, plus swap.
fn host_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        // Zero stands for unknown.
        if memory == 0 { isize::MAX as u64 } else { memory + system.total_swap() }
    });
    *LIMIT
}

/// Checks that a device can hold a single tensor of this shape and dtype.
///
/// On a GPU, the tensor must fit in the largest buffer that the device allows, and have at most 2^31 - 1 elements. On
/// the CPU, the limit is the machine's memory plus swap. burn-gnn's operations apply this check to their own tensors,
/// and panic with the error's message.
pub fn check_fits(dims: &[usize], dtype: DType, device: &Device) -> Result<(), TooLarge> {
    let element = dtype.size() as u64;
    let bytes = dims.iter().fold(element, |bytes, &size| bytes.saturating_mul(size as u64));
    if bytes <= ALWAYS_FITS {
        return Ok(());
    }
    let device = device.clone().without_autodiff();
    let limit = match device.as_dispatch() {
        DispatchDevice::Flex(_) => host_limit(),
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(gpu) => {
            gpu.client().properties().memory.max_page_size.min(GPU_MAX_ELEMENTS as u64 * element)
        }
        _ => u64::MAX,
    };
    if bytes <= limit {
        return Ok(());
    }
    let is_on_gpu = device != Device::flex();
    Err(TooLarge { bytes, limit, dims: dims.into(), dtype, is_on_gpu })
}

/// Panics if [`check_fits`] returns an error.
#[track_caller]
pub fn expect_fits(dims: &[usize], dtype: DType, device: &Device) {
    if let Err(error) = check_fits(dims, dtype, device) {
        panic!("{error}");
    }
}

/// Panics if an operand on a GPU has too many elements for 32-bit indices. Such an operand may take little memory, as a
/// broadcast tensor does.
pub(crate) fn expect_indexable(kernel: &str, dims: &[usize], device: &Device) {
    let elements = dims.iter().fold(1usize, |all, &size| all.saturating_mul(size));
    assert!(
        elements <= GPU_MAX_ELEMENTS || !is_gpu(device),
        "{kernel} was given a tensor of {dims:?}, but kernels on a GPU index at most \
         {GPU_MAX_ELEMENTS} elements. Use smaller batches, or run message passing on the CPU with `Offload`"
    );
}

/// Whether a device is a local GPU, as opposed to the CPU or a remote device.
pub fn is_gpu(device: &Device) -> bool {
    match device.clone().without_autodiff().as_dispatch() {
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => true,
        _ => false,
    }
}

/// The memory budget in bytes for one chunk of edges on a device other than the CPU. It is 1/32 of the device's memory,
/// or 128 MiB if that is unknown, as it is on wgpu and on remote devices.
pub fn gpu_chunk_bytes(device: &Device) -> usize {
    let memory = match device.clone().without_autodiff().as_dispatch() {
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(gpu) => crate::Forced::current().memory.or(gpu.client().properties().memory.max_memory()),
        _ => None::<u64>,
    };
    memory.map_or(128 << 20, |bytes| (bytes / 32) as usize)
}
