//! The epilogue: bias, activation and dropout, as a kernel of its own or fused into the end of another kernel.

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// An activation function that can be fused into the kernel that writes a layer's output.
///
/// The derivative of each of these functions can be computed from its output, so the backward pass needs no copy of its
/// input. For any other activation, use [`Identity`](Self::Identity) and call Burn's function on the result.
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
        /// The output of the forward pass, which is required unless the activation is the identity.
        maybe_float(Matrix) output: Option<F>,
        /// The epilogue, whose bias is not used.
        both epilogue: Epilogue<F, I>,
    }
}

impl Spec for EpilogueBackward<Dims, usize> {
    fn outputs(&self) -> Vec<Written> {
        self.epilogue.check(self.grad[1]);
        match self.output {
            Some(output) => expect_dims("output", output, self.grad),
            None => assert_eq!(self.epilogue.activation, Activation::Identity, "the output is missing"),
        }
        vec![Written::stored(self.grad)]
    }

    fn scratch(&self, _: usize) -> Dims {
        NO_SCRATCH
    }

    fn index_rules(&self, _: &mut IndexRules) {}
}
