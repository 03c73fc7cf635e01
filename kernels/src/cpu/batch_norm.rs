//! Batch normalisation. The variance, and in the backward pass the covariance with the gradient, are summed around
//! the means, in a pass of their own. Otherwise a large mean would swamp them.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::{
    dense::{column_sums, sum_over_rows},
    epilogue::BoundEpilogue,
    runtime::{
        blocks::{BlockKernel, Blocks},
        buffer::Buffer,
        lanes::update_from,
        matrix::Matrix,
        real::Real,
        stored::Stored,
    },
};
use crate::{
    spec::{BatchNorm, BatchNormBackward},
    storage::Output,
};

pub(super) fn forward<T: Real, E: Stored<Real = T>>(
    mut kernel: BatchNorm<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let (x, gamma) = (Matrix::<E>::of(&mut kernel.x), row_of(&mut kernel.gamma));
    let count = T::of(x.rows as f64);
    let means: Vec<T> = column_sums(x).iter().map(|&sum| sum / count).collect();
    let squares = CentredProducts { matrices: [x; 2], means: [&means; 2] }.sum();
    let variances: Vec<T> = squares.iter().map(|&sum| sum / count).collect();
    let scale = |&variance: &T| (variance + T::of(kernel.epsilon)).sqrt().recip();
    let scales: Vec<T> = variances.iter().map(scale).collect();
    let zeros = vec![T::zero(); x.width];
    let normalise = Affine {
        x,
        means: &means,
        of_earlier: &zeros,
        of_offset: &zipped(&scales, gamma, |scale, gamma| scale * gamma),
        constants: &zeros,
        epilogue: BoundEpilogue::of(&mut kernel.epilogue),
    };
    let mut results = vec![
        Blocks::even(x.rows, x.width).write::<E>(outputs[0], &normalise),
        Buffer::from([&means[..], &scales].concat()).into_tensor(outputs[1].shape),
    ];
    let share = T::of(kernel.momentum);
    for (running, batch) in kernel.running.iter_mut().zip([means, variances]) {
        let moved = |old, new| old * (T::one() - share) + new * share;
        let moved = zipped(row_of(running), &batch, moved);
        results.push(Buffer::from(moved).into_tensor(outputs[2].shape));
    }
    results
}

pub(super) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: BatchNormBackward<FlexTensor, FlexTensor>,
    outputs: &[Output],
) -> Vec<FlexTensor> {
    let (x, gamma) = (Matrix::<E>::of(&mut kernel.x), row_of(&mut kernel.gamma));
    let statistics = Matrix::<T>::of(&mut kernel.statistics);
    let (means, scales, count) = (statistics.row(0), statistics.row(1), T::of(x.rows as f64));
    let grad = Matrix::<E>::of(&mut kernel.grad);
    let of_beta = column_sums(grad);
    let grad_means: Vec<T> = of_beta.iter().map(|&sum| sum / count).collect();
    let products = CentredProducts { matrices: [grad, x], means: [&grad_means, means] }.sum();
    let of_gamma = zipped(&products, scales, |product, scale| product * scale);
    // The gradient is `factor * (grad - mean(grad) - normal * mean(grad * normal))`.
    let factors = zipped(scales, gamma, |scale, gamma| scale * gamma);
    let of_normal = zipped(&factors, &of_gamma, |factor, sum| -factor * sum / count);
    let slopes = Affine {
        x,
        means,
        of_earlier: &factors,
        of_offset: &zipped(&of_normal, scales, |factor, scale| factor * scale),
        constants: &zipped(&factors, &grad_means, |factor, mean| -factor * mean),
        epilogue: BoundEpilogue::NONE,
    };
    let of_x = Blocks::even(x.rows, x.width).rewrite::<E>(kernel.grad, outputs[0], &slopes);
    let [of_gamma, of_beta] = [of_gamma, of_beta].map(|sums| Buffer::from(sums).into_tensor(outputs[1].shape));
    vec![of_x, of_gamma, of_beta]
}

fn row_of<T: Real>(tensor: &mut FlexTensor) -> &[T] {
    Matrix::of(tensor).row(0)
}

fn zipped<T: Real>(left: &[T], right: &[T], combine: impl Fn(T, T) -> T) -> Vec<T> {
    let pairs = left.iter().zip(right);
    pairs.map(|(&left, &right)| combine(left, right)).collect()
}

/// The elementwise products of two matrices, after each column's mean has been subtracted from it.
struct CentredProducts<'a, E: Stored> {
    matrices: [Matrix<'a, E>; 2],
    means: [&'a [E::Real]; 2],
}

impl<T: Real, E: Stored<Real = T>> CentredProducts<'_, E> {
    /// The sum of each column.
    fn sum(&self) -> Vec<T> {
        let Matrix { rows, width, .. } = self.matrices[0];
        sum_over_rows(rows, width, self)
    }
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for CentredProducts<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, sums: &mut [T]) {
        let [left, right] = self.matrices;
        for row in rows {
            update_from(
                simd,
                sums,
                [left.onwards(row), right.onwards(row)],
                self.means,
                #[inline(always)]
                |sum, [left, right], [left_mean, right_mean]| (left - left_mean).mul_add(right - right_mean, sum),
            );
        }
    }
}

/// `epilogue(earlier * of_earlier + (x - means) * of_offset + constants)`, by column.
struct Affine<'a, E: Stored> {
    x: Matrix<'a, E>,
    means: &'a [E::Real],
    of_earlier: &'a [E::Real],
    of_offset: &'a [E::Real],
    constants: &'a [E::Real],
    epilogue: BoundEpilogue<'a, E::Real>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Affine<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        for (row, out) in rows.clone().zip(out.chunks_exact_mut(self.x.width)) {
            update_from(
                simd,
                out,
                [self.x.onwards(row)],
                [self.means, self.of_earlier, self.of_offset, self.constants],
                #[inline(always)]
                |earlier, [x], [mean, of_earlier, of_offset, constant]| {
                    earlier.mul_add(of_earlier, (x - mean).mul_add(of_offset, constant))
                },
            );
        }
        self.epilogue.apply(simd, rows, out);
    }
}
