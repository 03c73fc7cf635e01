//! A tensor's buffer and sizes, checked to be countable in 32 bits.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::optional::OptionalLaunch;

/// Kernels count units and elements in 32 bits.
const COUNTABLE: u64 = 1 << 32;

/// wgpu refuses to bind a buffer of no bytes, and a discarded load may read the first vector.
pub(super) const LEAST_BYTES: usize = 64;

pub(super) fn dims(tensor: &CubeTensor) -> [usize; 2] {
    tensor.meta.shape().dims()
}

pub(super) fn strides(tensor: &CubeTensor) -> [usize; 2] {
    [0, 1].map(|axis| tensor.meta.strides()[axis])
}

/// Binds a tensor's buffer. Every operand and output goes through here.
///
/// Its sizes go to the kernel as scalars. CubeCL's `Tensor` would upload them for each new shape.
pub(super) fn buffer(tensor: &CubeTensor) -> BufferArg {
    let handle =
        if tensor.handle.size_in_used() == 0 { tensor.client.empty(LEAST_BYTES) } else { tensor.handle.clone() };
    let len = handle.size_in_used() / tensor.dtype.size() as u64;
    expect_countable("elements in a buffer", len + 1);
    // SAFETY: the length is that of the handle's own bytes.
    unsafe { BufferArg::from_raw_parts(handle, len as usize) }
}

pub(super) fn maybe_buffer<T: LaunchArg<RuntimeArg = BufferArg>>(tensor: Option<&CubeTensor>) -> OptionalLaunch<T> {
    tensor.map(buffer).into()
}

pub(super) fn expect_countable(what: &str, count: u64) {
    assert!(count <= COUNTABLE, "a kernel needs {count} {what}, but a GPU counts them in 32 bits. Use smaller batches");
}
