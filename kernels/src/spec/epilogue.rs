//! Bias, activation and dropout, alone or as the last step of another kernel.

use super::{Dims, IndexRules, NO_SCRATCH, Role, Spec, Written, expect_dims, operands};

/// An activation that kernels apply as they write a row.
///
/// Each one's derivative follows from its output, so backward needs no copy of its input. For any
/// other, use [`Identity`](Self::Identity) and call Burn's function on the result.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x` above zero, else `x` times this slope, which is not negative.
    LeakyRelu(f64),
    /// `x` above zero, else `exp(x) - 1` times this factor, which is not negative.
    Elu(f64),
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
}

/// Zeroes elements at random and scales up the others.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub struct Dropout<I> {
    /// The chance of being zeroed, in `0.0..1.0`.
    pub probability: f64,
    /// Two words that fix the mask. They stay on the device, whose generator drew them.
    pub seed: I,
}

impl<I> Dropout<I> {
    pub(crate) fn map<J>(self, int: &impl Fn(I) -> J) -> Dropout<J> {
        Dropout { probability: self.probability, seed: int(self.seed) }
    }
}

operands! {
    /// `dropout(activation(row + bias))`.
    Epilogue {
        /// `[1, width]`.
        maybe_float(Wide) bias: Option<F>,
        /// The activation.
        plain activation: Activation,
        /// The dropout.
        maybe_ints dropout: Option<Dropout<I>>,
    }
}

impl<F, I> Epilogue<F, I> {
    /// The epilogue that changes nothing.
    pub const NONE: Self = Self { bias: None, activation: Activation::Identity, dropout: None };

    /// Whether it changes nothing.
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
    /// `epilogue(x)`, in place if nothing else holds `x`.
    ApplyEpilogue {
        /// The input.
        float(Matrix) x: F,
        /// What to apply.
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
    /// The gradient of an epilogue's input, in place if nothing else holds `grad`.
    EpilogueBackward {
        /// The gradient of its output.
        float(Matrix) grad: F,
        /// Its output, unless the activation is the identity.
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
