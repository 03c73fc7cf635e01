use std::ops::Index;

use super::Number;

/// A matrix, indexed by `[(row, column)]`. Heads lie side by side in a row.
#[derive(Debug, Clone, PartialEq)]
pub struct Matrix<T = Number> {
    dims: [usize; 2],
    values: Vec<T>,
}

impl<T: Copy> Matrix<T> {
    /// A matrix from its rows, one after the other.
    ///
    /// # Panics
    ///
    /// If there are not `rows * width` values.
    pub fn new(dims: [usize; 2], values: Vec<T>) -> Self {
        assert_eq!(values.len(), dims[0] * dims[1], "the values do not fill {dims:?}");
        Self { dims, values }
    }

    /// A matrix of `entry(row, column)`.
    pub fn from_fn([rows, width]: [usize; 2], mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self::new([rows, width], (0..rows * width).map(|at| entry(at / width, at % width)).collect())
    }

    /// The rows and the width.
    pub fn dims(&self) -> [usize; 2] {
        self.dims
    }

    /// The rows, one after the other.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// A function of each entry.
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

    /// The sum with a matrix of the same shape, or with one row that is added to each.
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
