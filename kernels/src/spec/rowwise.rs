//! Row-wise kernels, in which each row of the output depends only on the same row of the inputs.

use std::marker::PhantomData;

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// Scales each row and adds a matrix: `addend + x * (factors + offset)`. The output reuses the buffer of `addend`
    /// if no other tensor shares it.
    ScaledAdd {
        /// The matrix to scale, `[rows, width]`.
        float(Matrix) x: F,
        /// A factor for each row, `[rows, 1]`, or one factor for all rows, `[1, 1]`. If absent, the factors are zero.
        maybe_float(Wide) factors: Option<F>,
        /// A constant that is added to each factor.
        plain offset: f64,
        /// The matrix to add, `[rows, width]`.
        maybe_float(Matrix) addend: Option<F>,
        /// A marker, since this kernel has no index operands.
        marker ints: PhantomData<I>,
    }
}

impl<F, I> ScaledAdd<F, I> {
    /// The row-wise product `x * factors`.
    pub fn product(x: F, factors: F) -> Self {
        Self { x, factors: Some(factors), offset: 0.0, addend: None, ints: PhantomData }
    }

    /// The element-wise sum `addend + x`.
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
    /// For each row and head, the dot product of the head's features with the head's vector, as in GAT's attention
    /// terms per node.
    HeadDots {
        /// The features, `[rows, heads * channels]`.
        float(Matrix) x: F,
        /// The vector of each head, `[heads, channels]`.
        float(Matrix) vectors: F,
        /// A marker, since this kernel has no index operands.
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
    /// The gradients of [`HeadDots`] with respect to `x` and to the vectors. The gradient of the vectors is flattened
    /// to one row.
    HeadDotsBackward {
        /// The operands of the forward pass.
        both dots: HeadDots<F, I>,
        /// The gradient of the forward pass's output.
        float(Matrix) grad: F,
        /// A matrix to add to the gradient of `x`. That gradient reuses its buffer if no other tensor shares it.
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
