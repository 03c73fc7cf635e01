//! From a kernel on `Tensor`s to the backend that holds them.

use std::cell::RefCell;

use burn::{
    backend::{
        Backend, BackendTensor, Dispatch, DispatchDevice, DispatchKindConversion, DispatchTensor, Flex, TensorMetadata,
        ops::FloatTensorOps,
        tensor::{FloatTensor, IntTensor},
    },
    tensor::{DType, Device, Int, Shape, Tensor},
};

use crate::{
    limits::{expect_fits, expect_indexable},
    spec::{Dims, Kernel, Written},
    storage::{Output, working_dtype},
};

/// What to say about a device whose backend was not compiled in.
pub const UNSUPPORTED_DEVICE: &str = "burn-gnn has no kernels for this device. Use Device::flex(), \
    or enable its feature on burn-gnn, not only on burn: wgpu, vulkan, metal, cuda, rocm or remote";

/// The backend extension: one method for all kernels, so that glue such as fusion's is written once.
pub(crate) trait Kernels: Backend {
    /// Runs a kernel whose arguments were checked, and whose outputs are not empty.
    fn run(kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>, outputs: &[Output]) -> Vec<FloatTensor<Self>>;

    /// The same where all float operands and outputs have one `shape`, which is not a matrix's.
    fn run_reshaped(
        kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>,
        outputs: &[Output],
        shape: &Shape,
    ) -> Vec<FloatTensor<Self>> {
        let as_matrix = |float| Self::float_reshape(float, matrix_dims(shape).into());
        let results = Self::run(kernel.map(&as_matrix, &|int| int), outputs);
        let restored = |result| Self::float_reshape(result, shape.clone());
        results.into_iter().map(restored).collect()
    }
}

/// All axes but the last, by the last.
pub(crate) fn matrix_dims(shape: &Shape) -> Dims {
    let (&width, rest) = shape.split_last().unwrap_or((&1, &[]));
    [rest.iter().product(), width]
}

