//! Segmented matrix products, in which each row is multiplied by the matrix of its type, such as its relation.

use super::{Adjacency, Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// The shape of a block-diagonal matrix. The matrix is stored as a single row, one block after another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct BlockShape {
    /// The number of blocks, which is 1 for a full matrix.
    pub blocks: usize,
    /// The number of rows of a block.
    pub inputs: usize,
    /// The number of columns of a block.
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
    /// Multiplies each segment of consecutive rows of `x` by that segment's matrix, like `segment_matmul` in PyG.
    SegmentDense {
        /// The input, whose rows are sorted by segment.
        float(Matrix) x: F,
        /// The matrices, each flattened to one row.
        float(Matrix) matrices: F,
        /// The segments, as a CSR with a row for each matrix. The positions of a CSR row are the rows of `x` that are
        /// multiplied by that matrix.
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
        /// The gradient of the forward pass's output.
        float(Matrix) grad: F,
        /// The segments of the forward pass.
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
