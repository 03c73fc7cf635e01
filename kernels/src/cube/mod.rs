//! The kernels for CubeCL: one source for CUDA, ROCm, Metal, Vulkan and WebGPU.
//!
//! Adjacent units own adjacent vectors of one output row. There are no atomics or infinity
//! literals, plane operations are optional, and no count of nodes or edges is a compile-time value.
//! Every launch is bounds-checked.
//!
//! A kernel computes in `F`, reads matrices in `E` and weights in `W`, and writes in `O`.

mod add_rows;
mod aggregate;
mod attention;
mod dense;
mod edge_dot;
mod epilogue;
mod extreme;
mod gated;
mod gather;
mod launch;
mod math;
mod messages;
mod rows;
mod segment;
mod softmax;
mod team;
mod tune;

use burn_cubecl::{CubeBackend, tensor::CubeTensor};

use crate::{dispatch::Kernels, spec::Kernel, storage::Output};

impl Kernels for CubeBackend {
    fn run(kernel: Kernel<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
        let output = outputs[0];
        vec![match kernel {
            Kernel::Attend(kernel) => return attention::forward(kernel, outputs),
            Kernel::AttendBackward(kernel) => return attention::backward(kernel, outputs),
            Kernel::Aggregate(kernel) => aggregate::run(kernel, output),
            Kernel::TieShares(kernel) => extreme::tie_shares(kernel, output),
            Kernel::ExtremeBackward(kernel) => extreme::backward(kernel, output),
            Kernel::EdgeDot(kernel) => edge_dot::run(kernel, output),
            Kernel::Gather(kernel) => gather::run(kernel, output),
            Kernel::AddRows(kernel) => add_rows::run(kernel, output),
            Kernel::Softmax(kernel) => softmax::run(kernel, output),
            Kernel::Finish(kernel) => epilogue::finish(kernel, output),
            Kernel::FinishBackward(kernel) => epilogue::backward(kernel, output),
            Kernel::Dense(kernel) => dense::run(kernel, output),
            Kernel::Gram(kernel) => dense::gram(kernel, output),
            Kernel::SharedBackward(kernel) => aggregate::shared_backward(kernel, output),
            Kernel::GatedSum(kernel) => gated::sum(kernel, output),
            Kernel::GatedEdges(kernel) => gated::edges(kernel, output),
            Kernel::SegmentDense(kernel) => segment::dense(kernel, output),
            Kernel::SegmentGram(kernel) => segment::gram(kernel, output),
        }]
    }
}
