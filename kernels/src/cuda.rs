//! Checks CUDA's run-time requirements in advance. CubeCL loads each library on first use, and panics on another thread
//! if one is missing.

use burn::tensor::Device;
use cudarc::driver::CudaContext;

/// Why an NVIDIA GPU cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// NVIDIA's driver library, libcuda, was not found.
    #[error("NVIDIA's driver (libcuda) was not found; install it, and check that `nvidia-smi` runs")]
    NoDriver,
    /// The driver failed to initialise. The string is the driver's own error message.
    #[error("NVIDIA's driver failed to initialise: {0}")]
    Driver(String),
    /// There is no device with the requested index.
    #[error("there is no CUDA device {index}; the driver lists {count}")]
    NoDevice {
        /// The requested device index.
        index: usize,
        /// The number of devices that the driver lists.
        count: usize,
    },
    /// NVRTC, the library that compiles kernels at run time, was not found.
    #[error(
        "NVRTC (libnvrtc), which compiles the kernels, was not found; install the CUDA toolkit, and \
         put its libraries on the loader's path (LD_LIBRARY_PATH, or PATH on Windows)"
    )]
    NoCompiler,
    /// The CUDA toolkit's header files were not found.
    #[error(
        "the CUDA toolkit's headers were not found; set CUDA_PATH to the folder that holds \
         include/cuda_runtime.h"
    )]
    NoHeaders,
}

/// Opens an NVIDIA GPU as `Device::cuda(index)` does, but first checks the driver, the device and the CUDA toolkit.
/// Returns an error that names whatever is missing.
pub fn open(index: usize) -> Result<Device, CudaError> {
    // SAFETY: this loads NVIDIA's own library, as CubeCL is about to.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err(CudaError::NoDriver);
    }
    let count = CudaContext::device_count().map_err(|error| CudaError::Driver(error.to_string()))?;
    let count = count as usize;
    if index >= count {
        return Err(CudaError::NoDevice { index, count });
    }
    // SAFETY: as for the driver.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(CudaError::NoCompiler);
    }
    let toolkit = cubecl::cuda::install::cuda_path();
    if !toolkit.is_some_and(|folder| folder.join("include/cuda_runtime.h").is_file()) {
        return Err(CudaError::NoHeaders);
    }
    Ok(Device::cuda(index))
}

/// Whether NCCL, which sums gradients across GPUs, is installed.
pub fn has_nccl() -> bool {
    // SAFETY: this loads NVIDIA's own library, as CubeCL would.
    unsafe { cudarc::nccl::sys::is_culib_present() }
}
