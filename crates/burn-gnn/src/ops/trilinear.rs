//! The trilinear similarity of all pairs of vectors from two sequences, computed as one batched matrix product.

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::{BlockShape, Dense, Epilogue, Gram};

use super::{autodiff::Op, segment::Segments, zeros_from};
use crate::{
    graph::Index,
    launch::run,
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
    let mixed = (u.clone() * of_product.clone() + of_h).reshape([batch, m, width]);
    let mixed = Batched::new(mixed, n);
    let output = mixed.multiply(h.clone(), true) + own.reshape([batch, 1, m]);
    op.finish(as_matrix(output), [batch, n, m], move |grad, grads| {
        let grad = grad.reshape([batch, n, m]);
        grads.set(h_slot, || as_matrix(mixed.multiply(grad.clone(), false)));
        let of_own = grad.clone().sum_dim(1).reshape([batch * m, 1]);
        grads.set(bias_slot, || run(Gram::column_sums(of_own.clone())));
        if !u_slot.is_tracked() && !weight_slot.is_tracked() {
            return;
        }
        let of_mixed = mixed.gram(grad, h).reshape([batch * m, width]);
        drop(mixed);
        grads.set(weight_slot, || {
            let parts = [
                Gram::column_sums(of_mixed.clone()),
                Gram::product(of_own.clone(), u.clone()),
                Gram::column_sums(of_mixed.clone() * u),
            ];
            Tensor::cat(parts.map(run).into(), 0)
        });
        grads.set(u_slot, || run(Dense { addend: Some(of_mixed * of_product), ..Dense::product(of_own, of_u) }));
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

    /// `transpose(x) * y` for each member of the batch, flattened into one row.
    fn gram(&self, x: Tensor<3>, y: Tensor<3>) -> Tensor<2> {
        self.0.gram(x.flatten(0, 1), y.flatten(0, 1))
    }
}
