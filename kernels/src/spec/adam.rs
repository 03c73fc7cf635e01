//! One step of Adam for one parameter.

use std::marker::PhantomData;

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// A fused Adam step, which outputs the new parameter and its two new moments.
    ///
    /// With `g = grad + weight_decay * parameter`, the moments become `m = beta_1 * m + (1 - beta_1) * g` and
    /// `v = beta_2 * v + (1 - beta_2) * g²`, and the parameter becomes
    /// `parameter - step_size * m / (sqrt(v) + epsilon)`. All tensors have the same shape and the working dtype.
    Adam {
        /// The parameter before the step.
        float(Matrix) parameter: F,
        /// The gradient of the parameter.
        float(Matrix) grad: F,
        /// The moments `m` and `v` before the step.
        floats(Matrix) moments: [F; 2],
        /// The decay rates `beta_1` and `beta_2` of the moments.
        plain betas: [f64; 2],
        /// The learning rate, including the bias correction of both moments.
        plain step_size: f64,
        /// Adam's epsilon, including the bias correction of `v`.
        plain epsilon: f64,
        /// The weight decay, which is applied as an L2 penalty.
        plain weight_decay: f64,
        /// A marker, since this kernel has no index operands.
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
