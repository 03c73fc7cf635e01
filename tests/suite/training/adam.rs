//! The fused Adam, against PyTorch's formula in f64.

use burn::{
    module::Param,
    optim::{AdamConfig, GradientsParams, ModuleOptimizer},
    prelude::*,
    tensor::DType,
};
use burn_gnn::prelude::*;
use burn_gnn_tests::{devices, values};

use crate::misuse::refused;

const RATE: f64 = 0.05;
const STEPS: usize = 4;

fn start(at: usize) -> f64 {
    (at % 16) as f64 / 8.0 - 1.0
}

/// From 1e-7, which only an epsilon of 1e-8 lets through, to 1.
fn gradient(at: usize, step: usize) -> f64 {
    ((at + 3 * step) as f64).cos() * 0.1f64.powi((at % 8) as i32)
}

/// Algorithm 1 of `torch.optim.Adam`'s documentation.
fn expected(at: usize, weight_decay: f64) -> f64 {
    let (mut value, mut mean, mut square) = (start(at), 0.0, 0.0);
    for step in 1..=STEPS {
        let grad = gradient(at, step) + weight_decay * value;
        mean = 0.9 * mean + 0.1 * grad;
        square = 0.999 * square + 0.001 * grad * grad;
        let corrected = |moment: f64, beta: f64| moment / (1.0 - beta.powi(step as i32));
        value -= RATE * corrected(mean, 0.9) / (corrected(square, 0.999).sqrt() + 1e-8);
    }
    value
}

fn filled<const D: usize>(dims: [usize; D], device: &Device, value: impl Fn(usize) -> f64) -> Tensor<D> {
    let values = Vec::from_iter((0..dims.iter().product()).map(value));
    let device = device.clone().without_autodiff();
    Tensor::from_data(TensorData::new(values, dims), (&device, DType::F32))
}

fn parameter<const D: usize>(dims: [usize; D], device: &Device) -> Param<Tensor<D>> {
    Param::from_tensor(filled(dims, device, start).autodiff())
}

fn stepped<const D: usize>(
    optimizer: &mut ModuleOptimizer,
    parameter: Param<Tensor<D>>,
    steps: impl Iterator<Item = usize>,
) -> Param<Tensor<D>> {
    steps.fold(parameter, |parameter, step| {
        let grad = filled(parameter.dims(), &parameter.device(), |at| gradient(at, step));
        let mut grads = GradientsParams::new();
        grads.register(parameter.id, grad);
        optimizer.step(RATE, parameter, grads)
    })
}

#[track_caller]
fn assert_follows_pytorch<const D: usize>(trained: Param<Tensor<D>>, weight_decay: f64) {
    for (at, found) in values(trained.val()).into_iter().enumerate() {
        let expected = expected(at, weight_decay);
        assert!((found - expected).abs() < 1e-5, "{found} at {at}, not {expected}");
    }
}

pub fn check_on(device: &Device) {
    fn check<const D: usize>(dims: [usize; D], weight_decay: f64, device: &Device) {
        let mut optimizer = FusedAdamConfig::new().with_weight_decay(weight_decay).init();
        let before = parameter(dims, device);
        let trained = stepped(&mut optimizer, before.clone(), 1..=STEPS);
        assert_follows_pytorch(trained, weight_decay);
        // The update is in place only where nothing else holds the values.
        assert_eq!(values(before.val()), values(filled(dims, device, start)));
    }
    check([1], 0.0, device);
    check([37, 5], 0.0, device);
    check([300, 64], 0.0, device);
    check([3, 2, 4], 0.01, device);
    check([0, 4], 0.0, device);
}

#[test]
fn the_defaults_are_pytorchs_for_any_shape() {
    devices().iter().for_each(check_on);
}

#[test]
fn it_resumes_from_burns_adam_and_the_reverse() {
    for device in &devices() {
        let fused = || FusedAdamConfig::new().init();
        let burns = || AdamConfig::new().with_epsilon(1e-8).init();
        for (mut first, second) in [(fused(), burns()), (burns(), fused())] {
            let halfway = stepped(&mut first, parameter([6, 4], device), 1..=2);
            let mut second = second.from_bytes(first.into_bytes().unwrap()).unwrap();
            assert_follows_pytorch(stepped(&mut second, halfway, 3..=STEPS), 0.0);
        }
    }
}

/// The square of this gradient is zero in f16.
#[test]
fn a_parameter_in_half_precision_keeps_its_moments_in_f32() {
    let device = &Device::flex().autodiff();
    let parameter = Param::from_tensor(Tensor::<1>::ones([2], (device, DType::F16)));
    let mut grads = GradientsParams::new();
    grads.register(parameter.id, Tensor::<1>::full([2], 1e-4, (&Device::flex(), DType::F16)));
    let trained = FusedAdamConfig::new().init().step(0.25, parameter, grads).val();
    assert_eq!((trained.dtype(), values(trained)), (DType::F16, vec![0.75; 2]));
}

#[test]
fn bad_settings_are_named() {
    refused("FusedAdamConfig: the betas", || FusedAdamConfig::new().with_beta_2(1.0).init());
    refused("FusedAdamConfig: `epsilon` is 0", || FusedAdamConfig::new().with_epsilon(0.0).init());
    refused("FusedAdamConfig: `weight_decay`", || FusedAdamConfig::new().with_weight_decay(-1.0).init());
}
