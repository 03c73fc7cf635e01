//! Bias, activation and dropout on rows that are still in cache, and their backward pass.

use std::{f64::consts::LN_2, ops::Range};

use burn_flex::FlexTensor;
use pulp::{Simd, WithSimd};

use super::gates::{normal, sigmoid, softplus};
use super::runtime::{
    blocks::{BlockKernel, Blocks},
    lanes::{update, update_from},
    matrix::{Matrix, dims, words},
    real::Real,
    stored::Stored,
};
use crate::{
    dropout,
    spec::{Activation, ApplyEpilogue, Dropout, Epilogue, EpilogueBackward},
    storage::Output,
};

pub(super) fn forward<T: Real, E: Stored<Real = T>>(
    mut kernel: ApplyEpilogue<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let [rows, width] = dims(&kernel.x);
    let epilogue = BoundEpilogue::<T>::of(&mut kernel.epilogue);
    Blocks::even(rows, width).rewrite::<E>(kernel.x, output, &epilogue)
}

pub(super) fn backward<T: Real, E: Stored<Real = T>>(
    mut kernel: EpilogueBackward<FlexTensor, FlexTensor>,
    result: Output,
) -> FlexTensor {
    let [rows, width] = dims(&kernel.grad);
    let epilogue = BoundEpilogue::<T>::of(&mut kernel.epilogue);
    let saved = kernel.saved.as_mut().map(Matrix::<E>::of);
    Blocks::even(rows, width).rewrite::<E>(kernel.grad, result, &Backward { epilogue, saved, width })
}

#[derive(Clone, Copy)]
pub(super) struct Mask {
    seed: [u32; 2],
    threshold: u32,
    kept_share: f64,
}

impl Mask {
    pub fn of(dropout: &Dropout<FlexTensor>) -> Self {
        let seed = words(&dropout.seed);
        Self {
            seed: [seed[0], seed[1]],
            threshold: dropout::threshold(dropout.probability),
            kept_share: 1.0 - dropout.probability,
        }
    }

    /// A plain loop, which the compiler vectorises for both element widths.
    #[inline(always)]
    pub fn apply<T: Real>(self, row: usize, first_column: usize, values: &mut [T]) {
        let (key, scale) = (dropout::row_key(self.seed, row), T::of(self.kept_share.recip()));
        for (at, value) in values.iter_mut().enumerate() {
            let kept = dropout::bits(key, (first_column as u32).wrapping_add(at as u32)) >= self.threshold;
            *value = if kept { *value * scale } else { T::zero() };
        }
    }
}

/// An [`Epilogue`] whose tensors are bound to their memory.
#[derive(Clone, Copy)]
pub(super) struct BoundEpilogue<'a, T> {
    bias: Option<&'a [T]>,
    activation: Activation,
    mask: Option<Mask>,
    /// The column of the output that a row of values starts at.
    first_column: usize,
}

impl<'a, T: Real> BoundEpilogue<'a, T> {
    pub const NONE: Self = Self { bias: None, activation: Activation::Identity, mask: None, first_column: 0 };

    pub fn of(epilogue: &'a mut Epilogue<FlexTensor, FlexTensor>) -> Self {
        Self {
            bias: epilogue.bias.as_mut().map(|bias| Matrix::of(bias).row(0)),
            activation: epilogue.activation,
            mask: epilogue.dropout.as_ref().map(Mask::of),
            first_column: 0,
        }
    }

    /// The epilogue for rows of values that start at this column of the output.
    pub fn onwards(self, first_column: usize) -> Self {
        Self { bias: self.bias.map(|bias| &bias[first_column..]), first_column, ..self }
    }

