//! Batch normalisation with the statistics of the batch.

use std::marker::PhantomData;

use super::{Dims, Epilogue, expect_dims, operands};

operands! {
    /// `epilogue(gamma * (x - mean) / sqrt(variance + epsilon))`, where the bias is beta.
    ///
    /// Also gives the statistics, which are a row of means and one of `1 / sqrt(variance + epsilon)`,
    /// and then the new running mean and variance. As in Burn, the variance is biased.
    BatchNorm {
        /// `[rows, width]`.
        float x: F,
        /// `[1, width]`.
        float gamma: F,
        /// The running mean and variance, each `[1, width]`.
        floats running: [F; 2],
        /// The share of this batch in the new running statistics.
        plain momentum: f64,
        /// What is added to the variance.
        plain epsilon: f64,
        /// What is applied to each normalised row.
        both epilogue: Epilogue<F, I>,
    }
}

impl BatchNorm<Dims, usize> {
    pub(super) fn output_shape(&self) -> Vec<Dims> {
        let row = [1, self.x[1]];
        expect_dims("gamma", self.gamma, row);
        for running in self.running {
            expect_dims("running", running, row);
        }
        self.epilogue.check(row[1]);
        vec![self.x, [2, row[1]], row, row]
    }
}

operands! {
    /// The gradients of a [`BatchNorm`] for `x`, for gamma and for beta.
    BatchNormBackward {
        /// The gradient of the epilogue's input.
        float grad: F,
        /// The input of the forward pass.
        float x: F,
        /// `[1, width]`.
        float gamma: F,
        /// Those of the forward pass.
        float statistics: F,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl BatchNormBackward<Dims, usize> {
    pub(super) fn output_shape(&self) -> Vec<Dims> {
        let row = [1, self.x[1]];
        expect_dims("grad", self.grad, self.x);
        expect_dims("gamma", self.gamma, row);
        expect_dims("statistics", self.statistics, [2, row[1]]);
        vec![self.x, row, row]
    }
}
