//! Tensors from and to plain numbers.

use burn::{prelude::*, tensor::DType};
use burn_gnn_check::reference::Matrix;

/// How a tensor lies in its buffer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    /// Row after row.
    Contiguous,
    /// Column after column.
    Transposed,
    /// A window in a larger matrix of NaN.
    Sliced,
    /// Back to front.
    Flipped,
}

/// A tensor without autodiff that holds the matrix.
pub fn tensor_of(matrix: &Matrix<f64>, layout: Layout, device: &Device, dtype: DType) -> Tensor<2> {
    let device = device.clone().without_autodiff();
    let upload = |dims, entry: &dyn Fn(usize, usize) -> f64| {
        let data = TensorData::new(Matrix::from_fn(dims, entry).values().to_vec(), dims);
        Tensor::<2>::from_data(data, (&device, dtype))
    };
    let [rows, width] = matrix.dims();
    match if rows * width == 0 { Layout::Contiguous } else { layout } {
        Layout::Contiguous => upload([rows, width], &|row, column| matrix[(row, column)]),
        Layout::Transposed => upload([width, rows], &|column, row| matrix[(row, column)]).transpose(),
        Layout::Flipped => upload([rows, width], &|row, column| matrix[(rows - 1 - row, column)]).flip([0]),
        Layout::Sliced => {
            let inside = |row: usize, column: usize| (1..=rows).contains(&row) && (2..width + 2).contains(&column);
            let entry = |row, column| {
                if inside(row, column) { matrix[(row - 1, column - 2)] } else { f64::NAN }
            };
            upload([rows + 2, width + 3], &entry).slice([1..rows + 1, 2..width + 2])
        }
    }
}

/// The values of a tensor, row after row.
pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

/// A tensor as a matrix of its first axis by the rest.
pub fn matrix_of<const D: usize>(tensor: Tensor<D>) -> Matrix<f64> {
    let dims = tensor.dims();
    Matrix::new([dims[0], dims[1..].iter().product()], values(tensor))
}

/// A tracked `[n, 1]` tensor.
pub fn column(values: &[f64], device: &Device) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values.to_vec(), [values.len(), 1]), device).require_grad()
}

/// Compares with values that were worked out by hand to four decimals.
#[track_caller]
pub fn assert_close<const D: usize>(actual: Tensor<D>, expected: &[f64]) {
    let actual = values(actual);
    let agrees = |(a, e): (&f64, &f64)| a == e || (a - e).abs() <= 6e-5 + 1e-6 * e.abs() || (a.is_nan() && e.is_nan());
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(agrees), "{actual:?}, not {expected:?}");
}
