//! Arithmetic in which each row of the output follows from the same row of the inputs.

use std::marker::PhantomData;

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// `addend + x * (factors + offset)`, written over `addend` if nothing else holds it.
    ScaledAdd {
        /// `[rows, width]`.
        float(Matrix) x: F,
        /// `[rows, 1]`, or `[1, 1]` for all rows; zero if absent.
        maybe_float(Wide) factors: Option<F>,
        /// What is added to each factor.
        plain offset: f64,
        /// `[rows, width]`.
        maybe_float(Matrix) addend: Option<F>,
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

impl Spec for ScaledAdd<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        if let Some(factors) = self.factors.filter(|&factors| factors != [1, 1]) {
            expect_dims("factors", factors, [self.x[0], 1]);
        }
        expect_dims("addend", self.addend.unwrap_or(self.x), self.x);
        vec![Written::stored(self.x)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}

operands! {
    /// For each row and head, the dot product of the head's features with its vector.
    HeadDots {
        /// `[rows, heads * channels]`.
        float(Matrix) x: F,
        /// `[heads, channels]`.
        float(Matrix) vectors: F,
        /// There are no indices.
        marker ints: PhantomData<I>,
    }
}

impl Spec for HeadDots<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let [heads, channels] = self.vectors;
        assert!(channels > 0, "a head has no features");
        expect_dims("x", self.x, [self.x[0], heads * channels]);
        vec![Written::stored([self.x[0], heads])]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}

operands! {
    /// The gradients of [`HeadDots`] for `x` and, as one row, for the vectors.
    HeadDotsBackward {
        /// The forward pass.
        both dots: HeadDots<F, I>,
        /// The gradient of its output.
        float(Matrix) grad: F,
        /// What is added to the gradient of `x`, which is written over it if nothing else holds it.
        maybe_float(Matrix) addend: Option<F>,
    }
}

impl Spec for HeadDotsBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let x = self.dots.x;
        expect_dims("grad", self.grad, self.dots.outputs()[0].shape);
        expect_dims("addend", self.addend.unwrap_or(x), x);
        vec![Written::stored(x), Written::wide([1, x[1]])]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
