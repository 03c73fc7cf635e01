//! The loss of a classifier.

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// The softmax cross-entropy of each row, `[rows, 1]`, or its backward pass.
    CrossEntropy {
        /// The logits, `[rows, classes]`.
        float(Matrix) logits: F,
        /// The true class of each row.
        int classes: I,
        /// The gradient of the losses. If given, the kernel computes the gradient of the logits,
        /// `grad * (softmax(logits) - one_hot(classes))`.
        maybe_float(Matrix) grad: Option<F>,
    }
}

impl Spec for CrossEntropy<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let losses = [self.classes, 1];
        assert!(self.logits[1] > 0, "there are no classes");
        expect_dims("logits", self.logits, [self.classes, self.logits[1]]);
        expect_dims("grad", self.grad.unwrap_or(losses), losses);
        vec![Written::stored(if self.grad.is_some() { self.logits } else { losses })]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.all_below(self.classes, self.logits[1]);
    }
}
