//! Batch normalisation in training mode, which uses the statistics of the batch.

use std::marker::PhantomData;

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// Batch normalisation with a fused epilogue: `epilogue(gamma * (x - mean) / sqrt(variance + epsilon))`. The
    /// epilogue's bias serves as beta.
    ///
    /// The second output holds the batch statistics: a row of means, and a row of `1 / sqrt(variance + epsilon)`. The
    /// last two outputs are the new running mean and running variance. As in Burn, the variance is the biased estimate.
    BatchNorm {
        /// The input, `[rows, width]`.
        float(Matrix) x: F,
        /// The learned scale, `[1, width]`.
        float(Wide) gamma: F,
        /// The running mean and variance, each `[1, width]`.
        floats(Wide) running: [F; 2],
        /// The weight of this batch in the new running statistics.
        plain momentum: f64,
        /// The constant that is added to the variance for numerical stability.
        plain epsilon: f64,
        /// The bias, activation and dropout that are applied to each normalised row.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for BatchNorm<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let row = [1, self.x[1]];
        expect_dims("gamma", self.gamma, row);
        for running in self.running {
            expect_dims("running", running, row);
        }
        self.epilogue.check(row[1]);
        vec![Written::stored(self.x), Written::wide([2, row[1]]), Written::wide(row), Written::wide(row)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}

operands! {
    /// The gradients of a [`BatchNorm`] with respect to `x`, gamma and beta.
    BatchNormBackward {
        /// The gradient of the epilogue's input.
        float(Matrix) grad: F,
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// The learned scale, `[1, width]`.
        float(Wide) gamma: F,
        /// The batch statistics from the forward pass.
        float(Wide) statistics: F,
        /// A marker, since this kernel has no index operands.
        marker ints: PhantomData<I>,
    }
}

impl Spec for BatchNormBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let row = [1, self.x[1]];
        expect_dims("grad", self.grad, self.x);
        expect_dims("gamma", self.gamma, row);
        expect_dims("statistics", self.statistics, [2, row[1]]);
        vec![Written::stored(self.x), Written::wide(row), Written::wide(row)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
