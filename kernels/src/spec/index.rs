//! Kernels over a plain list of ids.

use super::{Adjacency, Dims, Messages, expect_dims, operands};

operands! {
    /// Row `i` is row `ids[i]` of `x`.
    Gather {
        /// The rows to pick from.
        float x: F,
        /// The ids, and perhaps more after them.
        int ids: I,
        /// The number of ids.
        plain count: usize,
        /// `[input, output]` of a scatter by max or min. If given, an element is zero unless
        /// `input[i]` equals `output[ids[i]]` there.
        maybe_floats winners: Option<[F; 2]>,
    }
}

impl Gather<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        assert!(self.count <= self.ids, "there are fewer ids than rows to gather");
        let shape = [self.count, self.x[1]];
        if let Some([input, output]) = self.winners {
            expect_dims("input", input, shape);
            expect_dims("output", output, self.x);
        }
        shape
    }
}

operands! {
    /// The softmax of each column within each group of rows, or its backward pass.
    Softmax {
        /// The scores; with `grad`, the output of the forward pass.
        float x: F,
        /// The group of each row.
        int ids: I,
        /// The rows of each group.
        ints groups: Adjacency<I>,
        /// If given, the result is `x * (grad - sum over the group of x * grad)`.
        maybe_float grad: Option<F>,
    }
}

impl Softmax<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        expect_dims("x", self.x, [self.ids, self.x[1]]);
        expect_dims("x", self.x, [self.groups.check().edges, self.x[1]]);
        expect_dims("grad", self.grad.unwrap_or(self.x), self.x);
        self.x
    }
}

operands! {
    /// Adds row `i` of `rows` to row `ids[i]` of `total`, in place if nothing else holds that.
    AddRows {
        /// The matrix to add to.
        float total: F,
        /// What to add.
        float rows: F,
        /// Distinct ids, so that each row has one owner. The CPU is fastest if they ascend.
        int ids: I,
        /// If given, what is added for id `i` is the sum of row `i` of these messages from `rows`.
        maybe_both messages: Option<Messages<F, I>>,
    }
}

impl AddRows<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let added = self.messages.as_ref().map_or(self.rows, Messages::check);
        expect_dims("rows", added, [self.ids, self.total[1]]);
        expect_dims("rows", self.rows, [self.rows[0], self.total[1]]);
        self.total
    }
}
