use burn::{
    module::{Flag, Param},
    prelude::*,
};

use crate::{
    ops::{Activation, EpilogueOp},
    reflect::hint::Hint,
};

/// The settings of an [`Epilogue`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EpilogueConfig {
    /// The activation.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each value during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl EpilogueConfig {
    /// Makes the module.
    ///
    /// # Panics
    ///
    /// If `dropout` is not in `0.0..1.0`, or the activation's parameter is negative.
    #[track_caller]
    pub fn init(&self) -> Epilogue {
        Epilogue::new(self.activation, self.dropout)
    }
}

/// An activation and then dropout, in one pass and with no stored mask.
///
/// A layer whose config has `activation` and `dropout` ends in one, and fuses it into its last kernel if that is a
/// matrix product or an aggregation. By itself it is a fast dropout, for instance on input features.
#[derive(Module, Debug)]
pub struct Epilogue {
    #[module(skip)]
    activation: Activation,
    dropout: f64,
    training: Param<Flag>,
    /// The dropout again, for a checkpoint to tell one run from another.
    shown_dropout: Hint,
}

impl Epilogue {
    #[track_caller]
    pub(crate) fn new(activation: Activation, dropout: f64) -> Self {
        EpilogueOp::check_settings(activation, dropout);
        Self { activation, dropout, training: Param::from_bool(true), shown_dropout: Hint::of([dropout]) }
    }

    /// Applies it to a tensor of any shape.
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        self.op().apply(x)
    }

    /// The probability of dropout, which is zero in evaluation mode.
    pub(crate) fn dropout(&self) -> f64 {
        if self.training.is_enabled() { self.dropout } else { 0.0 }
    }

    pub(crate) fn op(&self) -> EpilogueOp {
        EpilogueOp { bias: None, activation: self.activation, dropout: self.dropout() }
    }
}

/// In evaluation mode unless the device has autodiff, as parameters that are made there are, until `train()`.
///
/// Burn looks only at the input's device, so a gradient with respect to the input, as in an explanation,
/// would otherwise turn on dropout and move a batch norm's statistics.
pub(crate) fn in_mode_of<M: Module>(device: &Device, module: M) -> M {
    if device.is_autodiff() { module } else { module.valid() }
}
