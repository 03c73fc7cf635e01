//! The `--device` flag.

use std::panic;

use burn::prelude::*;

/// A device, as it is named on the command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DeviceName {
    /// The CPU.
    Cpu,
    /// Any GPU, through Vulkan, Metal or DirectX. Needs the Cargo feature `wgpu`.
    Wgpu,
    /// An NVIDIA GPU. Needs the Cargo feature `cuda`.
    Cuda,
    /// An AMD GPU. Needs the Cargo feature `rocm`.
    Rocm,
}

impl DeviceName {
    /// Opens the device, or returns an error that says why it is unavailable.
    pub fn open(self) -> Result<Device, String> {
        let name = format!("{self:?}").to_lowercase();
        let device = match self {
            Self::Cpu => return Ok(Device::flex()),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Some(Device::wgpu(DeviceKind::DefaultDevice)),
            #[cfg(feature = "cuda")]
            Self::Cuda => Some(burn_gnn::cuda::open(0).map_err(|error| error.to_string())?),
            #[cfg(feature = "rocm")]
            Self::Rocm => Some(Device::rocm(0)),
            #[allow(unreachable_patterns)]
            _ => None,
        };
        let device: Device = device.ok_or(format!("this build has no {name} support; add `--features {name}`"))?;
        match responds(&device) {
            true => Ok(device),
            false => Err(format!("no {name} device was found; check that its driver is installed")),
        }
    }
}

/// Whether a tensor can be copied to the device and back. Without a driver Burn panics, partly on a worker thread, so
/// the panic hook is silenced during the test.
fn responds(device: &Device) -> bool {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let probe = panic::AssertUnwindSafe(|| Tensor::<1>::from_floats([1.0], device).try_into_data().is_ok());
    let responds = panic::catch_unwind(probe).unwrap_or(false);
    panic::set_hook(hook);
    responds
}
