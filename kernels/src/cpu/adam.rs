//! A step of Adam in one pass over a parameter.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::runtime::{
    blocks::{BlockKernel, Blocks},
    matrix::Matrix,
    real::Real,
};
use crate::{spec::Adam, storage::Output};

pub(super) fn run<T: Real>(mut kernel: Adam<FlexTensor, FlexTensor>, outputs: &[Output]) -> Vec<FlexTensor> {
    let step = Step {
        parameter: Matrix::<T>::of(&mut kernel.parameter),
        grad: Matrix::of(&mut kernel.grad),
        moments: kernel.moments.each_mut().map(Matrix::of),
        betas: kernel.betas,
        step_size: T::of(kernel.step_size),
        epsilon: T::of(kernel.epsilon),
        weight_decay: T::of(kernel.weight_decay),
    };
    let [rows, width] = outputs[0].shape;
    Blocks::even(rows, 3 * width).write_split::<T>(outputs, &step, None)
}

struct Step<'a, T> {
    parameter: Matrix<'a, T>,
    grad: Matrix<'a, T>,
    moments: [Matrix<'a, T>; 2],
    betas: [f64; 2],
    step_size: T,
    epsilon: T,
    weight_decay: T,
}

impl<T: Real> BlockKernel for Step<'_, T> {
    type Real = T;
    type Levels = T;

    /// A plain loop, which the compiler vectorises.
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, rows: Range<usize>, out: &mut [T]) {
        let width = self.parameter.width;
        let [beta_1, beta_2] = self.betas.map(T::of);
        let [share_1, share_2] = self.betas.map(|beta| T::of(1.0 - beta));
        for (row, out) in rows.zip(out.chunks_exact_mut(3 * width)) {
            let (new_parameter, new_moments) = out.split_at_mut(width);
            let (new_m, new_v) = new_moments.split_at_mut(width);
            let [m, v] = self.moments;
            let [parameter, grad, m, v] = [self.parameter, self.grad, m, v].map(|matrix| &matrix.row(row)[..width]);
            for at in 0..width {
                let g = grad[at] + self.weight_decay * parameter[at];
                new_m[at] = beta_1 * m[at] + share_1 * g;
                new_v[at] = beta_2 * v[at] + share_2 * g * g;
                new_parameter[at] = parameter[at] - self.step_size * new_m[at] / (new_v[at].sqrt() + self.epsilon);
            }
        }
    }
}
