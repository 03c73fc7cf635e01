//! Products by segment, as one small product for each run of rows and each block.

use std::ops::Range;

use burn_flex::FlexTensor;
use burn_gnn_graph::CsrView;
use pulp::Simd;

use super::{
    dense::product_blocks,
    product::multiply_spaced,
    runtime::{
        blocks::BlockKernel,
        matrix::{Matrix, Strided, csr},
        real::Real,
        rows::{RowKernel, reduce_to},
        span::Span,
        stored::Stored,
    },
};
use crate::{
    spec::{BlockShape, SegmentDense, SegmentGram},
    storage::Output,
};

pub(super) fn dense<T: Real, E: Stored<Real = T>>(
    mut kernel: SegmentDense<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let product = Product {
        x: Matrix::<E>::of(&mut kernel.x),
        matrices: Matrix::of(&mut kernel.matrices),
        groups: csr(&kernel.groups),
        shape: kernel.shape,
        transposed: kernel.transposed,
    };
    product_blocks(output.shape[0], [product.x.width, output.shape[1]]).write::<E>(output, &product)
}

struct Product<'a, E: Stored> {
    x: Matrix<'a, E>,
    matrices: Matrix<'a, E>,
    groups: CsrView<'a>,
    shape: BlockShape,
    transposed: bool,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Product<'_, E> {
    type Real = T;
    type Levels = E;

    fn overwrites(&self) -> bool {
        true
    }

    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let (BlockShape { inputs, outputs, .. }, width) = (self.shape, out.len() / rows.len());
        let (mut spare_x, mut spare_matrix) = (Vec::new(), Vec::new());
        for (segment, run) in self.groups.runs(rows.clone()) {
            let done = run.start - rows.start;
            for (block, values) in self.matrices.row(segment).chunks_exact(inputs * outputs).enumerate() {
                let stored = Strided::packed(values, [inputs, outputs]).widened(&mut spare_matrix);
                let matrix = if self.transposed { stored.transposed() } else { stored };
                let x = self
                    .x
                    .head(block, matrix.dims[0])
                    .strided()
                    .rows(run.start, run.len())
                    .widened(&mut spare_x);
                multiply_spaced(simd, [x, matrix], (&mut out[done * width + block * matrix.dims[1]..], width), false);
            }
        }
    }
}

pub(super) fn gram<T: Real, E: Stored<Real = T>>(
    mut kernel: SegmentGram<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let groups = csr(&kernel.groups);
    let sums = Sums {
        x: Matrix::<E>::of(&mut kernel.x),
        grad: Matrix::of(&mut kernel.grad),
        members: groups.columns,
        shape: kernel.shape,
    };
    reduce_to::<E>(groups, output, &sums)
}

struct Sums<'a, E: Stored> {
    x: Matrix<'a, E>,
    grad: Matrix<'a, E>,
    members: &'a [u32],
    shape: BlockShape,
}

impl<T: Real, E: Stored<Real = T>> RowKernel<T> for Sums<'_, E> {
    type Levels = E;

    fn fold<S: Simd>(&self, simd: S, span: Span, states: &mut [T], _: &mut [T]) {
        for (_, members, state) in span.rows_with(states) {
            let BlockShape { inputs, outputs, .. } = self.shape;
            let (mut spare_x, mut spare_grad) = (Vec::new(), Vec::new());
            for run in self.members[members].chunk_by(|row, next| row + 1 == *next) {
                for (block, sum) in state.chunks_exact_mut(inputs * outputs).enumerate() {
                    let [x, grad] = [self.x.head(block, inputs), self.grad.head(block, outputs)]
                        .map(|matrix| matrix.strided().rows(run[0] as usize, run.len()));
                    multiply_spaced(
                        simd,
                        [x.widened(&mut spare_x).transposed(), grad.widened(&mut spare_grad)],
                        (sum, outputs),
                        true,
                    );
                }
            }
        }
    }
}
