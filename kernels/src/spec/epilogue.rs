//! The epilogue: bias, activation and dropout, as a kernel of its own or fused into the end of another kernel.

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// An activation function that a layer applies to its output.
///
/// Most are fused into the kernel that writes the output, and their derivative is computed from that output. GELU, SiLU
/// and PReLU take a pass of their own, and store their input for the backward pass. For any other activation, use
/// [`Identity`](Self::Identity) and call Burn's function on the result.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Activation {
    /// No activation: `x`.
    Identity,
    /// ReLU: `max(x, 0)`.
    Relu,
    /// Leaky ReLU: `x` if it is positive, and otherwise `x` times this slope. The slope must not be negative.
    LeakyRelu(f64),
    /// ELU: `x` if it is positive, and otherwise `alpha * (exp(x) - 1)` with this `alpha`, which must not be negative.
    Elu(f64),
    /// The logistic sigmoid: `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent: `tanh(x)`.
    Tanh,
    /// SchNet's shifted softplus: `ln(1 + exp(x)) - ln 2`.
    ShiftedSoftplus,
    /// Softplus: `ln(1 + exp(x))`.
    Softplus,
    /// SiLU, also called swish: `x * sigmoid(x)`.
    Silu,
    /// The exact GELU: `x` times the standard normal distribution function at `x`.
    Gelu,
    /// PReLU: a leaky ReLU with one learned slope, which starts at 0.25. The layer holds the slope.
    Prelu,
}

impl Activation {
    /// Whether the derivative is computed from the input, because the output does not determine it.
    #[doc(hidden)]
    pub fn saves_input(self) -> bool {
        matches!(self, Self::Silu | Self::Gelu | Self::Prelu)
    }
}

/// Dropout, which zeroes elements at random and scales up the others.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Dropout<I> {
    /// The probability that an element is zeroed, in `0.0..1.0`.
    pub probability: f64,
    /// Two `u32` words that determine the mask. The device's random generator draws them, and they stay on the device.
    pub seed: I,
}

impl<I> Dropout<I> {
    pub(crate) fn map<J>(self, int: &impl Fn(I) -> J) -> Dropout<J> {
        Dropout { probability: self.probability, seed: int(self.seed) }
    }
}

operands! {
    /// The bias, activation and dropout that follow a layer: `dropout(activation(row + bias))`.
    Epilogue {
        /// The bias, `[1, width]`.
        maybe_float(Wide) bias: Option<F>,
        /// The activation function.
        plain activation: Activation,
        /// The dropout, if any.
        maybe_ints dropout: Option<Dropout<I>>,
    }
}

impl<F, I> Epilogue<F, I> {
    /// The epilogue that changes nothing.
    pub const NONE: Self = Self { bias: None, activation: Activation::Identity, dropout: None };

    /// Whether the epilogue leaves its input unchanged.
    pub fn is_none(&self) -> bool {
        self.bias.is_none() && self.activation == Activation::Identity && self.dropout.is_none()
    }
}

impl Epilogue<Dims, usize> {
    pub(super) fn check(&self, width: usize) {
        expect_dims("bias", self.bias.unwrap_or([1, width]), [1, width]);
        assert_ne!(self.activation, Activation::Prelu, "no kernel takes a learned slope");
        self.dropout.iter().for_each(Dropout::check);
    }
}

impl Dropout<usize> {
    pub(super) fn check(&self) {
        assert!((0.0..1.0).contains(&self.probability), "dropout must be in 0.0..1.0");
        assert_eq!(self.seed, 2, "a dropout seed is two words");
    }
}

operands! {
    /// Applies an epilogue to `x` in a pass of its own. It works in place if no other tensor shares the buffer of `x`.
    ApplyEpilogue {
        /// The input.
        float(Matrix) x: F,
        /// The bias, activation and dropout to apply.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for ApplyEpilogue<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        self.epilogue.check(self.x[1]);
        vec![Written::stored(self.x)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}

operands! {
    /// The gradient of an epilogue with respect to its input. It works in place if no other tensor shares the buffer of
    /// `grad`.
    EpilogueBackward {
        /// The gradient of the epilogue's output.
        float(Matrix) grad: F,
        /// The output of the forward pass, or the activation's input if it [saves that](Activation::saves_input). It is
        /// required unless the activation is the identity.
        maybe_float(Matrix) saved: Option<F>,
        /// The epilogue, whose bias is not used.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for EpilogueBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        self.epilogue.check(self.grad[1]);
        match self.saved {
            Some(saved) => expect_dims("saved", saved, self.grad),
            None => assert_eq!(self.epilogue.activation, Activation::Identity, "the saved tensor is missing"),
        }
        vec![Written::stored(self.grad)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
