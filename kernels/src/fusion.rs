//! Queues a kernel as one opaque operation in Burn's fusion stream.

use std::cell::RefCell;

use burn::backend::{
    TensorMetadata,
    tensor::{FloatTensor, IntTensor},
};
use burn_fusion::{
    ExecutionError, Fusion, FusionBackend, FusionRuntime,
    custom::{CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr},
};

use crate::{dispatch::Kernels, forced::Forced, spec::Kernel, storage::Output};

#[derive(Debug)]
struct Queued<B> {
    kernel: Kernel<TensorIr, TensorIr>,
    outputs: Vec<TensorIr>,
    /// Carried from the thread that started the kernel.
    forced: Forced,
    backend: std::marker::PhantomData<B>,
}

impl<B: FusionBackend + Kernels> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(
        &self,
        handles: &mut HandleContainer<<B::FusionRuntime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let handles = RefCell::new(handles);
        let kernel = self.kernel.clone().map(
            &|float| handles.borrow_mut().get_float_tensor::<B>(&float),
            &|int| handles.borrow_mut().get_int_tensor::<B>(&int),
        );
        let wanted: Vec<Output> = self
            .outputs
            .iter()
            .map(|output| Output {
                shape: output.shape.dims(),
                dtype: output.dtype,
            })
            .collect();
        let outputs = self.forced.during(|| B::run(kernel, &wanted));
        let handles = handles.into_inner();
        // Fusion does not compare them, and a wrong shape would read back as data.
        assert!(
            outputs
                .iter()
                .map(|output| (output.shape().dims(), output.dtype()))
                .eq(wanted.iter().map(|output| (output.shape, output.dtype))),
            "a kernel made the wrong shape or dtype"
        );
        for (description, output) in self.outputs.iter().zip(outputs) {
            handles.register_float_tensor::<B>(&description.id, output);
        }
        Ok(())
    }
}

impl<B: FusionBackend + Kernels> Kernels for Fusion<B> {
    fn run(
        kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>,
        outputs: &[Output],
    ) -> Vec<FloatTensor<Self>> {
        let client = kernel.lead().client.clone();
        let inputs = RefCell::new(Vec::new());
        let describe = |tensor: FloatTensor<Self>| {
            let description = tensor.into_ir();
            inputs.borrow_mut().push(description.clone());
            description
        };
        let kernel = kernel.map(&describe, &describe);
        let uninit = |output: &Output| {
            TensorIr::uninit(
                client.create_empty_handle(),
                output.shape.into(),
                output.dtype,
            )
        };
        let outputs: Vec<_> = outputs.iter().map(uninit).collect();
        let description = CustomOpIr::new(kernel.name(), &inputs.borrow(), &outputs);
        let queued = Queued::<B> {
            kernel,
            outputs,
            forced: Forced::current(),
            backend: std::marker::PhantomData,
        };
        client.register(
            StreamId::current(),
            OperationIr::Custom(description),
            queued,
        )
    }
}
