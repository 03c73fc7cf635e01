//! One step of Adam for one parameter.

use std::marker::PhantomData;

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// The new parameter and its new moments. With `g = grad + weight_decay * parameter`, these are
    /// `m = beta_1 * m + (1 - beta_1) * g`, `v = beta_2 * v + (1 - beta_2) * g²` and
    /// `parameter - step_size * m / (sqrt(v) + epsilon)`. All have one shape and the working dtype.
    Adam {
        /// The values before the step.
        float(Matrix) parameter: F,
        /// Their gradient.
        float(Matrix) grad: F,
        /// `m` and `v` before the step.
        floats(Matrix) moments: [F; 2],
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

impl Spec for Adam<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        expect_dims("grad", self.grad, self.parameter);
        for moment in self.moments {
            expect_dims("moment", moment, self.parameter);
        }
        vec![Written::wide(self.parameter); 3]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
