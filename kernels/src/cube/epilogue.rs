//! Bias, activation and dropout on a value that is still in a register, and their backward pass.

use std::f64::consts::LN_2;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{
    buffer::maybe_buffer,
    launch::{Launcher, by_rows},
    math::{exp_m1, normal, sigmoid, softplus, splat},
    matrix::Matrix,
    optional::Optional,
    rewrite::{Earlier, Rewrite},
};
use crate::{
    dropout,
    dropout::{COLUMN_STEP, MIX},
    normal::PEAK_DENSITY,
    spec::{Activation, ApplyEpilogue, Epilogue, EpilogueBackward},
    storage::Output,
};

pub(super) fn forward(kernel: ApplyEpilogue<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    rewrite(kernel.x, None, kernel.epilogue, false, output)
}

pub(super) fn backward(kernel: EpilogueBackward<CubeTensor, CubeTensor>, output: Output) -> CubeTensor {
    rewrite(kernel.grad, kernel.saved, kernel.epilogue, true, output)
}

fn rewrite(
    values: CubeTensor,
    saved: Option<CubeTensor>,
    epilogue: Epilogue<CubeTensor, CubeTensor>,
    is_backward: bool,
    Output { shape, dtype }: Output,
) -> CubeTensor {
    let (values, saved) = (by_rows(values), saved.map(by_rows));
    let epilogue = epilogue.map(&by_rows, &|seed| seed);
    let launcher = &Launcher::new(shape[1], [&values].into_iter().chain(&saved), dtype);
    let values = Rewrite::of(Some(values), shape, launcher);
    let (count, dim) = launcher.grid(shape[0] * shape[1] / launcher.vector);
    elementwise::launch(
        &launcher.client,
        count,
        dim,
        launcher.vector,
        values.bind(launcher),
        launcher.maybe_bind(saved.as_ref()),
        bind(&epilogue, launcher),
        launcher.bind(&values.out),
        is_backward,
        launcher.types(),
    );
    values.out
}

#[cube(launch)]
fn elementwise<F: Float, E: Float, O: Float, N: Size>(
    values: &Earlier<E, N>,
    saved: &Optional<Matrix<E, N>>,
    epilogue: &BoundEpilogue<F, N>,
    out: &mut Matrix<O, N>,
    #[comptime] is_backward: bool,
    #[define(F, E, O)] _types: [ElemType; 3],
) {
    let (row, lane) = out.owned();
    if row >= out.rows {
        terminate!();
    }
    let mut value = values.load::<F, O>(&*out, row, lane);
    if is_backward {
        value = epilogue.drop_out(value, row, lane);
        #[comptime]
        if let ComptimeOption::Some(saved) = &saved.given {
            value = epilogue.chain(value, saved.load::<F>(row, lane));
        }
    } else {
        value = epilogue.apply(value, row, lane);
    }
    out.store::<F>(row, lane, value);
}

/// An [`Activation`] without its parameter, which is a run-time value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Identity,
    Relu,
    LeakyRelu,
    Elu,
    Sigmoid,
    Tanh,
    /// The softplus, minus the parameter.
    ShiftedSoftplus,
    Silu,
    Gelu,
}

/// An [`Epilogue`] as the arguments of a launch.
#[derive(CubeType, CubeLaunch)]
pub(super) struct BoundEpilogue<F: Float, N: Size> {
    bias: Optional<Box<[Vector<F, N>]>>,
    seed: Optional<Box<[u32]>>,
    threshold: u32,
    kept_share: InputScalar,
    parameter: InputScalar,
    #[cube(comptime)]
    kind: Kind,
}

pub(super) fn bind<F: Float, N: Size>(
    epilogue: &Epilogue<CubeTensor, CubeTensor>,
    launcher: &Launcher,
) -> BoundEpilogueLaunch<F, N> {
    let (kind, parameter) = match epilogue.activation {
        Activation::Identity => (Kind::Identity, 0.0),
        Activation::Relu => (Kind::Relu, 0.0),
        Activation::LeakyRelu(slope) => (Kind::LeakyRelu, slope),
        Activation::Elu(alpha) => (Kind::Elu, alpha),
        Activation::Sigmoid => (Kind::Sigmoid, 0.0),
        Activation::Tanh => (Kind::Tanh, 0.0),
        // The shift is a run-time value, because a shader's literals have only f32 precision.
        Activation::ShiftedSoftplus => (Kind::ShiftedSoftplus, LN_2),
        Activation::Softplus => (Kind::ShiftedSoftplus, 0.0),
        Activation::Silu => (Kind::Silu, 0.0),
        Activation::Gelu => (Kind::Gelu, PEAK_DENSITY),
        Activation::Prelu => unreachable!("the epilogue was checked"),
    };
    let probability = epilogue.dropout.as_ref().map_or(0.0, |dropout| dropout.probability);
    BoundEpilogueLaunch::new(
        maybe_buffer(epilogue.bias.as_ref()),
        maybe_buffer(epilogue.dropout.as_ref().map(|dropout| &dropout.seed)),
        dropout::threshold(probability),
        launcher.scalar(1.0 - probability),
        launcher.scalar(parameter),
        kind,
    )
}

