//! Products of a tall matrix of nodes with a small matrix of parameters.

use std::marker::PhantomData;

use super::{Dims, Epilogue, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};
use crate::precision::is_tf32_allowed;

operands! {
    /// `epilogue(x * weight + addend)`, written over `addend` if nothing else holds it.
    Dense {
        /// `[rows, inputs]`.
        float(Matrix) x: F,
        /// `[inputs, outputs]` with any strides.
        float(Matrix) weight: F,
        /// Whether `weight` is `[outputs, inputs]` instead.
        plain transposed: bool,
        /// `[rows, outputs]`.
        maybe_float(Matrix) addend: Option<F>,
        /// What is applied to each finished row.
        both epilogue: Epilogue<F, I>,
        /// Whether a GPU may use its tensor cores.
        plain allows_tf32: bool,
    }
}

impl<F, I> Dense<F, I> {
    /// `x * weight`.
    pub fn product(x: F, weight: F) -> Self {
        Self { x, weight, transposed: false, addend: None, epilogue: Epilogue::NONE, allows_tf32: is_tf32_allowed() }
    }

    /// `x * transpose(weight) + addend`.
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
    /// Sums over the rows: the gradient of a weight, that of a bias, or both in that order.
    Gram {
        /// `[rows, outputs]`.
        float(Matrix) grad: F,
        /// If given, the first output is `transpose(x) * grad`.
        maybe_float(Matrix) x: Option<F>,
        /// Whether the last output is the sum of the rows of `grad`, as one row.
        plain sums_columns: bool,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl<F, I> Gram<F, I> {
    /// `transpose(x) * grad`.
    pub fn product(x: F, grad: F) -> Self {
        Self { grad, x: Some(x), sums_columns: false, ints: PhantomData }
    }

    /// The sum of the rows of `grad`, as one row.
    pub fn column_sums(grad: F) -> Self {
        Self { grad, x: None, sums_columns: true, ints: PhantomData }
    }
}

impl Spec for Gram<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [rows, width] = self.grad;
        assert!(self.x.is_some() || self.sums_columns, "nothing is summed");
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
