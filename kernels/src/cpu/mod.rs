//! The kernels for Flex: rayon across rows, SIMD across features.

mod adam;
mod add_rows;
mod aggregate;
mod attention;
mod batch_norm;
mod dense;
mod edge_dot;
mod epilogue;
mod extreme;
mod factored_gates;
mod gated;
mod gates;
mod gather;
mod loss;
mod product;
mod rowwise;
mod runtime;
mod sddmm;
mod segment;
mod shared;
mod slabs;
mod softmax;
mod spmm;
mod spmv;
mod sum;

use burn::{
    backend::{Flex, ops::FloatTensorOps},
    tensor::DType,
};
use burn_flex::FlexTensor;

pub use runtime::level::{SimdLevel, with_simd_level};
use runtime::{real::Real, stored::Stored};

use crate::{dispatch::Kernels, spec::Kernel, storage::Output};

impl Kernels for Flex {
    fn run(kernel: Kernel<FlexTensor, FlexTensor>, outputs: &[Output]) -> Vec<FlexTensor> {
        match kernel.lead().dtype() {
            DType::F64 => run::<f64, f64>(kernel, outputs),
            DType::F16 | DType::BF16 if !SimdLevel::current().reads_halves() => run_widened(kernel, outputs),
            DType::F16 => run::<f32, half::f16>(kernel, outputs),
            DType::BF16 => run::<f32, half::bf16>(kernel, outputs),
            _ => run::<f32, f32>(kernel, outputs),
        }
    }
}

/// Half precision through the kernels for f32, on copies.
fn run_widened(kernel: Kernel<FlexTensor, FlexTensor>, outputs: &[Output]) -> Vec<FlexTensor> {
    let dtype = DType::F32;
    let kernel = kernel.map(&|float| Flex::float_cast(float, dtype.into()), &|int| int);
    let wide = Vec::from_iter(outputs.iter().map(|&output| Output { dtype, ..output }));
    let narrow = |(result, output): (_, &Output)| Flex::float_cast(result, output.dtype.into());
    let results = run::<f32, f32>(kernel, &wide);
    results.into_iter().zip(outputs).map(narrow).collect()
}

/// Computes in `T`, on matrices that are stored in `E`.
fn run<T: Real, E: Stored<Real = T>>(kernel: Kernel<FlexTensor, FlexTensor>, outputs: &[Output]) -> Vec<FlexTensor> {
    let output = outputs[0];
    vec![match kernel {
        Kernel::Attend(kernel) => return attention::forward::<T, E>(kernel, outputs),
        Kernel::AttendBackward(kernel) => return attention::backward::<T, E>(kernel, outputs),
        Kernel::Adam(kernel) => return adam::run::<T>(kernel, outputs),
        Kernel::Gram(kernel) => return dense::gram::<T, E>(kernel, outputs),
        Kernel::BatchNorm(kernel) => return batch_norm::forward::<T, E>(kernel, outputs),
        Kernel::BatchNormBackward(kernel) => return batch_norm::backward::<T, E>(kernel, outputs),
        Kernel::HeadDotsBackward(kernel) => {
            return rowwise::head_dots_backward::<T, E>(kernel, outputs);
        }
        Kernel::HeadDots(kernel) => rowwise::head_dots::<T, E>(kernel, output),
        Kernel::ScaledAdd(kernel) => rowwise::scaled_add::<T, E>(kernel, output),
        Kernel::Aggregate(kernel) => aggregate::run::<T, E>(kernel, output),
        Kernel::TieShares(kernel) => extreme::tie_shares::<T, E>(kernel, output),
        Kernel::ExtremeBackward(kernel) => extreme::backward::<T, E>(kernel, output),
        Kernel::SharedBackward(kernel) => shared::backward::<T, E>(kernel, output),
        Kernel::EdgeDot(kernel) => edge_dot::run::<T, E>(kernel, output),
        Kernel::Gather(kernel) => gather::run::<T, E>(kernel, output),
        Kernel::Softmax(kernel) => softmax::run::<T, E>(kernel, output),
        Kernel::CrossEntropy(kernel) => loss::cross_entropy::<T, E>(kernel, output),
        Kernel::GatedSum(kernel) => gated::sum::<T, E>(kernel, output),
        Kernel::GatedEdges(kernel) => gated::edges::<T, E>(kernel, output),
        Kernel::SegmentDense(kernel) => segment::dense::<T, E>(kernel, output),
        Kernel::SegmentGram(kernel) => segment::gram::<T, E>(kernel, output),
        Kernel::ApplyEpilogue(kernel) => epilogue::forward::<T, E>(kernel, output),
        Kernel::EpilogueBackward(kernel) => epilogue::backward::<T, E>(kernel, output),
        Kernel::Dense(kernel) => dense::run::<T, E>(kernel, output),
        Kernel::AddRows(kernel) => add_rows::run::<T, E>(kernel),
    }]
}
