//! Small steps that the formulas of several tests share.

use burn_gnn_check::reference::{Matrix, Number};

pub fn leaky_relu(z: Number, slope: f64) -> Number {
    if z.value() > 0.0 { z } else { z * slope }
}

/// Each column of `factors` multiplies an equal share of the columns of `x`.
pub fn times(x: &Matrix, factors: &Matrix) -> Matrix {
    let (width, count) = (x.dims()[1], factors.dims()[1]);
    Matrix::from_fn(x.dims(), |row, column| x[(row, column)] * factors[(row, column * count / width)])
}

/// The sum of each head's columns.
pub fn by_head(x: &Matrix, heads: usize) -> Matrix {
    let ([rows, _], channels) = (x.dims(), x.dims()[1] / heads);
    Matrix::from_fn([rows, heads], |row, head| (0..channels).map(|channel| x[(row, head * channels + channel)]).sum())
}

/// The rows of both.
pub fn stacked(top: &Matrix, bottom: &Matrix) -> Matrix {
    Matrix::new([top.dims()[0] + bottom.dims()[0], top.dims()[1]], [top.values(), bottom.values()].concat())
}

pub fn ends(edges: &[(usize, usize)]) -> (Vec<usize>, Vec<usize>) {
    edges.iter().copied().unzip()
}

/// Row `i` of `x` times matrix `kinds[i]`, whose entries `matrix(kind, row, column)` gives.
pub fn by_kind(x: &Matrix, kinds: &[usize], width: usize, matrix: impl Fn(usize, usize, usize) -> Number) -> Matrix {
    let [rows, depth] = x.dims();
    Matrix::from_fn([rows, width], |row, column| (0..depth).map(|k| x[(row, k)] * matrix(kinds[row], k, column)).sum())
}

/// Multiples of `2^-bits`. Sums of such are exact, so rounding never picks the side of a kink.
pub fn on_grid(x: Matrix<f64>, bits: i32) -> Matrix<f64> {
    x.map(|value| (value * 2f64.powi(bits)).round() / 2f64.powi(bits))
}
