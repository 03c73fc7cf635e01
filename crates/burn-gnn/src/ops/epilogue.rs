//! The epilogue (bias, activation and dropout), either as a separate pass or fused into another operation's kernel.

use burn::tensor::{Device, Tensor};
use burn_gnn_kernels::spec::{ApplyEpilogue, Dropout, Epilogue, EpilogueBackward, Gram};

use super::{
    Activation,
    autodiff::{Grads, Op, Slot, lifted},
};
use crate::{
    graph::upload::Words,
    launch::run,
    shape::{expect_size, reshaped},
};

/// Applies an epilogue, `dropout(activation(x + bias))`, in one pass. It works in place if nothing else refers to the
/// memory of `x`.
///
/// As in Burn, dropout is active only on an autodiff device, and is seeded by `Device::seed`. The backward pass
/// regenerates the dropout mask, so at most the output is saved for it.
///
/// # Shapes
///
/// - x and output: `[..., width]`
/// - bias: `[width]`
///
/// # Panics
///
/// If `dropout` is not in `0.0..1.0`, or the activation's parameter is negative.
#[track_caller]
pub fn epilogue<const D: usize>(
    x: Tensor<D>,
    bias: Option<Tensor<1>>,
    activation: Activation,
    dropout: f64,
) -> Tensor<D> {
    EpilogueOp { bias, activation, dropout }.apply(x)
}

/// Applies only an activation, with the epilogue kernel, which has full f64 accuracy on every device.
pub(crate) fn activate<const D: usize>(x: Tensor<D>, activation: Activation) -> Tensor<D> {
    EpilogueOp::of(activation).apply(x)
}

/// An epilogue that is yet to be applied.
#[derive(Debug, Clone)]
pub(crate) struct EpilogueOp {
    pub bias: Option<Tensor<1>>,
    pub activation: Activation,
    pub dropout: f64,
}

/// What the backward pass of an [`EpilogueOp`] needs.
pub(crate) struct SavedEpilogue {
    epilogue: Epilogue<Tensor<2>, Words>,
    output: Option<Tensor<2>>,
    bias: Slot,
}

impl EpilogueOp {
    pub const NONE: Self = Self { bias: None, activation: Activation::Identity, dropout: 0.0 };

    pub const fn of(activation: Activation) -> Self {
        Self { bias: None, activation, dropout: 0.0 }
    }

    #[track_caller]
    pub fn check_settings(activation: Activation, dropout: f64) {
        assert!((0.0..1.0).contains(&dropout), "dropout must be at least 0 and below 1, not {dropout}");
        if let Activation::LeakyRelu(parameter) | Activation::Elu(parameter) = activation {
            assert!((0.0..f64::INFINITY).contains(&parameter), "{activation:?} needs a finite parameter of at least 0");
        }
    }

    #[track_caller]
    pub fn apply<const D: usize>(self, x: Tensor<D>) -> Tensor<D> {
        if self.bias.is_none() && self.activation == Activation::Identity && self.dropout == 0.0 {
            return x;
        }
        let (dims, mut op) = (x.dims(), Op::default());
        let (x, x_slot) = op.input(x);
        let x = reshaped(x, [dims[..D - 1].iter().product(), dims[D - 1]]);
        let (output, saved) = self.fuse(&mut op, dims[D - 1], &x.device(), |epilogue| {
            if epilogue.is_none() { x } else { run(ApplyEpilogue { x, epilogue }) }
        });
        op.finish(output, dims, move |grad, grads| {
            let grad = saved.pull_back(grad, grads);
            grads.set(x_slot, || grad);
        })
    }

    /// Like [`apply`](Self::apply), for `values` that may have no autodiff, such as constant edge weights. Dropout is
    /// active if `features` is on an autodiff device.
    pub fn apply_beside(self, values: Tensor<2>, features: &Tensor<2>) -> Tensor<2> {
        self.apply(lifted(values, features.gradient_checkpointing_strategy()))
    }

    /// Runs `kernel` with this epilogue. The operation's other inputs must be registered first.
    #[track_caller]
    pub(super) fn fuse(
        self,
        op: &mut Op,
        width: usize,
        device: &Device,
        kernel: impl FnOnce(Epilogue<Tensor<2>, Words>) -> Tensor<2>,
    ) -> (Tensor<2>, SavedEpilogue) {
        let Self { bias, activation, dropout } = self;
        Self::check_settings(activation, dropout);
        if let Some(bias) = &bias {
            expect_size("epilogue", "bias", &bias.dims(), 0, width, "one value per feature");
        }
        let (bias, slot) = bias.map(|bias| op.row(bias)).unzip();
        let dropout = (dropout > 0.0 && op.is_training()).then(|| draw_dropout(dropout, device));
        let epilogue = Epilogue { bias: None, activation, dropout };
        let output = kernel(Epilogue { bias, ..epilogue.clone() });
        let saved = (activation != Activation::Identity).then(|| output.clone());
        (output, SavedEpilogue { epilogue, output: saved, bias: slot.unwrap_or_default() })
    }
}

/// Draws the seed of a dropout mask.
pub(super) fn draw_dropout(probability: f64, device: &Device) -> Dropout<Words> {
    Dropout { probability, seed: super::seeds::next(device) }
}

impl SavedEpilogue {
    /// Sets the gradient of the bias, and returns that of the epilogue's input.
    pub fn pull_back(self, grad: Tensor<2>, grads: &mut Grads) -> Tensor<2> {
        let (grad, bias) = self.undo(grad);
        grads.set(bias, || run(Gram::column_sums(grad.clone())));
        grad
    }

    /// Returns the gradient of the epilogue's input, and the slot of the bias. The caller must set the bias's gradient.
    pub fn undo(self, grad: Tensor<2>) -> (Tensor<2>, Slot) {
        let Self { epilogue, output, bias } = self;
        let grad = if epilogue.is_none() { grad } else { run(EpilogueBackward { grad, output, epilogue }) };
        (grad, bias)
    }
}
