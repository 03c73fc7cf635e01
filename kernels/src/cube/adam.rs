//! A step of Adam in one launch.

use burn::backend::cubecl::dtype_to_storage_type;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    launch::{Launcher, by_rows},
    matrix::Matrix,
    rewrite::{Earlier, Rewrite},
};
use crate::{spec::Adam, storage::Output};

pub(super) fn run(kernel: Adam<CubeTensor, CubeTensor>, outputs: &[Output]) -> Vec<CubeTensor> {
    let [m, v] = kernel.moments.map(by_rows);
    let (parameter, grad) = (by_rows(kernel.parameter), by_rows(kernel.grad));
    let Output { shape, dtype } = outputs[0];
    let launcher = &Launcher::new(shape[1], [&parameter, &grad, &m, &v], dtype);
    // The new parameter takes the gradient's buffer, since a kept model may still hold the old one.
    let results = [grad, m, v].map(|operand| Rewrite::of(Some(operand), shape, launcher));
    let [beta_1, beta_2] = kernel.betas;
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    adam_step::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        launcher.bind(&parameter),
        results[0].bind(launcher),
        results[1].bind(launcher),
        results[2].bind(launcher),
        FactorsLaunch::new(
            launcher.scalar(beta_1),
            launcher.scalar(1.0 - beta_1),
            launcher.scalar(beta_2),
            launcher.scalar(1.0 - beta_2),
            launcher.scalar(kernel.step_size),
            launcher.scalar(kernel.epsilon),
            launcher.scalar(kernel.weight_decay),
        ),
        launcher.bind(&results[0].out),
        launcher.bind(&results[1].out),
        launcher.bind(&results[2].out),
        dtype_to_storage_type(dtype),
    );
    results.map(|result| result.out).into()
}

/// A share is `1 - beta`, which would lose digits if it were computed in f32.
#[derive(CubeType, CubeLaunch)]
struct Factors {
    beta_1: InputScalar,
    share_1: InputScalar,
    beta_2: InputScalar,
    share_2: InputScalar,
    step_size: InputScalar,
    epsilon: InputScalar,
    weight_decay: InputScalar,
}

#[cube(launch)]
fn adam_step<F: Float, N: Size>(
    parameter: &Matrix<F, N>,
    grad: &Earlier<F, N>,
    m: &Earlier<F, N>,
    v: &Earlier<F, N>,
    factors: &Factors,
    new_parameter: &mut Matrix<F, N>,
    new_m: &mut Matrix<F, N>,
    new_v: &mut Matrix<F, N>,
    #[define(F)] _type: ElemType,
) {
    let (row, lane) = new_parameter.owned();
    if row >= new_parameter.rows {
        terminate!();
    }
    let values = parameter.load::<F>(row, lane);
    let g = grad.load::<F, F>(&*new_parameter, row, lane) + values * Vector::new(factors.weight_decay.get::<F>());
    let first = m.load::<F, F>(&*new_m, row, lane) * Vector::new(factors.beta_1.get::<F>())
        + g * Vector::new(factors.share_1.get::<F>());
    let second = v.load::<F, F>(&*new_v, row, lane) * Vector::new(factors.beta_2.get::<F>())
        + g * Vector::new(factors.share_2.get::<F>()) * g;
    let change =
        first * Vector::new(factors.step_size.get::<F>()) / (second.sqrt() + Vector::new(factors.epsilon.get::<F>()));
    new_parameter.store::<F>(row, lane, values - change);
    new_m.store::<F>(row, lane, first);
    new_v.store::<F>(row, lane, second);
}
