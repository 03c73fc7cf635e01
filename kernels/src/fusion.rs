//! Queues a kernel as one opaque operation in Burn's fusion stream.

use burn::backend::tensor::{FloatTensor, IntTensor};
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
        self.forced
            .during(|| execute::<B>(kernel, &self.operation, handles));
        Ok(())
    }
}

impl<B: FusionBackend + Kernels> Kernels for Fusion<B> {
    fn run(
        kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>,
        outputs: &[Output],
    ) -> Vec<FloatTensor<Self>> {
        let (client, name) = (kernel.lead().client.clone(), kernel.name());
        let kernel = kernel.map(&|float| float.into_ir(), &|int| int.into_ir());
        let (plan, operation) = describe(name, kernel, outputs, || client.create_empty_handle());
        let queued = Queued::<B> {
            plan,
            operation: operation.clone(),
            forced: Forced::current(),
            backend: std::marker::PhantomData,
        };
        client.register(StreamId::current(), OperationIr::Custom(operation), queued)
    }
}
