//! Matrices as kernels take them: a buffer, and sizes that are scalars.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::buffer::{buffer, dims, strides};

/// A matrix whose rows are each contiguous.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Matrix<E: Float, N: Size> {
    values: Box<[Vector<E, N>]>,
    stride: usize,
    pub rows: usize,
    /// The vectors in a row.
    pub lanes: usize,
}

/// One number to a vector.
pub(super) type Single = Const<1>;

pub(super) fn matrix<E: Float, N: Size>(tensor: &CubeTensor, vector: usize) -> MatrixLaunch<E, N> {
    let [rows, width] = dims(tensor);
    let stride = strides(tensor)[0] / vector;
    MatrixLaunch::new(buffer(tensor), stride, rows, width / vector)
}

#[cube]
impl<E: Float, N: Size> Matrix<E, N> {
    /// Vector `lane` of a row, widened.
    pub fn load<F: Float>(&self, row: usize, lane: usize) -> Vector<F, N> {
        Vector::<F, N>::cast_from(self.values[row * self.stride + lane])
    }

    pub fn store<F: Float>(&mut self, row: usize, lane: usize, value: Vector<F, N>) {
        let at = row * self.stride + lane;
        self.values[at] = Vector::<E, N>::cast_from(value);
    }

    /// The row and the vector of it that this unit owns. The row may be past the end.
    pub fn owned(&self) -> (usize, usize) {
        (ABSOLUTE_POS / self.lanes, ABSOLUTE_POS % self.lanes)
    }
}

/// A matrix with any strides, which is read one number at a time.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Strided<E: Float> {
    values: Box<[E]>,
    row_stride: usize,
    column_stride: usize,
}

pub(super) fn strided<E: Float>(tensor: &CubeTensor) -> StridedLaunch<E> {
    with_strides(tensor, strides(tensor))
}

pub(super) fn with_strides<E: Float>(tensor: &CubeTensor, [row_stride, column_stride]: [usize; 2]) -> StridedLaunch<E> {
    StridedLaunch::new(buffer(tensor), row_stride, column_stride)
}

#[cube]
impl<E: Float> Strided<E> {
    pub fn at<F: Float>(&self, row: usize, column: usize) -> F {
        F::cast_from(self.values[row * self.row_stride + column * self.column_stride])
    }
}
