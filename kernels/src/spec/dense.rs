//! Products of a tall matrix of nodes with a small matrix of parameters.

use std::marker::PhantomData;

use super::{Dims, Epilogue, expect_dims, operands};

operands! {
    /// `epilogue(x * weight + addend)`, written over `addend` if nothing else holds it.
    Dense {
        /// `[rows, inputs]`.
        float x: F,
        /// `[inputs, outputs]` with any strides.
        float weight: F,
        /// `[rows, outputs]`.
        maybe_float addend: Option<F>,
        /// What is applied to each finished row.
        both epilogue: Epilogue<F, I>,
    }
}

impl Dense<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let shape = [self.x[0], self.weight[1]];
        expect_dims("weight", self.weight, [self.x[1], shape[1]]);
        expect_dims("addend", self.addend.unwrap_or(shape), shape);
        self.epilogue.check(shape[1]);
        shape
    }
}

/// A sum over the rows: the gradient of a weight or a bias.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Gram<F, I> {
    pub(crate) grad: F,
    pub(crate) x: Option<F>,
    ints: PhantomData<I>,
}

impl<F, I> Gram<F, I> {
    /// `transpose(x) * grad`.
    pub fn product(x: F, grad: F) -> Self {
        Self {
            grad,
            x: Some(x),
            ints: PhantomData,
        }
    }

    /// The sum of the rows of `grad`, as one row.
    pub fn column_sums(grad: F) -> Self {
        Self {
            grad,
            x: None,
            ints: PhantomData,
        }
    }

    pub(crate) fn map<G, J>(self, float: &impl Fn(F) -> G, _: &impl Fn(I) -> J) -> Gram<G, J> {
        Gram {
            grad: float(self.grad),
            x: self.x.map(float),
            ints: PhantomData,
        }
    }
}

impl Gram<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let [rows, width] = self.grad;
        let x = self.x.unwrap_or([rows, 1]);
        expect_dims("x", x, [rows, x[1]]);
        [x[1], width]
    }
}
