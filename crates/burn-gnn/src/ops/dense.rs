//! A linear layer (a dense matrix product) with a fused epilogue.

use burn::tensor::{DType, Device, Tensor};
use burn_gnn_kernels::spec::{Dense, Gram};

use super::{EpilogueOp, autodiff::Op};
use crate::launch::{run, run_all};

/// `epilogue(x * weight + addend)`.
pub(crate) fn dense(x: Tensor<2>, weight: Tensor<2>, addend: Option<Tensor<2>>, epilogue: EpilogueOp) -> Tensor<2> {
    let mut op = Op::default();
    let ((x, x_slot), (weight, weight_slot)) = (op.input(x), op.input(weight));
    let (addend, addend_slot) = op.optional(addend);
    let dims = [x.dims()[0], weight.dims()[1]];
    let saved_x = weight_slot.is_tracked().then(|| x.clone());
    let (output, saved) = epilogue.fuse(&mut op, dims[1], &x.device(), |epilogue| {
        run(Dense { addend, epilogue, ..Dense::product(x, weight.clone()) })
    });
    op.finish(output, dims, move |grad, grads| {
        let (grad, bias_slot) = saved.undo(grad, grads);
        // The weight's gradient comes first, so that the saved input is freed before its own gradient is allocated.
        match saved_x {
            Some(x) if x.dims()[1] > 0 => {
                let sums = run_all(Gram { sums_columns: bias_slot.is_tracked(), ..Gram::product(x, grad.clone()) });
                for (slot, sum) in [weight_slot, bias_slot].into_iter().zip(sums) {
                    grads.set(slot, || sum);
                }
            }
            _ => {
                // A weight that requires a gradient is empty in this branch, so it can serve as its own gradient.
                grads.set(weight_slot, || weight.clone());
                grads.set(bias_slot, || run(Gram::column_sums(grad.clone())));
            }
        }
        let earlier = grads.take_earlier(x_slot);
        grads.set(x_slot, || run(Dense::transposed(grad.clone(), weight, earlier)));
        grads.set(addend_slot, || grad);
    })
}

/// `x * weight`, in true f32 where Burn's product would round to TF32.
pub(crate) fn matmul(x: Tensor<2>, weight: Tensor<2>) -> Tensor<2> {
    dense(x, weight, None, EpilogueOp::NONE)
}

/// Zeros with the device and dtype of `like`, computed as a matrix product with an inner dimension of 0.
///
/// Burn's fusion may merge its own `zeros` with an operation on an empty tensor and then launch neither, which leaves
/// the buffer uninitialised.
pub(crate) fn zeros(dims: [usize; 2], like: &Tensor<2>) -> Tensor<2> {
    zeros_in(dims, like.dtype(), &like.device())
}

pub(crate) fn zeros_in([rows, width]: [usize; 2], dtype: DType, device: &Device) -> Tensor<2> {
    let [x, weight] = [[rows, 0], [0, width]].map(|dims| Tensor::empty(dims, (device, dtype)));
    run(Dense::product(x, weight))
}

/// A matrix filled with `value`, created on the device. It avoids the same fusion problem as [`zeros`].
pub(crate) fn filled(value: f64, dims: [usize; 2], dtype: DType, device: &Device) -> Tensor<2> {
    match zeros_in(dims, dtype, device) {
        empty if dims.contains(&0) => empty,
        zeros => zeros + value,
    }
}
