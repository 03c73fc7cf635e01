//! The loss of a classifier.

use burn::tensor::Tensor;
use burn_gnn_kernels::spec::CrossEntropy;

use super::{autodiff::Op, zeros_from};
use crate::{
    graph::Index,
    launch::run,
    shape::{expect_device, expect_size, reshaped},
};

/// The softmax cross-entropy of each row, `-log_softmax(logits)[row, classes[row]]`, like PyTorch's `cross_entropy`
/// with `reduction="none"`.
///
/// Each pass is one kernel, which allocates only its result. A logit of `-inf` excludes its class.
///
/// # Shapes
///
/// - logits: `[classes.len(), classes.bound()]`
/// - output: `[classes.len()]`
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let classes = Index::new(4, [3, 0], &device)?;
/// let loss = ops::cross_entropy(Tensor::zeros([2, 4], &device), &classes).mean();
/// assert!((loss.into_scalar::<f32>() - 4f32.ln()).abs() < 1e-6);
/// # Ok::<(), GraphError>(())
/// ```
#[track_caller]
pub fn cross_entropy(logits: Tensor<2>, classes: &Index) -> Tensor<1> {
    const OPERATION: &str = "cross_entropy";
    expect_size(OPERATION, "logits", &logits.dims(), 0, classes.len(), "one row per label");
    expect_size(OPERATION, "logits", &logits.dims(), 1, classes.bound(), "as many columns as the index's bound");
    expect_device(OPERATION, "logits", &logits.device(), classes.device());
    if classes.is_empty() {
        return reshaped(zeros_from([0, 1], [logits]), [0]);
    }
    let mut op = Op::default();
    let (logits, slot) = op.input(logits);
    let forward = CrossEntropy { logits, classes: classes.words(), grad: None };
    op.finish(run(forward.clone()), [classes.len()], move |grad, grads| {
        grads.set(slot, || run(CrossEntropy { grad: Some(grad), ..forward }));
    })
}
