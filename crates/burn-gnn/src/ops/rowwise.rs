//! Small row-wise operations: each row of the output depends only on the same row of the inputs.

use std::marker::PhantomData;

use burn::tensor::Tensor;
use burn_gnn_kernels::{
    spec::{HeadDots, HeadDotsBackward, ScaledAdd},
    working_dtype,
};

use super::{autodiff::Op, zeros_from};
use crate::launch::{run, run_all};

/// `[rows, heads]`: the dot product of each head's features with its row of `vectors`.
pub(crate) fn head_dots(x: Tensor<2>, vectors: Tensor<2>) -> Tensor<2> {
    let dims = [x.dims()[0], vectors.dims()[0]];
    if dims[0] == 0 {
        return zeros_from(dims, [x, vectors]);
    }
    let mut op = Op::default();
    let ((x, x_slot), (vectors, vector_slot)) = (op.input(x), op.input(vectors));
    let dots = HeadDots { x, vectors, ints: PhantomData };
    op.finish(run(dots.clone()), dims, move |grad, grads| {
        let addend = grads.take_earlier(x_slot);
        let found = run_all(HeadDotsBackward { dots, grad, addend });
        for (slot, gradient) in [x_slot, vector_slot].into_iter().zip(found) {
            grads.set(slot, || gradient);
        }
    })
}

/// GIN's update, `incoming + (1 + eps) * own`, where `eps` is a scalar.
pub(crate) fn plus_own(incoming: Tensor<2>, own: Tensor<2>, eps: Tensor<1>) -> Tensor<2> {
    let dims = incoming.dims();
    if dims.contains(&0) {
        return zeros_from(dims, [incoming, own, eps.unsqueeze()]);
    }
    let mut op = Op::default();
    let ((incoming, incoming_slot), (own, own_slot)) = (op.input(incoming), op.input(own));
    let (eps, eps_slot) = op.row(eps);
    let scaled = move |x, addend| run(ScaledAdd { offset: 1.0, addend, ..ScaledAdd::product(x, eps.clone()) });
    let saved = eps_slot.is_tracked().then(|| own.clone());
    let own = own.cast(incoming.dtype());
    op.finish(scaled(own, Some(incoming)), dims, move |grad, grads| {
        if let Some(own) = saved {
            let wide = working_dtype(grad.dtype());
            let products = grad.clone().cast(wide) * own.cast(wide);
            grads.set(eps_slot, || products.sum().unsqueeze());
        }
        let earlier = grads.take_earlier(own_slot);
        grads.set(own_slot, || scaled(grad.clone(), earlier));
        grads.set(incoming_slot, || grad);
    })
}
