//! Burn's `exp`, `log`, `cos` and the like, with full f64 precision on every device.

use burn::tensor::{DType, Device, Tensor};

/// `function(x)`, on the CPU if `x` is f64.
///
/// Vulkan defines these functions only up to f32, and in f64 gives wrong values without an error.
pub(crate) fn transcendental(x: Tensor<2>, function: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
    let device = x.device();
    if x.dtype() != DType::F64 || device == Device::flex() {
        return function(x);
    }
    function(x.to_device(&Device::flex())).to_device(&device)
}
