//! Arithmetic in which each row of the output follows from the same row of the inputs.

use std::marker::PhantomData;

use super::{Dims, expect_dims, operands};

operands! {
    /// `addend + x * (factors + offset)`, written over `addend` if nothing else holds it.
    ScaledAdd {
        /// `[rows, width]`.
        float x: F,
        /// `[rows, 1]`, or `[1, 1]` for all rows; zero if absent.
        maybe_float factors: Option<F>,
        /// What is added to each factor.
        plain offset: f64,
        /// `[rows, width]`.
        maybe_float addend: Option<F>,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl<F, I> ScaledAdd<F, I> {
    /// `x * factors`.
    pub fn product(x: F, factors: F) -> Self {
        Self { x, factors: Some(factors), offset: 0.0, addend: None, ints: PhantomData }
    }

    /// `addend + x`.
    pub fn sum(addend: F, x: F) -> Self {
        Self { x, factors: None, offset: 1.0, addend: Some(addend), ints: PhantomData }
    }
}

impl ScaledAdd<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        if let Some(factors) = self.factors.filter(|&factors| factors != [1, 1]) {
            expect_dims("factors", factors, [self.x[0], 1]);
        }
        expect_dims("addend", self.addend.unwrap_or(self.x), self.x);
        self.x
    }
}

operands! {
    /// For each row and head, the dot product of the head's features with its vector.
    HeadDots {
        /// `[rows, heads * channels]`.
        float x: F,
        /// `[heads, channels]`.
        float vectors: F,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl HeadDots<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let [heads, channels] = self.vectors;
        assert!(channels > 0, "a head has no features");
        expect_dims("x", self.x, [self.x[0], heads * channels]);
        [self.x[0], heads]
    }
}

operands! {
    /// The gradients of [`HeadDots`] for `x` and, as one row, for the vectors.
    HeadDotsBackward {
        /// The forward pass.
        both dots: HeadDots<F, I>,
        /// The gradient of its output.
        float grad: F,
        /// What is added to the gradient of `x`, which is written over it if nothing else holds it.
        maybe_float addend: Option<F>,
    }
}

impl HeadDotsBackward<Dims, usize> {
    pub(super) fn output_shape(&self) -> Vec<Dims> {
        let x = self.dots.x;
        expect_dims("grad", self.grad, self.dots.output_shape());
        expect_dims("addend", self.addend.unwrap_or(x), x);
        vec![x, [1, x[1]]]
    }
}
