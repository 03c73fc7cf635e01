//! Kernels that are indexed by a list of ids: gather, segment softmax and indexed addition.

use super::{Adjacency, Dims, IndexRules, Messages, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

operands! {
    /// Gathers rows: row `i` of the output is row `ids[i]` of `x`.
    Gather {
        /// The matrix to gather from.
        float(Matrix) x: F,
        /// The row ids. Only the first `count` are used.
        int ids: I,
        /// The number of rows to gather.
        plain count: usize,
        /// The `[input, output]` of a scatter by max or min, for its backward pass. If given, an element of row `i` is
        /// zero unless `input[i]` equals `output[ids[i]]` in that column.
        maybe_floats(Matrix) winners: Option<[F; 2]>,
    }
}

impl Spec for Gather<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        assert!(self.count <= self.ids, "there are fewer ids than rows to gather");
        let shape = [self.count, self.x[1]];
        if let Some([input, output]) = self.winners {
            expect_dims("input", input, shape);
            expect_dims("output", output, self.x);
        }
        vec![Written::stored(shape)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.below(self.ids, self.x[0], self.count);
    }
}

operands! {
    /// A segment softmax, which is the softmax of each column within each group of rows, or its backward pass.
    Softmax {
        /// The scores or, if `grad` is given, the output of the forward pass.
        float(Matrix) x: F,
        /// The group of each row.
        int ids: I,
        /// A CSR that lists the rows of each group.
        ints groups: Adjacency<I>,
        /// The gradient of the output. If given, the kernel computes the backward pass,
        /// `x * (grad - sum over the group of x * grad)`.
        maybe_float(Matrix) grad: Option<F>,
    }
}

impl Spec for Softmax<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        expect_dims("x", self.x, [self.ids, self.x[1]]);
        expect_dims("x", self.x, [self.groups.check().edges, self.x[1]]);
        expect_dims("grad", self.grad.unwrap_or(self.x), self.x);
        vec![Written::stored(self.x)]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.groups.shape.rows.max(self.groups.pieces()), 2 * width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.all_below(self.ids, self.groups.shape.rows);
        rules.csr(&self.groups, self.x[0]);
    }
}

operands! {
    /// Adds row `i` of `rows` to row `ids[i]` of `total`. It works in place if no other tensor shares the buffer of
    /// `total`.
    AddRows {
        /// The matrix to add to.
        float(Matrix) total: F,
        /// The rows to add.
        float(Matrix) rows: F,
        /// The rows of `total` to add to. They must be distinct, so that each row has a single writer. The CPU is
        /// fastest if they are in ascending order.
        int ids: I,
        /// If given, `rows` is first aggregated over these edges (an SpMM), and row `i` of that sum is added to row
        /// `ids[i]` of `total`.
        maybe_both messages: Option<Messages<F, I>>,
    }
}

impl Spec for AddRows<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let added = self.messages.as_ref().map_or(self.rows, Messages::check);
        expect_dims("rows", added, [self.ids, self.total[1]]);
        expect_dims("rows", self.rows, [self.rows[0], self.total[1]]);
        // A running sum of messages would lose digits in half precision.
        vec![Written { shape: self.total, is_wide: self.messages.is_some() }]
    }

    fn scratch(&self, width: usize) -> Dims {
        self.messages.as_ref().map_or(NO_SCRATCH, |messages| [messages.adjacency.pieces(), width])
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.distinct(self.ids, self.total[0]);
        if let Some(messages) = &self.messages {
            rules.messages(messages, self.rows[0]);
        }
    }
}
