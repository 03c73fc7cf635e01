//! Dense matrix products (GEMM) of a tall matrix of node features with a small matrix of parameters.

use std::marker::PhantomData;

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};
use crate::precision::is_tf32_allowed;

operands! {
    /// A linear transformation with a fused epilogue: `epilogue(x * weight + addend)`. The output reuses the buffer of
    /// `addend` if no other tensor shares it.
    Dense {
        /// The input, `[rows, inputs]`.
        float(Matrix) x: F,
        /// The weight matrix, `[inputs, outputs]` with any strides.
        float(Matrix) weight: F,
        /// Whether `weight` is `[outputs, inputs]` instead.
        plain transposed: bool,
        /// A matrix to add to the product, `[rows, outputs]`.
        maybe_float(Matrix) addend: Option<F>,
        /// The bias, activation and dropout that are applied to each output row.
        both epilogue: Epilogue<F, I>,
        /// Whether a GPU may use its tensor cores.
        plain allows_tf32: bool,
    }
}

impl<F, I> Dense<F, I> {
    /// The plain matrix product `x * weight`.
    pub fn product(x: F, weight: F) -> Self {
        Self { x, weight, transposed: false, addend: None, epilogue: Epilogue::NONE, allows_tf32: is_tf32_allowed() }
    }

    /// The matrix product `x * transpose(weight)`, plus `addend` if it is given.
    pub fn transposed(x: F, weight: F, addend: Option<F>) -> Self {
        Self { transposed: true, addend, ..Self::product(x, weight) }
    }
}

impl Spec for Dense<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let mut weight = self.weight;
        if self.transposed {
            weight.reverse();
        }
        let shape = [self.x[0], weight[1]];
        expect_dims("weight", weight, [self.x[1], shape[1]]);
        expect_dims("addend", self.addend.unwrap_or(shape), shape);
        self.epilogue.check(shape[1]);
        vec![Written::stored(shape)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}

operands! {
    /// The parameter gradients of a linear transformation, which are sums over all rows. It outputs the gradient of the
    /// weight, the gradient of the bias, or both in that order.
    Gram {
        /// The gradient of the linear transformation's output, `[rows, outputs]`.
        float(Matrix) grad: F,
        /// The input of the linear transformation. If given, the first output is `transpose(x) * grad`.
        maybe_float(Matrix) x: Option<F>,
        /// Whether the last output is the sum of the rows of `grad`, as one row.
        plain sums_columns: bool,
        /// A marker, since this kernel has no index operands.
        marker ints: PhantomData<I>,
    }
}

impl<F, I> Gram<F, I> {
    /// The gradient of a weight: `transpose(x) * grad`.
    pub fn product(x: F, grad: F) -> Self {
        Self { grad, x: Some(x), sums_columns: false, ints: PhantomData }
    }

    /// The gradient of a bias: the sum of the rows of `grad`, as one row.
    pub fn column_sums(grad: F) -> Self {
        Self { grad, x: None, sums_columns: true, ints: PhantomData }
    }
}

impl Spec for Gram<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.grad;
        assert!(self.x.is_some() || self.sums_columns, "neither output is requested");
        let product = self.x.map(|x| {
            expect_dims("x", x, [rows, x[1]]);
            [x[1], width]
        });
        let sums = self.sums_columns.then_some([1, width]);
        product.into_iter().chain(sums).map(Written::stored).collect()
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
