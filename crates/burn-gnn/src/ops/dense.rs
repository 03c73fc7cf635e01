//! A linear map of node features with its epilogue.

use burn::tensor::{DType, Device, Tensor};
use burn_gnn_kernels::spec::{Dense, Epilogue, Gram};

use super::{Tail, autodiff::Op};
use crate::memory::run;

/// `tail(x * weight + addend)`.
pub(crate) fn dense(
    x: Tensor<2>,
    weight: Tensor<2>,
    addend: Option<Tensor<2>>,
    tail: Tail,
) -> Tensor<2> {
    let mut op = Op::default();
    let ((x, x_slot), (weight, weight_slot)) = (op.input(x), op.input(weight));
    let (addend, addend_slot) = op.optional(addend);
    let dims = [x.dims()[0], weight.dims()[1]];
    let saved_x = weight_slot.is_tracked().then(|| x.clone());
    let (output, tail) = tail.fuse(&mut op, dims[1], &x.device(), |epilogue| {
        run(Dense {
            x,
            weight: weight.clone(),
            addend,
            epilogue,
        })
    });
    op.finish(output, dims, move |grad, grads| {
        let grad = tail.pull_back(grad, grads);
        // First, so that the input is freed before its gradient is allocated.
        if let Some(x) = saved_x {
            grads.set(weight_slot, || run(Gram::product(x, grad.clone())));
        }
        grads.set(x_slot, || {
            run(Dense {
                x: grad.clone(),
                weight: weight.transpose(),
                addend: None,
                epilogue: Epilogue::NONE,
            })
        });
        grads.set(addend_slot, || grad);
    })
}

/// Zeros on the device and in the dtype of `like`, as a product over no features.
///
/// Burn's fusion may merge its own `zeros` with an operation on an empty tensor, and then launch
/// neither, which leaves the buffer as it was.
pub(crate) fn zeros(dims: [usize; 2], like: &Tensor<2>) -> Tensor<2> {
    zeros_in(dims, like.dtype(), &like.device())
}

pub(crate) fn zeros_in([rows, width]: [usize; 2], dtype: DType, device: &Device) -> Tensor<2> {
    let [x, weight] = [[rows, 0], [0, width]].map(|dims| Tensor::empty(dims, (device, dtype)));
    run(Dense {
        x,
        weight,
        addend: None,
        epilogue: Epilogue::NONE,
    })
}
