//! The epilogue (bias, activation and dropout), either as a separate pass or fused into another operation's kernel.

use burn::tensor::{Device, Tensor};
use burn_gnn_kernels::spec::{ApplyEpilogue, Dropout, Epilogue, EpilogueBackward, Gram};

use super::{
    Activation,
    autodiff::{Grads, Op, Slot, lifted},
    prelu::{SavedPrelu, prelu},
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
/// regenerates the dropout mask, so at most one tensor is saved for it.
///
/// # Shapes
///
/// - x and output: `[..., width]`
/// - bias: `[width]`
///
/// # Panics
///
/// If `dropout` is not in `0.0..1.0`, the activation's parameter is negative, or the activation is PReLU, whose slope
/// only a layer can hold.
#[track_caller]
pub fn epilogue<const D: usize>(
    x: Tensor<D>,
    bias: Option<Tensor<1>>,
    activation: Activation,
    dropout: f64,
) -> Tensor<D> {
    EpilogueOp { bias, activation, slope: None, dropout }.apply(x)
}

/// Applies only an activation, with the epilogue kernel, which has full f64 accuracy on every device.
pub(crate) fn activate<const D: usize>(x: Tensor<D>, activation: Activation) -> Tensor<D> {
    EpilogueOp::of(activation).apply(x)
}

const NO_SLOPE: &str = "`Activation::Prelu` has a learned slope, which cannot be held here; apply Burn's `PRelu`, or an \
    epilogue from `Init::epilogue`, to the output instead";

/// An epilogue that is yet to be applied.
#[derive(Debug, Clone)]
pub(crate) struct EpilogueOp {
    pub bias: Option<Tensor<1>>,
    pub activation: Activation,
    /// The learned slope of a PReLU.
    pub slope: Option<Tensor<1>>,
    pub dropout: f64,
}

/// What the backward pass of an [`EpilogueOp`] needs.
pub(crate) struct SavedEpilogue {
    epilogue: Epilogue<Tensor<2>, Words>,
    /// The output, or the activation's input if it saves that.
    saved: Option<Tensor<2>>,
    /// A PReLU, which runs outside the kernels, and leaves them only the dropout.
    prelu: Option<SavedPrelu>,
    bias: Slot,
}

impl EpilogueOp {
    pub const NONE: Self = Self::of(Activation::Identity);

    pub const fn of(activation: Activation) -> Self {
        Self { bias: None, activation, slope: None, dropout: 0.0 }
    }

    /// The bias and the activation, and the dropout that follows them.
    pub fn split(self) -> [Self; 2] {
        let dropout = Self { dropout: self.dropout, ..Self::NONE };
        [Self { dropout: 0.0, ..self }, dropout]
    }

    #[track_caller]
    pub fn check_settings(activation: Activation, dropout: f64) {
        assert!((0.0..1.0).contains(&dropout), "dropout must be at least 0 and below 1, not {dropout}");
        if let Activation::LeakyRelu(parameter) | Activation::Elu(parameter) = activation {
            assert!((0.0..f64::INFINITY).contains(&parameter), "{activation:?} needs a finite parameter of at least 0");
        }
    }

    /// Like `check_settings`, for an activation without a place for parameters.
    #[track_caller]
    pub fn check_fixed(activation: Activation) {
        assert!(activation != Activation::Prelu, "{NO_SLOPE}");
        Self::check_settings(activation, 0.0);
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
        let Self { bias, activation, slope, dropout } = self;
        Self::check_settings(activation, dropout);
        if let Some(bias) = &bias {
            expect_size("epilogue", "bias", &bias.dims(), 0, width, "one value per feature");
        }
        let (bias, slot) = bias.map(|bias| op.row(bias)).unzip();
        let slope = slope.map(|slope| op.row(slope));
        let dropout = (dropout > 0.0 && op.is_training()).then(|| draw_dropout(dropout, device));
        let (epilogue, slot) = (Epilogue { bias: None, activation, dropout }, slot.unwrap_or_default());
        if !activation.saves_input() {
            let output = kernel(Epilogue { bias, ..epilogue.clone() });
            let saved = (activation != Activation::Identity).then(|| output.clone());
            return (output, SavedEpilogue { epilogue, saved, prelu: None, bias: slot });
        }
        let input = kernel(Epilogue { bias, ..Epilogue::NONE });
        let (x, epilogue, saved, prelu) = if activation == Activation::Prelu {
            let (activated, saved) = prelu(input, slope.expect(NO_SLOPE));
            (activated, Epilogue { activation: Activation::Identity, ..epilogue }, None, Some(saved))
        } else {
            // Without a saved copy, the activation works in place.
            (input.clone(), epilogue, op.is_tracked().then_some(input), None)
        };
        let output = if epilogue.is_none() { x } else { run(ApplyEpilogue { x, epilogue: epilogue.clone() }) };
        (output, SavedEpilogue { epilogue, saved, prelu, bias: slot })
    }
}

/// Draws the seed of a dropout mask.
pub(super) fn draw_dropout(probability: f64, device: &Device) -> Dropout<Words> {
    Dropout { probability, seed: super::seeds::next(device) }
}

impl SavedEpilogue {
    /// Sets the gradient of the bias, and returns that of the epilogue's input.
    pub fn pull_back(self, grad: Tensor<2>, grads: &mut Grads) -> Tensor<2> {
        let (grad, bias) = self.undo(grad, grads);
        grads.set(bias, || run(Gram::column_sums(grad.clone())));
        grad
    }

    /// Returns the gradient of the epilogue's input, and the slot of the bias. The caller must set the bias's gradient.
    pub fn undo(self, grad: Tensor<2>, grads: &mut Grads) -> (Tensor<2>, Slot) {
        let Self { epilogue, saved, prelu, bias } = self;
        let grad = if epilogue.is_none() { grad } else { run(EpilogueBackward { grad, saved, epilogue }) };
        match prelu {
            Some(prelu) => (prelu.pull_back(grad, grads), bias),
            None => (grad, bias),
        }
    }
}
