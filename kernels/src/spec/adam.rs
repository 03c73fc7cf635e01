//! One step of Adam for one parameter.

use std::marker::PhantomData;

use super::{Dims, expect_dims, operands};

operands! {
    /// The new parameter and its new moments. With `g = grad + weight_decay * parameter`, these are
    /// `m = beta_1 * m + (1 - beta_1) * g`, `v = beta_2 * v + (1 - beta_2) * g²` and
    /// `parameter - step_size * m / (sqrt(v) + epsilon)`. All have one shape and the working dtype.
    Adam {
        /// The values before the step.
        float parameter: F,
        /// Their gradient.
        float grad: F,
        /// `m` and `v` before the step.
        floats moments: [F; 2],
        /// How much of each moment remains.
        plain betas: [f64; 2],
        /// The learning rate, with the bias correction of both moments.
        plain step_size: f64,
        /// Epsilon, with the bias correction of `v`.
        plain epsilon: f64,
        /// The factor of the L2 penalty's gradient.
        plain weight_decay: f64,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl Adam<Dims, usize> {
    pub(super) fn output_shape(&self) -> Vec<Dims> {
        expect_dims("grad", self.grad, self.parameter);
        for moment in self.moments {
            expect_dims("moment", moment, self.parameter);
        }
        vec![self.parameter; 3]
    }
}
