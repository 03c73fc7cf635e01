//! Segment matrix products, in which an index selects the weight matrix for each row.

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::{BlockShape, SegmentDense, SegmentGram};

use super::{autodiff::Op, gather, zeros_from};
use crate::{
    graph::Index,
    launch::run,
    shape::{as_matrix, expect_device, expect_size},
};

/// Multiplies each row by the weight matrix that the index selects for it, such as the matrix of its node type. Row `i`
/// of the output is `x[i] * weights[index[i]]`.
///
/// The matrices are not copied for each row, and an unused matrix costs only its zero gradient. A sorted index is
/// faster, because the rows then need no permutation.
///
/// # Gradients
///
/// The gradient of `x` is the same product with transposed matrices. The gradient of each matrix is
/// `transpose(x) * grad` over the rows that use it.
///
/// # Shapes
///
/// - x: `[index.len(), d_input]`
/// - weights: `[index.bound(), d_input, d_output]`
/// - output: `[index.len(), d_output]`
#[track_caller]
pub fn segment_matmul(x: Tensor<2>, weights: Tensor<3>, index: &Index) -> Tensor<2> {
    const OPERATION: &str = "segment_matmul";
    let [_, inputs, outputs] = weights.dims();
    expect_size(OPERATION, "x", &x.dims(), 0, index.len(), "one row per id");
    expect_size(OPERATION, "weights", &weights.dims(), 0, index.bound(), "as many matrices as the index's bound");
    expect_size(OPERATION, "x", &x.dims(), 1, inputs, "as many features as a matrix has rows");
    expect_device(OPERATION, "x", &x.device(), index.device());
    expect_device(OPERATION, "weights", &weights.device(), index.device());
    if index.len() * inputs * outputs == 0 {
        return zeros_from([index.len(), outputs], [x, as_matrix(weights)]);
    }
    if let Some(sorting) = index.sorting() {
        let sorted = segment_matmul(gather(x, &sorting.order), weights, &sorting.ids);
        return gather(sorted, &sorting.places);
    }
    let (mut op, index) = (Op::default(), index.clone());
    let ((x, x_slot), (weights, weight_slot)) = (op.input(x), op.input(weights));
    let segments = Segments { matrices: weights, shape: BlockShape { blocks: 1, inputs, outputs }, index };
    op.finish(segments.multiply(x.clone(), false), [x.dims()[0], outputs], move |grad, grads| {
        grads.set(weight_slot, || segments.gram(x, grad.clone()));
        grads.set(x_slot, || segments.multiply(grad, true));
    })
}

/// Weight matrices, each flattened into one row, and the sorted index that assigns one to each row of features.
pub(super) struct Segments {
    pub matrices: Tensor<2>,
    pub shape: BlockShape,
    pub index: Index,
}

impl Segments {
    pub fn multiply(&self, x: Tensor<2>, transposed: bool) -> Tensor<2> {
        run(SegmentDense {
            x,
            matrices: self.matrices.clone(),
            groups: self.index.segments(),
            shape: self.shape,
            transposed,
        })
    }

    /// The gradient of the matrices.
    pub fn gram(&self, x: Tensor<2>, grad: Tensor<2>) -> Tensor<2> {
        run(SegmentGram { x, grad, groups: self.index.segments(), shape: self.shape })
    }
}
