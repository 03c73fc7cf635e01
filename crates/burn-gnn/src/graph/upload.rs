//! Device copies of host arrays.

use std::marker::PhantomData;

use burn::{
    backend::DispatchDevice,
    tensor::{AllocationProperty, Bytes, DType, Device, Int, Tensor, TensorData},
};
use burn_gnn_graph::{Csr, Schedule, TASK_EDGES};
use burn_gnn_kernels::{expect_fits, spec};
use bytemuck::Pod;

use super::cache::Cache;

/// An array of `u32` for the kernels.
pub(crate) type Words = Tensor<1, Int>;
pub(crate) type Adjacency = spec::Adjacency<Words>;
pub(crate) type Scales = spec::Scales<Tensor<2>>;

/// A host array as a tensor's data, without a copy.
fn shared<T: Pod + Send + 'static, const D: usize>(
    host: impl AsRef<[T]> + Send + 'static,
    dims: [usize; D],
    dtype: DType,
) -> TensorData {
    struct AsBytes<H, T>(H, PhantomData<T>);
    impl<H: AsRef<[T]>, T: Pod> AsRef<[u8]> for AsBytes<H, T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(self.0.as_ref())
        }
    }
    let bytes = Bytes::from_shared(bytes::Bytes::from_owner(AsBytes(host, PhantomData)), AllocationProperty::Native);
    TensorData::from_bytes(bytes, dims, dtype)
}

/// On the CPU the tensor shares the host's array instead of copying it.
pub(crate) fn words(host: impl AsRef<[u32]> + Send + 'static, device: &Device) -> Words {
    let dims = [host.as_ref().len()];
    if dims == [0] {
        return Tensor::empty(dims, (device, DType::U32));
    }
    expect_fits(&dims, DType::U32, device);
    Tensor::from_data(shared(host, dims, DType::U32), (device, DType::U32))
}

/// Uploads a float matrix in `dtype`, or by default in the device's float type. On the CPU, an f32 tensor shares the
/// host's array.
pub(crate) fn rows(
    host: std::sync::Arc<Vec<f32>>,
    dims: [usize; 2],
    device: &Device,
    dtype: Option<DType>,
) -> Tensor<2> {
    use half::{bf16, f16, vec::HalfFloatVecExt};
    struct Floats(std::sync::Arc<Vec<f32>>);
    impl AsRef<[f32]> for Floats {
        fn as_ref(&self) -> &[f32] {
            &self.0
        }
    }
    let dtype = dtype.unwrap_or_else(|| device.settings().float_dtype.into());
    if host.is_empty() {
        return Tensor::empty(dims, (device, dtype));
    }
    expect_fits(&dims, dtype, device);
    // Burn would convert one value at a time.
    let data = match dtype {
        DType::F16 => TensorData::new(Vec::<f16>::from_f32_slice(&host), dims),
        DType::BF16 => TensorData::new(Vec::<bf16>::from_f32_slice(&host), dims),
        _ => shared(Floats(host), dims, DType::F32),
    };
    Tensor::from_data(data, (device, dtype))
}

pub(crate) fn adjacency(csr: &Csr, device: &Device) -> Adjacency {
    scheduled(csr, TASK_EDGES, device)
}

/// Uploads a CSR. A GPU also gets a schedule of tasks with at most `limit` edges each, and so does a remote device,
/// which may be a GPU.
pub(super) fn scheduled(csr: &Csr, limit: usize, device: &Device) -> Adjacency {
    let (schedule, words) = match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Flex(_) => (Schedule::default(), words(csr.clone(), device)),
        _ => {
            let mut all = Vec::new();
            (csr.append_scheduled(limit, &mut all), words(all, device))
        }
    };
    Adjacency { shape: csr.shape(), schedule, words }
}

/// A tensor for users, in the device's own integer type.
pub(crate) fn ints(host: &[u32], device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(TensorData::new(host.to_vec(), [host.len()]), device)
}

pub(crate) fn floats<const D: usize>(host: Vec<f64>, dims: [usize; D], device: &Device, dtype: DType) -> Tensor<D> {
    Tensor::from_data(TensorData::new(host, dims), (device, dtype))
}

/// The factors that turn a sum over each row into a mean.
pub(crate) fn mean_scales(csr: &Csr, device: &Device, dtype: DType) -> Scales {
    let factors = csr.degrees().map(|degree| f64::from(degree.max(1)).recip()).collect();
    let values = floats(factors, [1, csr.shape().rows], device, dtype);
    Scales { values, columns: None, rows: Some(0), loops: None }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scaling {
    Mean,
    /// GCN's symmetric normalisation by the square roots of the degrees. It holds the weight of added self-loops, if
    /// any are added.
    Symmetric(Option<f64>),
    /// By the out-degrees of the sources and the in-degrees of the targets, between two node types.
    Bipartite,
}

/// Per-node scale factors, cached with the graph or the edge weights that they were computed from.
pub(crate) type ScaleCache = Cache<(Scaling, DType), Scales>;
