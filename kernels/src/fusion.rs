//! Queues a kernel as one opaque operation in Burn's fusion stream.

use burn::{
    backend::tensor::{FloatTensor, IntTensor},
    tensor::Shape,
};
use burn_fusion::{
    ExecutionError, Fusion, FusionBackend, FusionRuntime,
    custom::{CustomOpIr, HandleContainer, Operation, OperationIr, StreamId},
};

use crate::{
    description::{Plan, describe, execute, resolve},
    dispatch::Kernels,
    forced::Forced,
    spec::Kernel,
    storage::Output,
};

#[derive(Debug)]
struct Queued<B> {
    plan: Plan,
    operation: CustomOpIr,
    /// Carried from the thread that started the kernel.
    forced: Forced,
    backend: std::marker::PhantomData<B>,
}

impl<B: FusionBackend + Kernels> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(
        &self,
        handles: &mut HandleContainer<<B::FusionRuntime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let kernel = resolve::<B>(self.plan.clone(), &self.operation, handles);
        self.forced.during(|| execute::<B>(kernel, &self.operation, handles));
        Ok(())
    }
}

impl<B: FusionBackend + Kernels> Kernels for Fusion<B> {
    fn run(kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>, outputs: &[Output]) -> Vec<FloatTensor<Self>> {
        queue::<B>(kernel, outputs, None)
    }

    /// The reshapes happen inside the operation, where they cost nothing.
    fn run_reshaped(
        kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>,
        outputs: &[Output],
        shape: &Shape,
    ) -> Vec<FloatTensor<Self>> {
        queue::<B>(kernel, outputs, Some(shape))
    }
}

fn queue<B: FusionBackend + Kernels>(
    kernel: Kernel<FloatTensor<Fusion<B>>, IntTensor<Fusion<B>>>,
    outputs: &[Output],
    shape: Option<&Shape>,
) -> Vec<FloatTensor<Fusion<B>>> {
    let (client, name) = (kernel.lead().client.clone(), kernel.name());
    let kernel = kernel.map(&|float| float.into_ir(), &|int| int.into_ir());
    let (plan, mut operation) = describe(name, kernel, outputs, || client.create_empty_handle());
    if let Some(shape) = shape {
        for output in &mut operation.outputs {
            output.shape = shape.clone();
        }
    }
    let queued = Queued::<B> {
        plan,
        operation: operation.clone(),
        forced: Forced::current(),
        backend: std::marker::PhantomData,
    };
    client.register(StreamId::current(), OperationIr::Custom(operation), queued)
}