/// Runs a kernel. The output has the dtype of the kernel's main input, and no autodiff.
///
/// # Panics
///
/// If the operands do not fit each other, a tensor is too large for the device, or their
/// backend was not compiled in. This is checked
/// here because, under fusion, a kernel's own panic comes later and on another thread.
pub fn run(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Tensor<2> {
    on_matrices(kernel.into(), false).swap_remove(0)
}

/// [`run`] with the output in the [working dtype](working_dtype), for a part of a longer sum.
pub fn run_wide(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Tensor<2> {
    on_matrices(kernel.into(), true).swap_remove(0)
}

/// [`run`] for a kernel with several outputs.
pub fn run_all(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Vec<Tensor<2>> {
    on_matrices(kernel.into(), false)
}

/// [`run_all`] for an elementwise kernel on tensors of any rank, which have one shape, are not empty
/// and have no autodiff. Under fusion this spares the host an operation for each reshape.
pub fn run_elementwise(kernel: impl Into<Kernel<DispatchTensor, Tensor<1, Int>>>) -> Vec<DispatchTensor> {
    let (plan, floats, ints) = kernel.into().into_plan();
    let shape = floats[0].shape();
    assert!(
        floats.iter().all(|float| float.shape() == shape) && shape.num_elements() > 0,
        "the operands of {} differ in shape, or are empty",
        plan.name()
    );
    launch(plan, floats, ints, false)
}

fn on_matrices(kernel: Kernel<Tensor<2>, Tensor<1, Int>>, is_wide: bool) -> Vec<Tensor<2>> {
    // The checks work on a plan, because cloning a tensor costs as much as all of them.
    let (plan, floats, ints) = kernel.into_plan();
    let plain = |float: Tensor<2>| float.without_autodiff().into_dispatch();
    let outputs = launch(plan, floats.into_iter().map(plain).collect(), ints, is_wide);
    outputs.into_iter().map(Tensor::from_dispatch).collect()
}

fn launch(
    plan: Kernel<usize, usize>,
    floats: Vec<DispatchTensor>,
    ints: Vec<Tensor<1, Int>>,
    is_wide: bool,
) -> Vec<DispatchTensor> {
    let lead = &floats[*plan.lead()];
    let (device, lead_shape, lead) = (Device::new(lead.device()), lead.shape(), lead.dtype());
    let shapes = (plan.clone()).map(&|at| matrix_dims(&floats[at].shape()), &|at| ints[at].dims()[0]);
    let (outputs, working) = (shapes.outputs(), working_dtype(lead));
    let outputs_in = |narrow: DType| {
        let output = |output: &Written| Output {
            shape: output.shape,
            dtype: if is_wide || output.is_wide { working } else { narrow },
        };
        Vec::from_iter(outputs.iter().map(output))
    };
    let wanted = outputs_in(lead);
    if wanted[0].shape.contains(&0) {
        // Not `zeros`: fusion would merge it with a neighbour, and then launch neither.
        return wanted
            .into_iter()
            .map(|output| Tensor::<2>::empty(output.shape, (&device, output.dtype)).into_dispatch())
            .collect();
    }
    let (stored, dtypes) = plan.clone().map(&|at| floats[at].dtype(), &drop).storage(&outputs);
    let written = outputs_in(stored);
    for output in &written {
        expect_fits(&output.shape, output.dtype, &device);
    }
    expect_fits(&shapes.scratch(&outputs), working, &device);
    let admit = |dims: &[usize], other: Device| {
        assert!(other == device, "kernel operands are on both {device:?} and {other:?}");
        expect_indexable(plan.name(), dims, &device);
    };
    let float = |(float, dtype): (DispatchTensor, DType)| {
        admit(&float.shape(), Device::new(float.device()));
        cast(float, dtype, &device)
    };
    let int = |int: Tensor<1, Int>| {
        admit(&int.dims(), int.device());
        assert_eq!(int.dtype(), DType::U32, "kernels take their indices as u32");
        int.without_autodiff().into_dispatch()
    };
    let floats = floats.into_iter().zip(dtypes).map(float).collect();
    let operands = [floats, ints.into_iter().map(int).collect()];
    let outputs = match device.as_dispatch() {
        DispatchDevice::Flex(_) => on::<Flex>(plan, operands, &written, &lead_shape),
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => on::<burn::backend::Cube>(plan, operands, &written, &lead_shape),
        #[cfg(feature = "remote")]
        DispatchDevice::Remote(_) => on::<burn::backend::Remote>(plan, operands, &written, &lead_shape),
        _ => panic!("{UNSUPPORTED_DEVICE} (the device is {device:?})"),
    };
    outputs
        .into_iter()
        .zip(wanted)
        .map(|(output, wanted)| cast(output, wanted.dtype, &device))
        .collect()
}

impl<F, I> Kernel<F, I> {
    /// The operands in the order of `map`, and the kernel with their positions in place of them.
    fn into_plan(self) -> (Kernel<usize, usize>, Vec<F>, Vec<I>) {
        fn list<T>(all: &RefCell<Vec<T>>, operand: T) -> usize {
            let mut all = all.borrow_mut();
            all.push(operand);
            all.len() - 1
        }
        let (floats, ints) = Default::default();
        let plan = self.map(&|float| list(&floats, float), &|int| list(&ints, int));
        (plan, floats.into_inner(), ints.into_inner())
    }
}

fn cast(tensor: DispatchTensor, dtype: DType, device: &Device) -> DispatchTensor {
    if tensor.dtype() == dtype {
        return tensor;
    }
    expect_fits(&tensor.shape(), dtype, device);
    Dispatch::float_cast(tensor, dtype.into())
}

fn on<B: Kernels>(
    plan: Kernel<usize, usize>,
    operands: [Vec<DispatchTensor>; 2],
    outputs: &[Output],
    lead_shape: &Shape,
) -> Vec<DispatchTensor>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    let [floats, ints] = operands.map(|operands| RefCell::new(operands.into_iter()));
    let next = |operands: &RefCell<std::vec::IntoIter<DispatchTensor>>| -> BackendTensor<B> {
        let tensor = operands.borrow_mut().next().expect("the plan lists each");
        DispatchTensor::try_into_backend(tensor).expect("the device names the backend")
    };
    let kernel = plan.map(&|_| next(&floats).float(), &|_| next(&ints).int());
    let results = match lead_shape.num_dims() {
        2 => B::run(kernel, outputs),
        _ => B::run_reshaped(kernel, outputs, lead_shape),
    };
    let wrap = |result| DispatchTensor::from_backend(BackendTensor::<B>::Float(result));
    results.into_iter().map(wrap).collect()
}
