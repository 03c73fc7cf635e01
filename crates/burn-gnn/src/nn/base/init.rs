//! Making the parameters of a layer.

use burn::{
    module::Param,
    nn::{Initializer, Linear, LinearConfig},
    prelude::*,
};

use super::epilogue::{Epilogue, in_mode_of};
use crate::ops::Activation;

/// Makes a layer's parts on one device, with one initialiser for the weights.
#[derive(Debug, Clone, Copy)]
pub struct Init<'a> {
    initializer: &'a Initializer,
    device: &'a Device,
}

impl<'a> Init<'a> {
    /// Glorot (Xavier) uniform initialisation.
    pub const GLOROT: Initializer = Initializer::XavierUniform { gain: 1.0 };

    /// Kaiming uniform initialisation, as Burn's and PyTorch's linear layers have it by default.
    pub const KAIMING: Initializer = Initializer::KaimingUniform { gain: 0.577_350_269_189_625_8, fan_out_only: false };

    /// With this initialiser.
    pub fn new(initializer: &'a Initializer, device: &'a Device) -> Self {
        Self { initializer, device }
    }

    /// With [`KAIMING`](Self::KAIMING).
    pub fn on(device: &'a Device) -> Self {
        Self::new(&Self::KAIMING, device)
    }

    /// A linear layer, whose bias, if it has one, is drawn like its weight.
    pub fn linear(self, [d_input, d_output]: [usize; 2], has_bias: bool) -> Linear {
        LinearConfig::new(d_input, d_output)
            .with_bias(has_bias)
            .with_initializer(self.initializer.clone())
            .init(self.device)
    }

    /// A linear layer, whose bias, if it has one, starts at zero.
    pub fn linear_with_zero_bias(self, dims: [usize; 2], has_bias: bool) -> Linear {
        Linear { bias: self.bias(has_bias, dims[1]), ..self.linear(dims, false) }
    }

    /// A matrix, or a stack of matrices, whose last two axes are the fan-in and the fan-out.
    pub fn parameter<const D: usize>(self, dims: [usize; D]) -> Param<Tensor<D>> {
        const { assert!(D >= 2, "a parameter has a fan-in and a fan-out") };
        self.initializer.init_with(dims, Some(dims[D - 2]), Some(dims[D - 1]), self.device)
    }

    /// One number, of shape `[1]`, which is saved whether or not it is learned.
    pub fn scalar(self, value: f64, is_learned: bool) -> Param<Tensor<1>> {
        Param::from_tensor(Tensor::full([1], value, self.device)).set_require_grad(is_learned)
    }

    /// A bias that starts at zero, if one is wanted.
    pub fn bias(self, is_wanted: bool, width: usize) -> Option<Param<Tensor<1>>> {
        is_wanted.then(|| Initializer::Zeros.init([width], self.device))
    }

    /// An activation followed by dropout. Like the parameters, it starts in training mode only on an autodiff device.
    #[track_caller]
    pub fn epilogue(self, activation: Activation, dropout: f64) -> Epilogue {
        in_mode_of(self.device, Epilogue::new(activation, dropout))
    }

    /// An [`epilogue`](Self::epilogue) without an activation.
    #[track_caller]
    pub fn dropout(self, probability: f64) -> Epilogue {
        self.epilogue(Activation::Identity, probability)
    }
}