#[cube]
impl<F: Float, N: Size> BoundEpilogue<F, N> {
    pub fn apply(&self, value: Vector<F, N>, row: usize, lane: usize) -> Vector<F, N> {
        let mut x = value;
        #[comptime]
        if let ComptimeOption::Some(bias) = &self.bias.given {
            x += bias[lane];
        }
        let (zero, one) = (splat::<F, N>(0.0f32), splat::<F, N>(1.0f32));
        let (positive, parameter) = (x.greater_than(&zero), Vector::new(self.parameter.get::<F>()));
        // Some drivers give NaN for `exp` of a large argument, so it never gets one.
        let y = match comptime![self.kind] {
            Kind::Identity => x,
            Kind::Relu => select_many(x.less_than(&zero), zero, x),
            Kind::LeakyRelu => select_many(positive, x, x * parameter),
            Kind::Elu => select_many(positive, x, exp_m1(select_many(positive, zero, x)) * parameter),
            Kind::Sigmoid => sigmoid(x).0,
            Kind::Tanh => {
                let small = exp_m1(select_many(positive, zero - x - x, x + x));
                select_many(positive, zero - small, small) / (small + one + one)
            }
            Kind::ShiftedSoftplus => softplus(x).0 - parameter,
            Kind::Silu => x * sigmoid(x).0,
            Kind::Gelu => x * normal(x, parameter).0,
        };
        self.drop_out(y, row, lane)
    }

    fn drop_out(&self, value: Vector<F, N>, row: usize, lane: usize) -> Vector<F, N> {
        let mut result = value;
        #[comptime]
        if let ComptimeOption::Some(seed) = &self.seed.given {
            let key = row_key(seed, row);
            #[unroll]
            for k in 0..N::value() {
                let kept = bits(key, lane * N::value() + k) >= self.threshold;
                result.insert(k, select(kept, value.extract(k) / self.kept_share.get::<F>(), F::new(0.0f32)));
            }
        }
        result
    }

    /// `grad` times the activation's derivative, from the output after dropout, or from the input if the activation
    /// saves that.
    fn chain(&self, grad: Vector<F, N>, saved: Vector<F, N>) -> Vector<F, N> {
        let y = saved * Vector::new(self.kept_share.get::<F>());
        let (zero, one) = (splat::<F, N>(0.0f32), splat::<F, N>(1.0f32));
        let (positive, parameter) = (y.greater_than(&zero), Vector::new(self.parameter.get::<F>()));
        match comptime![self.kind] {
            Kind::Identity => grad,
            Kind::Relu => select_many(positive, grad, zero),
            Kind::LeakyRelu => select_many(positive, grad, grad * parameter),
            Kind::Elu => select_many(positive, grad, grad * (y + parameter)),
            Kind::Sigmoid => grad * y * (one - y),
            Kind::Tanh => grad * (one - y * y),
            // The derivative is the sigmoid of the input, which is `1 - exp(-softplus)`.
            Kind::ShiftedSoftplus => grad * (zero - exp_m1(zero - y - parameter)),
            Kind::Silu => {
                let (gate, slope) = sigmoid(saved);
                grad * (gate + saved * slope)
            }
            Kind::Gelu => {
                let (gate, slope) = normal(saved, parameter);
                grad * (gate + saved * slope)
            }
        }
    }
}

// The hash of `crate::dropout`, where integers wrap by themselves.

#[cube]
fn mix(input: u32) -> u32 {
    let first = (input ^ (input >> 16)) * comptime![MIX[0]];
    let second = (first ^ (first >> 15)) * comptime![MIX[1]];
    second ^ (second >> 16)
}

#[cube]
pub(super) fn row_key(seed: &[u32], row: usize) -> (u32, u32) {
    let mixed = mix(row as u32 ^ seed[0]);
    (mix(mixed ^ seed[1]), mixed + seed[0])
}

#[cube]
pub(super) fn bits(row_key: (u32, u32), column: usize) -> u32 {
    let (start, salt) = row_key;
    mix((start + column as u32 * COLUMN_STEP) ^ salt)
}
