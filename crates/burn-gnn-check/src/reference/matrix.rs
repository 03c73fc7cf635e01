use std::ops::Index;

use super::Number;

/// A dense row-major matrix, indexed by `[(row, column)]`. With several attention heads, a row is the concatenation of
/// the heads' features.
#[derive(Debug, Clone, PartialEq)]
pub struct Matrix<T = Number> {
    dims: [usize; 2],
    values: Vec<T>,
}

impl<T: Copy> Matrix<T> {
    /// Builds a matrix of shape `dims` from its values in row-major order.
    ///
    /// # Panics
    ///
    /// If the number of values is not `dims[0] * dims[1]`.
    pub fn new(dims: [usize; 2], values: Vec<T>) -> Self {
        assert_eq!(values.len(), dims[0] * dims[1], "the number of values does not match the shape {dims:?}");
        Self { dims, values }
    }

    /// Builds a matrix whose entries are `entry(row, column)`.
    pub fn from_fn([rows, width]: [usize; 2], mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self::new([rows, width], (0..rows * width).map(|at| entry(at / width, at % width)).collect())
    }

    /// The shape, as `[rows, columns]`.
    pub fn dims(&self) -> [usize; 2] {
        self.dims
    }

    /// The values in row-major order.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Applies a function to each entry.
    pub fn map<U: Copy>(&self, function: impl FnMut(T) -> U) -> Matrix<U> {
        Matrix::new(self.dims, self.values.iter().copied().map(function).collect())
    }
}

impl Matrix {
    /// The matrix product.
    pub fn matmul(&self, right: &Self) -> Self {
        let ([rows, depth], [right_depth, width]) = (self.dims, right.dims);
        assert_eq!(depth, right_depth, "cannot multiply {:?} by {:?}", self.dims, right.dims);
        Self::from_fn([rows, width], |row, column| (0..depth).map(|k| self[(row, k)] * right[(k, column)]).sum())
    }

    /// Multiplies elementwise by a matrix of the same shape, or by a single column that is broadcast to every column.
    pub fn times(&self, other: &Self) -> Self {
        let is_one_column = other.dims == [self.dims[0], 1];
        assert!(is_one_column || other.dims == self.dims, "cannot multiply {:?} by {:?}", self.dims, other.dims);
        Self::from_fn(self.dims, |row, column| {
            self[(row, column)] * other[(row, if is_one_column { 0 } else { column })]
        })
    }

    /// Concatenates the columns of two matrices.
    pub fn beside(&self, right: &Self) -> Self {
        let ([rows, width], [right_rows, right_width]) = (self.dims, right.dims);
        assert_eq!(rows, right_rows, "cannot put {:?} beside {:?}", self.dims, right.dims);
        Self::from_fn([rows, width + right_width], |row, column| match column.checked_sub(width) {
            None => self[(row, column)],
            Some(column) => right[(row, column)],
        })
    }

    /// Adds a matrix of the same shape, or a single row that is broadcast to every row.
    pub fn plus(&self, other: &Self) -> Self {
        let is_one_row = other.dims == [1, self.dims[1]];
        assert!(is_one_row || other.dims == self.dims, "cannot add {:?} to {:?}", other.dims, self.dims);
        Self::from_fn(self.dims, |row, column| self[(row, column)] + other[(if is_one_row { 0 } else { row }, column)])
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        assert!(column < self.dims[1], "column {column} is outside {:?}", self.dims);
        &self.values[row * self.dims[1] + column]
    }
}
