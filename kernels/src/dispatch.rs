//! From a kernel on `Tensor`s to the backend that holds them.

use std::cell::RefCell;

use burn::{
    backend::{
        Backend, BackendTensor, DispatchDevice, DispatchKindConversion, DispatchTensor, Flex,
        tensor::{FloatTensor, IntTensor},
    },
    tensor::{DType, Int, Tensor},
};

use crate::{
    limits::expect_fits,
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
    let (device, lead) = (
        kernel.lead().device().without_autodiff(),
        kernel.lead().dtype(),
    );
    let (working, statistics) = (working_dtype(lead), kernel.statistics());
    let shapes = kernel
        .clone()
        .map(&|float| float.dims(), &|int| int.dims()[0]);
    let outputs_in = |narrow: DType| {
        let output = |(position, shape)| Output {
            shape,
            dtype: if is_wide || statistics == Some(position) {
                working
            } else {
                narrow
            },
        };
        Vec::from_iter(shapes.output_shapes().into_iter().enumerate().map(output))
    };
    let wanted = outputs_in(lead);
    if wanted[0].shape.contains(&0) {
        // Not `zeros`: fusion would merge it with a neighbour, and then launch neither.
        return wanted
            .into_iter()
            .map(|output| Tensor::empty(output.shape, (&device, output.dtype)))
            .collect();
    }
    let (stored, dtypes) = kernel.clone().map(&|float| float.dtype(), &drop).storage();
    let (written, dtypes) = (outputs_in(stored), RefCell::new(dtypes.into_iter()));
    let (largest, is_scratch) = shapes.largest_buffer();
    expect_fits(
        &largest,
        if is_scratch {
            working
        } else {
            written[0].dtype
        },
        &device,
    );
    let admit = |other| {
        assert!(
            other == device,
            "kernel operands are on both {device:?} and {other:?}"
        )
    };
    let kernel = kernel.map(
        &|float| {
            admit(float.device());
            let dtype = dtypes
                .borrow_mut()
                .next()
                .expect("there is one for each operand");
            cast(float.without_autodiff(), dtype).into_dispatch()
        },
        &|int| {
            admit(int.device());
            assert_eq!(int.dtype(), DType::U32, "kernels take their indices as u32");
            int.without_autodiff().into_dispatch()
        },
    );
    let outputs = match device.as_dispatch() {
        DispatchDevice::Flex(_) => on::<Flex>(kernel, &written),
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => on::<burn::backend::Cube>(kernel, &written),
        #[cfg(feature = "remote")]
        DispatchDevice::Remote(_) => on::<burn::backend::Remote>(kernel, &written),
        _ => panic!("{UNSUPPORTED_DEVICE} (the device is {device:?})"),
    };
    outputs
        .into_iter()
        .zip(wanted)
        .map(|(output, wanted)| cast(output, wanted.dtype))
        .collect()
}

fn cast(tensor: Tensor<2>, dtype: DType) -> Tensor<2> {
    if tensor.dtype() == dtype {
        return tensor;
    }
    expect_fits(&tensor.dims(), dtype, &tensor.device());
    tensor.cast(dtype)
}

fn on<B: Kernels>(
    kernel: Kernel<DispatchTensor, DispatchTensor>,
    outputs: &[Output],
) -> Vec<Tensor<2>>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    let unwrap = |tensor| -> BackendTensor<B> {
        DispatchTensor::try_into_backend(tensor).expect("the device names the backend")
    };
    let kernel = kernel.map(&|float| unwrap(float).float(), &|int| unwrap(int).int());
    let wrap = |output| {
        Tensor::from_dispatch(DispatchTensor::from_backend(BackendTensor::<B>::Float(
            output,
        )))
    };
    B::run(kernel, outputs).into_iter().map(wrap).collect()
}
