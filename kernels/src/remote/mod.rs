//! Kernels on another machine, as one custom operation of burn-remote.

mod check;
mod indices;

use burn::{
    backend::{
        DispatchDevice, Flex, Remote, TensorMetadata,
        tensor::{FloatTensor, IntTensor},
    },
    remote::CustomOpClient,
    server::RemoteServer,
    tensor::Device,
};
use burn_ir::{BackendIr, ScalarIr};

use crate::{
    UNSUPPORTED_DEVICE,
    description::{Plan, describe, execute, resolve},
    dispatch::Kernels,
    spec::Kernel,
    storage::Output,
};

/// It holds the version, because a plan's encoding may change with any release.
const OPERATION: &str = concat!("burn_gnn/", env!("CARGO_PKG_VERSION"));

impl Kernels for Remote {
    fn run(kernel: Kernel<FloatTensor<Self>, IntTensor<Self>>, outputs: &[Output]) -> Vec<FloatTensor<Self>> {
        let client = CustomOpClient::new(&TensorMetadata::device(kernel.lead()));
        let kernel = kernel.map(&|float| float.into_ir(), &|int| int.into_ir());
        let (plan, mut operation) = describe(OPERATION, kernel, outputs, || client.create_empty_handle());
        operation.scalars = encode(&plan);
        client.register(operation)
    }
}

/// Scalars are all that an operation carries beside its tensors.
fn encode(plan: &Plan) -> Vec<ScalarIr> {
    let mut bytes = rmp_serde::to_vec(plan).expect("a plan is plain data");
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let scalar = |&word| ScalarIr::UInt(u64::from_le_bytes(word));
    bytes.as_chunks().0.iter().map(scalar).collect()
}

fn decode(scalars: &[ScalarIr]) -> Plan {
    let bytes = |scalar: &ScalarIr| scalar.elem::<u64>().to_le_bytes();
    let bytes: Vec<u8> = scalars.iter().flat_map(bytes).collect();
    rmp_serde::from_slice(&bytes).expect("the client sent no kernel of burn-gnn")
}

/// Lets a server run the kernels on the backend of `device`.
///
/// # Panics
///
/// If that backend was not compiled in.
pub fn with_kernels(server: RemoteServer, device: &Device) -> RemoteServer {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Flex(_) => serving::<Flex>(server),
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => serving::<burn::backend::Cube>(server),
        _ => panic!("{UNSUPPORTED_DEVICE} (the device is {device:?})"),
    }
}

/// A panic in here ends that client's session, and Burn logs its message.
fn serving<B: BackendIr + Kernels>(server: RemoteServer) -> RemoteServer {
    server.with_custom_op::<B, _>(OPERATION, |handles, operation, _| {
        let plan = decode(&operation.scalars);
        let kernel = resolve::<B>(plan.clone(), operation, handles);
        check::received::<B>(&kernel, plan, operation);
        execute::<B>(kernel, operation, handles);
    })
}