    /// Applies it to a block of whole rows.
    ///
    /// Not inlined, so that the activations are not compiled again into every kernel.
    #[inline(never)]
    pub fn apply<S: Simd>(&self, simd: S, rows: Range<usize>, values: &mut [T]) {
        struct Block<'a, T>(&'a BoundEpilogue<'a, T>, Range<usize>, &'a mut [T]);
        impl<T: Real> WithSimd for Block<'_, T> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                let Self(epilogue, rows, values) = self;
                let width = values.len() / rows.len();
                if let Some(bias) = epilogue.bias {
                    for values in values.chunks_exact_mut(width) {
                        values.iter_mut().zip(bias).for_each(|(value, &bias)| *value = *value + bias);
                    }
                }
                epilogue.activate(simd, values);
                if let Some(mask) = epilogue.mask {
                    for (row, values) in rows.zip(values.chunks_exact_mut(width)) {
                        mask.apply(row, epilogue.first_column, values);
                    }
                }
            }
        }
        if !values.is_empty() {
            simd.vectorize(Block(self, rows, values));
        }
    }

    #[inline(always)]
    fn activate<S: Simd>(&self, simd: S, values: &mut [T]) {
        macro_rules! activate {
            (|$x:ident| $body:expr) => {
                update(
                    simd,
                    values,
                    [],
                    #[inline(always)]
                    |$x, []| $body,
                )
            };
        }
        match self.activation {
            Activation::Identity => {}
            Activation::Relu => activate!(|x| x.constant(0.0).if_greater(x, x.constant(0.0), x)),
            Activation::LeakyRelu(slope) => {
                activate!(|x| x.if_greater(x.constant(0.0), x, x * x.constant(slope)))
            }
            Activation::Elu(alpha) => {
                activate!(|x| x.if_greater(x.constant(0.0), x, x.exp_m1() * x.constant(alpha)))
            }
            Activation::Sigmoid => {
                activate!(|x| x.constant(1.0) / (x.constant(1.0) + (x * x.constant(-1.0)).exp()))
            }
            Activation::Tanh => activate!(|x| {
                // Past 20 the result is 1 in either precision, and the quotient would overflow.
                let grown = (x.if_greater(x.constant(20.0), x.constant(20.0), x) * x.constant(2.0)).exp_m1();
                grown / (grown + x.constant(2.0))
            }),
            Activation::ShiftedSoftplus => activate!(|x| softplus([x])[0][0] - x.constant(LN_2)),
            Activation::Softplus => activate!(|x| softplus([x])[0][0]),
            Activation::Silu => activate!(|x| x * sigmoid([x])[0][0]),
            Activation::Gelu => activate!(|x| x * normal(x)[0]),
            Activation::Prelu => unreachable!("the epilogue was checked"),
        }
    }
}

impl<T: Real> BlockKernel for BoundEpilogue<'_, T> {
    type Real = T;
    type Levels = T;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        self.apply(simd, rows, out);
    }
}

struct Backward<'a, E: Stored> {
    epilogue: BoundEpilogue<'a, E::Real>,
    saved: Option<Matrix<'a, E>>,
    width: usize,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Backward<'_, E> {
    type Real = T;
    type Levels = E;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let BoundEpilogue { activation, mask, .. } = self.epilogue;
        let kept_share = mask.filter(|_| !activation.saves_input()).map_or(1.0, |mask| mask.kept_share);
        for (row, grad) in rows.zip(out.chunks_exact_mut(self.width)) {
            if let Some(mask) = mask {
                mask.apply(row, 0, grad);
            }
            let Some(saved) = self.saved else { continue };
            // `$y` is the activation's own output, before dropout scaled it, or its input if it saves that.
            macro_rules! chain {
                (|$g:ident, $y:ident| $body:expr) => {
                    update_from(
                        simd,
                        grad,
                        [saved.onwards(row)],
                        [],
                        #[inline(always)]
                        |$g, [saved], []| {
                            let $y = saved * saved.constant(kept_share);
                            $body
                        },
                    )
                };
            }
            match activation {
                Activation::Identity => {}
                Activation::Relu => {
                    chain!(|g, y| y.if_greater(y.constant(0.0), g, y.constant(0.0)))
                }
                Activation::LeakyRelu(slope) => {
                    chain!(|g, y| y.if_greater(y.constant(0.0), g, g * y.constant(slope)))
                }
                Activation::Elu(alpha) => {
                    chain!(|g, y| y.if_greater(y.constant(0.0), g, g * (y + y.constant(alpha))))
                }
                Activation::Sigmoid => chain!(|g, y| g * y * (y.constant(1.0) - y)),
                Activation::Tanh => chain!(|g, y| g * (y.constant(1.0) - y * y)),
                // The derivative is the sigmoid of the input, which is `1 - exp(-softplus)`.
                Activation::ShiftedSoftplus => chain!(|g, y| g * (y.constant(-LN_2) - y).exp_m1() * y.constant(-1.0)),
                Activation::Softplus => chain!(|g, y| g * (y.constant(0.0) - y).exp_m1() * y.constant(-1.0)),
                Activation::Silu => chain!(|g, x| {
                    let [[gate], [slope]] = sigmoid([x]);
                    g * x.mul_add(slope, gate)
                }),
                Activation::Gelu => chain!(|g, x| {
                    let [gate, slope] = normal(x);
                    g * x.mul_add(slope, gate)
                }),
                Activation::Prelu => unreachable!("the epilogue was checked"),
            }
        }
    }
}
