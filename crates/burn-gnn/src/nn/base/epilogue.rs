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
    /// The activation function.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability, which applies during training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl EpilogueConfig {
    /// Creates the module.
    ///
    /// # Panics
    ///
    /// If `dropout` is not in `0.0..1.0`, the activation's parameter is negative, or the activation is PReLU.
    /// [`Init::epilogue`](crate::nn::kit::Init::epilogue) creates a PReLU's slope on a device.
    #[track_caller]
    pub fn init(&self) -> Epilogue {
        EpilogueOp::check_fixed(self.activation);
        Epilogue::new(self.activation, None, self.dropout)
    }
}

/// An activation followed by dropout, computed in one pass and without storing a dropout mask.
///
/// A layer whose config has both `activation` and `dropout` applies an epilogue to its output. If the layer ends in a
/// matrix product or in a sum or mean aggregation, the epilogue is fused into that kernel. As a module of its own, an
/// epilogue is a fast dropout, for instance on input features.
#[derive(Module, Debug)]
pub struct Epilogue {
    #[module(skip)]
    activation: Activation,
    /// The learned slope of a PReLU.
    slope: Option<Param<Tensor<1>>>,
    dropout: f64,
    training: Param<Flag>,
    /// A copy of the dropout probability that a checkpoint can read, to detect a run with other settings.
    shown_dropout: Hint,
}

impl Epilogue {
    #[track_caller]
    pub(crate) fn new(activation: Activation, slope: Option<Param<Tensor<1>>>, dropout: f64) -> Self {
        EpilogueOp::check_settings(activation, dropout);
        Self { activation, slope, dropout, training: Param::from_bool(true), shown_dropout: Hint::of([dropout]) }
    }

    /// Applies the activation and dropout to a tensor of any shape.
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        self.op().apply(x)
    }

    /// The probability of dropout, which is zero in evaluation mode.
    pub(crate) fn dropout(&self) -> f64 {
        if self.training.is_enabled() { self.dropout } else { 0.0 }
    }

    pub(crate) fn op(&self) -> EpilogueOp {
        let slope = self.slope.as_ref().map(Param::val);
        EpilogueOp { bias: None, activation: self.activation, slope, dropout: self.dropout() }
    }
}

/// Puts a module in evaluation mode unless the device has autodiff. It stays so until `train()`, like the parameters
/// that are created on that device.
///
/// Burn detects training from the input's device alone. Without this, taking a gradient with respect to the input, as
/// an explainer does, would turn on dropout and update a batch norm's running statistics.
pub(crate) fn in_mode_of<M: Module>(device: &Device, module: M) -> M {
    if device.is_autodiff() { module } else { module.valid() }
}
