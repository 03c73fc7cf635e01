//! A kernel as one of Burn's custom operations, which fusion queues and a server receives.

use std::cell::RefCell;

use burn::backend::TensorMetadata;
use burn_ir::{BackendIr, CustomOpIr, HandleContainer, TensorId, TensorIr};

use crate::{
    dispatch::{Kernels, matrix_dims},
    spec::Kernel,
    storage::Output,
};

/// A kernel whose operands are positions among the inputs of its operation.
pub(crate) type Plan = Kernel<usize, usize>;

pub(crate) fn describe(
    name: &'static str,
    kernel: Kernel<TensorIr, TensorIr>,
    outputs: &[Output],
    new_id: impl Fn() -> TensorId,
) -> (Plan, CustomOpIr) {
    let inputs = RefCell::new(Vec::new());
    let list = |input| {
        let mut inputs = inputs.borrow_mut();
        inputs.push(input);
        inputs.len() - 1
    };
    let plan = kernel.map(&list, &list);
    let uninit = |output: &Output| TensorIr::uninit(new_id(), output.shape.into(), output.dtype);
    let outputs: Vec<_> = outputs.iter().map(uninit).collect();
    (plan, CustomOpIr::new(name, &inputs.into_inner(), &outputs))
}

/// The kernel on the backend's own tensors.
pub(crate) fn resolve<B: BackendIr>(
    plan: Plan,
    operation: &CustomOpIr,
    handles: &mut HandleContainer<B::Handle>,
) -> Kernel<B::FloatTensorPrimitive, B::IntTensorPrimitive> {
    let (inputs, handles) = (&operation.inputs, RefCell::new(handles));
    plan.map(&|at| handles.borrow_mut().get_float_tensor::<B>(&inputs[at]), &|at| {
        handles.borrow_mut().get_int_tensor::<B>(&inputs[at])
    })
}

pub(crate) fn outputs_of(operation: &CustomOpIr) -> Vec<Output> {
    let output = |output: &TensorIr| Output { shape: matrix_dims(&output.shape), dtype: output.dtype };
    operation.outputs.iter().map(output).collect()
}

/// Runs the kernel, and files its results as the operation's outputs.
pub(crate) fn execute<B: BackendIr + Kernels>(
    kernel: Kernel<B::FloatTensorPrimitive, B::IntTensorPrimitive>,
    operation: &CustomOpIr,
    handles: &mut HandleContainer<B::Handle>,
) {
    let (wanted, shape) = (outputs_of(operation), &operation.outputs[0].shape);
    let outputs = match shape.num_dims() {
        2 => B::run(kernel, &wanted),
        _ => B::run_reshaped(kernel, &wanted, shape),
    };
    // Burn does not compare them, and a wrong shape would read back as data.
    let made = outputs.iter().map(|output| (output.shape(), output.dtype()));
    let described = operation.outputs.iter();
    assert!(
        made.eq(described.map(|output| (output.shape.clone(), output.dtype))),
        "a kernel made the wrong shape or dtype"
    );
    for (description, output) in operation.outputs.iter().zip(outputs) {
        handles.register_float_tensor::<B>(&description.id, output);
    }
}
