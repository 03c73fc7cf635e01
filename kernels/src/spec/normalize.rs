//! Batch normalisation with the statistics of the batch.

use std::marker::PhantomData;

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// `epilogue(gamma * (x - mean) / sqrt(variance + epsilon))`, where the bias is beta.
    ///
    /// Also gives the statistics, which are a row of means and one of `1 / sqrt(variance + epsilon)`,
    /// and then the new running mean and variance. As in Burn, the variance is biased.
    BatchNorm {
        /// `[rows, width]`.
        float(Matrix) x: F,
        /// `[1, width]`.
        float(Wide) gamma: F,
        /// The running mean and variance, each `[1, width]`.
        floats(Wide) running: [F; 2],
        /// The share of this batch in the new running statistics.
        plain momentum: f64,
        /// What is added to the variance.
        plain epsilon: f64,
        /// What is applied to each normalised row.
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
    /// The gradients of a [`BatchNorm`] for `x`, for gamma and for beta.
    BatchNormBackward {
        /// The gradient of the epilogue's input.
        float(Matrix) grad: F,
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// `[1, width]`.
        float(Wide) gamma: F,
        /// Those of the forward pass.
        float(Wide) statistics: F,
        /// There are no indices.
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
