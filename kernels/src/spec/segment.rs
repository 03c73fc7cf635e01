//! Products in which each row has a matrix of its own kind.

use super::{Adjacency, Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// The shape of a block-diagonal matrix, which is stored as one row: block after block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct BlockShape {
    /// The number of blocks; 1 for a full matrix.
    pub blocks: usize,
    /// The rows of a block.
    pub inputs: usize,
    /// The columns of a block.
    pub outputs: usize,
}

impl BlockShape {
    /// The number of stored values.
    pub fn size(self) -> usize {
        self.blocks * self.inputs * self.outputs
    }

    /// The shape of the transpose.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { inputs: self.outputs, outputs: self.inputs, ..self }
    }
}

operands! {
    /// Each segment of consecutive rows of `x` times its own matrix.
    SegmentDense {
        /// The rows.
        float(Matrix) x: F,
        /// One matrix in each row.
        float(Matrix) matrices: F,
        /// A row for each matrix, whose positions are the rows of `x` that take it.
        ints groups: Adjacency<I>,
        /// The shape of each matrix, as it is stored.
        plain shape: BlockShape,
        /// Whether to multiply by the transpose.
        plain transposed: bool,
    }
}

impl Spec for SegmentDense<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let shape = if self.transposed { self.shape.transposed() } else { self.shape };
        assert!(shape.size() > 0, "the matrices are empty");
        let groups = self.groups.check();
        expect_dims("x", self.x, [groups.edges, shape.blocks * shape.inputs]);
        expect_dims("matrices", self.matrices, [groups.rows, shape.size()]);
        vec![Written::stored([groups.edges, shape.blocks * shape.outputs])]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.csr(&self.groups, self.x[0]);
    }
}

operands! {
    /// The gradient of the matrices of a [`SegmentDense`]: `transpose(x) * grad` for each segment.
    SegmentGram {
        /// The input of the forward pass.
        float(Matrix) x: F,
        /// The gradient of its output.
        float(Matrix) grad: F,
        /// Those of the forward pass.
        ints groups: Adjacency<I>,
        /// The shape of each matrix.
        plain shape: BlockShape,
    }
}

impl Spec for SegmentGram<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        let (groups, shape) = (self.groups.check(), self.shape);
        expect_dims("x", self.x, [groups.edges, shape.blocks * shape.inputs]);
        expect_dims("grad", self.grad, [groups.edges, shape.blocks * shape.outputs]);
        vec![Written::stored([groups.rows, shape.size()])]
    }

    fn scratch(&self, width: usize) -> Dims {
        [self.groups.pieces(), width]
    }

    fn index_rules(&self, rules: &mut IndexRules) {
        rules.csr(&self.groups, self.x[0]);
    }
}
