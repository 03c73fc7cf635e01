//! Matrices as kernels take them: a buffer, and sizes that are scalars.

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, buffer, dims, strides},
    math::splat,
};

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
    pub row_stride: usize,
    pub column_stride: usize,
}

pub(super) fn strided<E: Float>(tensor: &CubeTensor) -> StridedLaunch<E> {
    with_strides(tensor, strides(tensor))
}

pub(super) fn transposed<E: Float>(tensor: &CubeTensor) -> StridedLaunch<E> {
    let [row_stride, column_stride] = strides(tensor);
    with_strides(tensor, [column_stride, row_stride])
}

pub(super) fn with_strides<E: Float>(tensor: &CubeTensor, [row_stride, column_stride]: [usize; 2]) -> StridedLaunch<E> {
    StridedLaunch::new(buffer(tensor), row_stride, column_stride)
}

#[cube]
impl<E: Float> Strided<E> {
    pub fn at<F: Float>(&self, row: usize, column: usize) -> F {
        self.offset_at::<F>(0usize, row, column)
    }

    /// An element of the matrix that starts `offset` elements into the buffer.
    pub fn offset_at<F: Float>(&self, offset: usize, row: usize, column: usize) -> F {
        F::cast_from(self.values[offset + row * self.row_stride + column * self.column_stride])
    }
}

/// An output that starts from the values of an operand, and takes its buffer if nothing else holds it.
pub(super) struct Rewrite {
    pub out: CubeTensor,
    apart: Option<CubeTensor>,
    is_in_place: bool,
}

impl Rewrite {
    /// The launcher's vectors must fit the operand, whose rows are contiguous.
    pub fn of(operand: Option<CubeTensor>, shape: [usize; 2], launcher: &Launcher) -> Self {
        match operand {
            Some(out) if out.handle.can_mut() && out.is_nonoverlapping() && out.dtype == launcher.written => {
                Self { out, apart: None, is_in_place: true }
            }
            apart => Self { out: launcher.output(shape), apart, is_in_place: false },
        }
    }

    pub fn bind<E: Float, N: Size>(&self, launcher: &Launcher) -> EarlierLaunch<E, N> {
        EarlierLaunch::new(launcher.maybe_bind(self.apart.as_ref()), self.is_in_place)
    }
}

/// The values that a [`Rewrite`] starts from.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Earlier<E: Float, N: Size> {
    apart: ComptimeOption<Matrix<E, N>>,
    #[cube(comptime)]
    is_in_place: bool,
}

#[cube]
impl<E: Float, N: Size> Earlier<E, N> {
    /// Zeros if there is no operand.
    pub fn load<F: Float, O: Float>(&self, out: &Matrix<O, N>, row: usize, lane: usize) -> Vector<F, N> {
        if comptime![self.is_in_place] {
            out.load::<F>(row, lane)
        } else {
            #[comptime]
            match &self.apart {
                ComptimeOption::Some(apart) => apart.load::<F>(row, lane),
                ComptimeOption::None => splat::<F, N>(0.0f32),
            }
        }
    }
}
