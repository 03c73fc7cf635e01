//! Initialisation of a layer's parameters.

use burn::{
    module::Param,
    nn::{Initializer, Linear, LinearConfig},
    prelude::*,
};

use super::epilogue::{Epilogue, in_mode_of};
use crate::ops::Activation;

/// Creates a layer's parameters and submodules on one device, with one initialiser for the weights.
#[derive(Debug, Clone, Copy)]
pub struct Init<'a> {
    initializer: &'a Initializer,
    device: &'a Device,
}

impl<'a> Init<'a> {
    /// Glorot (Xavier) uniform initialisation.
    pub const GLOROT: Initializer = Initializer::XavierUniform { gain: 1.0 };

    /// Kaiming uniform initialisation, the default of Burn's and PyTorch's linear layers.
    pub const KAIMING: Initializer = Initializer::KaimingUniform { gain: 0.577_350_269_189_625_8, fan_out_only: false };

    /// Creates parameters on `device`, and initialises weights with `initializer`.
    pub fn new(initializer: &'a Initializer, device: &'a Device) -> Self {
        Self { initializer, device }
    }

    /// Creates parameters on `device`, and initialises weights with [`KAIMING`](Self::KAIMING).
    pub fn on(device: &'a Device) -> Self {
        Self::new(&Self::KAIMING, device)
    }

    /// Creates a linear layer. Its bias, if it has one, uses the same initialiser as its weight.
    pub fn linear(self, [d_input, d_output]: [usize; 2], has_bias: bool) -> Linear {
        LinearConfig::new(d_input, d_output)
            .with_bias(has_bias)
            .with_initializer(self.initializer.clone())
            .init(self.device)
    }

    /// Creates a linear layer of the size `[d_input, d_output]`. Its bias, if it has one, is initialised to zero.
    pub fn linear_with_zero_bias(self, dims: [usize; 2], has_bias: bool) -> Linear {
        Linear { bias: self.bias(has_bias, dims[1]), ..self.linear(dims, false) }
    }

    /// Creates a weight matrix, or a stack of them. The last two axes are the fan-in and the fan-out.
    pub fn parameter<const D: usize>(self, dims: [usize; D]) -> Param<Tensor<D>> {
        const { assert!(D >= 2, "a parameter has a fan-in and a fan-out") };
        self.initializer.init_with(dims, Some(dims[D - 2]), Some(dims[D - 1]), self.device)
    }

    /// Creates a scalar parameter of shape `[1]`. It is saved with the module whether or not it is learned.
    pub fn scalar(self, value: f64, is_learned: bool) -> Param<Tensor<1>> {
        Param::from_tensor(Tensor::full([1], value, self.device)).set_require_grad(is_learned)
    }

    /// Creates a bias that is initialised to zero, or returns `None` if `is_wanted` is false.
    pub fn bias(self, is_wanted: bool, width: usize) -> Option<Param<Tensor<1>>> {
        is_wanted.then(|| Initializer::Zeros.init([width], self.device))
    }

    /// Creates an activation followed by dropout. Like the parameters, it starts in training mode only on an autodiff
    /// device.
    #[track_caller]
    pub fn epilogue(self, activation: Activation, dropout: f64) -> Epilogue {
        /// PyTorch's initial slope.
        const SLOPE: f64 = 0.25;
        let slope =
            (activation == Activation::Prelu).then(|| Initializer::Constant { value: SLOPE }.init([1], self.device));
        in_mode_of(self.device, Epilogue::new(activation, slope, dropout))
    }

    /// Creates a dropout module: an [`epilogue`](Self::epilogue) without an activation.
    #[track_caller]
    pub fn dropout(self, probability: f64) -> Epilogue {
        self.epilogue(Activation::Identity, probability)
    }
}
