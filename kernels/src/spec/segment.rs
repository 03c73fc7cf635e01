//! Products in which each row has a matrix of its own kind.

use super::{Adjacency, Dims, expect_dims, operands};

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
        float x: F,
        /// One matrix in each row.
        float matrices: F,
        /// A row for each matrix, whose positions are the rows of `x` that take it.
        ints groups: Adjacency<I>,
        /// The shape of each matrix, as it is stored.
        plain shape: BlockShape,
        /// Whether to multiply by the transpose.
        plain transposed: bool,
    }
}

impl SegmentDense<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let shape = if self.transposed { self.shape.transposed() } else { self.shape };
        assert!(shape.size() > 0, "the matrices are empty");
        let groups = self.groups.check();
        expect_dims("x", self.x, [groups.edges, shape.blocks * shape.inputs]);
        expect_dims("matrices", self.matrices, [groups.rows, shape.size()]);
        [groups.edges, shape.blocks * shape.outputs]
    }
}

operands! {
    /// The gradient of the matrices of a [`SegmentDense`]: `transpose(x) * grad` for each segment.
    SegmentGram {
        /// The input of the forward pass.
        float x: F,
        /// The gradient of its output.
        float grad: F,
        /// Those of the forward pass.
        ints groups: Adjacency<I>,
        /// The shape of each matrix.
        plain shape: BlockShape,
    }
}

impl SegmentGram<Dims, usize> {
    pub(super) fn output_shape(&self) -> Dims {
        let (groups, shape) = (self.groups.check(), self.shape);
        expect_dims("x", self.x, [groups.edges, shape.blocks * shape.inputs]);
        expect_dims("grad", self.grad, [groups.edges, shape.blocks * shape.outputs]);
        [groups.rows, shape.size()]
    }
}
