//! From a kernel on `Tensor`s to the backend that holds them.

use std::cell::RefCell;

use burn::{
    backend::{
        Backend, BackendTensor, DispatchDevice, DispatchKindConversion, DispatchTensor, Flex,
        tensor::{FloatTensor, IntTensor},
    },
    tensor::{DType, Device, Int, Tensor},
};

use crate::{
    limits::{expect_fits, expect_indexable},
    spec::Kernel,
    storage::{Output, working_dtype},
};

/// What to say about a device whose backend was not compiled in.
pub const UNSUPPORTED_DEVICE: &str = "burn-gnn has no kernels for this device. Use Device::flex(), \
    or enable its feature on burn-gnn, not only on burn: wgpu, vulkan, metal, cuda, rocm or remote";

/// The backend extension: one method, so that glue such as fusion's is written once.
pub(crate) trait Kernels: Backend {
    /// Runs a kernel whose arguments were checked, and whose outputs are not empty.
    fn run(
        kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>,
        outputs: &[Output],
    ) -> Vec<FloatTensor<Self>>;
}

/// Runs a kernel. The output has the dtype of the kernel's main input, and no autodiff.
///
/// # Panics
///
/// If the operands do not fit each other, a tensor is too large for the device, or their
/// backend was not compiled in. This is checked
/// here because, under fusion, a kernel's own panic comes later and on another thread.
pub fn run(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Tensor<2> {
    launch(kernel.into(), false).swap_remove(0)
}

/// [`run`] with the output in the [working dtype](working_dtype), for a part of a longer sum.
pub fn run_wide(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Tensor<2> {
    launch(kernel.into(), true).swap_remove(0)
}

/// [`run`] for a kernel with several outputs.
pub fn run_all(kernel: impl Into<Kernel<Tensor<2>, Tensor<1, Int>>>) -> Vec<Tensor<2>> {
    launch(kernel.into(), false)
}

fn launch(kernel: Kernel<Tensor<2>, Tensor<1, Int>>, is_wide: bool) -> Vec<Tensor<2>> {
    let device = kernel.lead().device().without_autodiff();
    let lead = kernel.lead().dtype();
    // The checks work on a plan, because cloning a tensor costs as much as all of them.
    let (plan, floats, ints) = kernel.into_plan();
    let shapes = (plan.clone()).map(&|at| floats[at].dims(), &|at| ints[at].dims()[0]);
    let (output_shapes, working) = (shapes.output_shapes(), working_dtype(lead));
    let outputs_in = |narrow: DType| {
        let output = |(position, &shape)| Output {
            shape,
            dtype: if is_wide || plan.is_always_wide(position) {
                working
            } else {
                narrow
            },
        };
        Vec::from_iter(output_shapes.iter().enumerate().map(output))
    };
    let wanted = outputs_in(lead);
    if wanted[0].shape.contains(&0) {
        // Not `zeros`: fusion would merge it with a neighbour, and then launch neither.
        return wanted
            .into_iter()
            .map(|output| Tensor::empty(output.shape, (&device, output.dtype)))
            .collect();
    }
    let (stored, dtypes) = plan.clone().map(&|at| floats[at].dtype(), &drop).storage();
    let written = outputs_in(stored);
    for output in &written {
        expect_fits(&output.shape, output.dtype, &device);
    }
    expect_fits(&shapes.scratch(&output_shapes), working, &device);
    let admit = |dims: &[usize], other: Device| {
        assert!(
            other == device,
            "kernel operands are on both {device:?} and {other:?}"
        );
        expect_indexable(plan.name(), dims, &device);
    };
    let float = |(float, dtype): (Tensor<2>, DType)| {
        admit(&float.dims(), float.device());
        cast(float.without_autodiff(), dtype).into_dispatch()
    };
    let int = |int: Tensor<1, Int>| {
        admit(&int.dims(), int.device());
        assert_eq!(int.dtype(), DType::U32, "kernels take their indices as u32");
        int.without_autodiff().into_dispatch()
    };
    let floats = floats.into_iter().zip(dtypes).map(float).collect();
    let operands = [floats, ints.into_iter().map(int).collect()];
    let outputs = match device.as_dispatch() {
        DispatchDevice::Flex(_) => on::<Flex>(plan, operands, &written),
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => on::<burn::backend::Cube>(plan, operands, &written),
        #[cfg(feature = "remote")]
        DispatchDevice::Remote(_) => on::<burn::backend::Remote>(plan, operands, &written),
        _ => panic!("{UNSUPPORTED_DEVICE} (the device is {device:?})"),
    };
    outputs
        .into_iter()
        .zip(wanted)
        .map(|(output, wanted)| cast(output, wanted.dtype))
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

fn cast(tensor: Tensor<2>, dtype: DType) -> Tensor<2> {
    if tensor.dtype() == dtype {
        return tensor;
    }
    expect_fits(&tensor.dims(), dtype, &tensor.device());
    tensor.cast(dtype)
}

fn on<B: Kernels>(
    plan: Kernel<usize, usize>,
    operands: [Vec<DispatchTensor>; 2],
    outputs: &[Output],
) -> Vec<Tensor<2>>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    let [floats, ints] = operands.map(|operands| RefCell::new(operands.into_iter()));
    let next = |operands: &RefCell<std::vec::IntoIter<DispatchTensor>>| -> BackendTensor<B> {
        let tensor = operands.borrow_mut().next().expect("the plan lists each");
        DispatchTensor::try_into_backend(tensor).expect("the device names the backend")
    };
    let kernel = plan.map(&|_| next(&floats).float(), &|_| next(&ints).int());
    let wrap = |output| {
        Tensor::from_dispatch(DispatchTensor::from_backend(BackendTensor::<B>::Float(
            output,
        )))
    };
    B::run(kernel, outputs).into_iter().map(wrap).collect()
}
