//! The trilinear similarity of all pairs of vectors from two sequences, computed as one batched matrix product.

use std::marker::PhantomData;

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::{ApplyEpilogue, BlockShape, Dense, Epilogue, Gram, HeadDots, HeadDotsBackward};

use super::{aggregate::plain_sum, autodiff::Op, messages_along, segment::Segments, zeros_from};
use crate::{
    graph::Index,
    launch::{run, run_all},
    shape::{as_matrix, reshaped},
};

/// `bias + weight . [h, u, h * u]`, computed as `h . (weight[0] + weight[2] * u) + weight[1] . u`.
pub(crate) fn trilinear(h: Tensor<3>, u: Tensor<3>, weight: Tensor<1>, bias: Option<Tensor<1>>) -> Tensor<3> {
    let ([batch, n, width], m) = (h.dims(), u.dims()[1]);
    if batch * n * m * width == 0 {
        let inputs = [as_matrix(h), as_matrix(u), as_matrix(weight)].into_iter().chain(bias.map(as_matrix));
        return reshaped(zeros_from([batch, n * m], inputs), [batch, n, m]);
    }
    let mut op = Op::default();
    let ((h, h_slot), (u, u_slot)) = (op.input(h), op.input(u));
    let ((weight, weight_slot), (bias, bias_slot)) = (op.input(weight), op.optional(bias));
    let (h, u, weight) = (h.reshape([batch, n, width]), u.reshape([batch * m, width]), weight.reshape([3, width]));
    let [of_h, of_u, of_product] = [0, 1, 2].map(|part| weight.clone().narrow(0, part, 1));
    let epilogue = Epilogue { bias, ..Epilogue::NONE };
    let own = run(Dense { epilogue, ..Dense::transposed(u.clone(), of_u.clone(), None) });
    // With a head for each feature, the heads' dot products are `weight[2] * u`.
    let scaled = HeadDots { x: u.clone(), vectors: reshaped(of_product, [width, 1]), ints: PhantomData };
    let epilogue = Epilogue { bias: Some(of_h), ..Epilogue::NONE };
    let mixed = Batched::new(run(ApplyEpilogue { x: run(scaled.clone()), epilogue }).reshape([batch, m, width]), n);
    let output = mixed.multiply(h.clone(), true) + own.reshape([batch, 1, m]);
    op.finish(as_matrix(output), [batch, n, m], move |grad, grads| {
        let grad = grad.reshape([batch, n, m]);
        grads.set(h_slot, || as_matrix(mixed.multiply(grad.clone(), false)));
        let of_own = mixed.sum_rows(grad.clone()).reshape([batch * m, 1]);
        grads.set(bias_slot, || run(Gram::column_sums(of_own.clone())));
        if !u_slot.is_tracked() && !weight_slot.is_tracked() {
            return;
        }
        let of_mixed = mixed.gram(grad, h).reshape([batch * m, width]);
        drop(mixed);
        let addend = Some(run(Dense::product(of_own.clone(), of_u)));
        let [to_u, to_product] = run_all(HeadDotsBackward { dots: scaled, grad: of_mixed.clone(), addend })
            .try_into()
            .expect("the kernel has two outputs");
        grads.set(u_slot, || to_u);
        grads.set(weight_slot, || {
            let parts = [run(Gram::column_sums(of_mixed)), run(Gram::product(of_own, u))];
            let to_product = to_product.cast(parts[0].dtype());
            Tensor::cat(parts.into_iter().chain([to_product]).collect(), 0)
        });
    })
}

/// A batched matrix product on the segment kernels. Burn's own batched product would round to TF32 on a GPU.
struct Batched(Segments);

impl Batched {
    fn new(matrices: Tensor<3>, rows: usize) -> Self {
        let ([batch, inputs, outputs], device) = (matrices.dims(), matrices.device());
        let members = (0..batch).flat_map(|member| std::iter::repeat_n(member, rows));
        Self(Segments {
            matrices: as_matrix(matrices),
            shape: BlockShape { blocks: 1, inputs, outputs },
            index: Index::new(batch, members, &device).expect("each row is in the batch"),
        })
    }

    fn multiply(&self, x: Tensor<3>, transposed: bool) -> Tensor<3> {
        let [batch, rows, width] = x.dims();
        let product = self.0.multiply(x.reshape([batch * rows, width]), transposed);
        let width = product.dims()[1];
        product.reshape([batch, rows, width])
    }

    /// The sum of each member's rows.
    fn sum_rows(&self, x: Tensor<3>) -> Tensor<2> {
        plain_sum(messages_along(self.0.index.groups(), x.dims()[2]), x.flatten(0, 1))
    }

    /// `transpose(x) * y` for each member of the batch, flattened into one row.
    fn gram(&self, x: Tensor<3>, y: Tensor<3>) -> Tensor<2> {
        self.0.gram(x.flatten(0, 1), y.flatten(0, 1))
    }
}
