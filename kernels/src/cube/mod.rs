//! The kernels for CubeCL: one source for CUDA, ROCm, Metal, Vulkan and WebGPU.
//!
//! Adjacent units own adjacent vectors of one output row. There are no atomics or infinity
//! literals, plane operations are optional, and no count of nodes or edges is a compile-time value.
//!
//! Every load must be inside its buffer, even if its value is discarded. CubeCL 0.11 adds no bounds checks, although
//! its launches are called checked. wgpu hides that with checks of its own, but CUDA has none.
//!
//! A kernel computes in `F`, reads matrices in `E` and weights in `W`, and writes in `O`.

mod adam;
mod add_rows;
mod aggregate;
mod attention;
mod batch_norm;
mod buffer;
mod columns;
mod dense;
mod edge_dot;
mod epilogue;
mod extreme;
mod gated;
mod gather;
mod head_dots;
mod launch;
mod loss;
mod math;
mod matrix;
mod messages;
mod optional;
mod product;
mod rewrite;
mod rows;
mod scaled_add;
mod segment;
mod side;
mod softmax;
mod team;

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
            Kernel::CrossEntropy(kernel) => loss::run(kernel, output),
            Kernel::ApplyEpilogue(kernel) => epilogue::forward(kernel, output),
            Kernel::EpilogueBackward(kernel) => epilogue::backward(kernel, output),
            Kernel::Dense(kernel) => dense::run(kernel, output),
            Kernel::Adam(kernel) => return adam::run(kernel, outputs),
            Kernel::Gram(kernel) => return dense::gram(kernel, outputs),
            Kernel::ScaledAdd(kernel) => scaled_add::run(kernel, output),
            Kernel::HeadDots(kernel) => head_dots::forward(kernel, output),
            Kernel::HeadDotsBackward(kernel) => return head_dots::backward(kernel, outputs),
            Kernel::BatchNorm(kernel) => return batch_norm::forward(kernel, outputs),
            Kernel::BatchNormBackward(kernel) => return batch_norm::backward(kernel, outputs),
            Kernel::SharedBackward(kernel) => aggregate::shared_backward(kernel, output),
            Kernel::GatedSum(kernel) => gated::sum(kernel, output),
            Kernel::GatedEdges(kernel) => gated::edges(kernel, output),
            Kernel::SegmentDense(kernel) => segment::dense(kernel, output),
            Kernel::SegmentGram(kernel) => segment::gram(kernel, output),
        }]
    }
}
