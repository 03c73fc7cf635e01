//! Mixed-precision training: half-precision steps on a model whose master weights stay in f32.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::{optim::GradientsParams, prelude::*, tensor::DType};
use serde::{Deserialize, Serialize};

use super::{TaskError, gradients};
use crate::{
    memory::{phase, warn},
    reflect::{
        half_statistics::keep_statistics,
        stand_in::{Change, stand_in},
    },
};

/// After this many overflows in a row, the loss scale cannot be the cause.
const HOPELESS: u64 = 32;
/// Limits the number of stored losses, in case the caller never calls `unscale`.
const MOST_LOSSES: usize = 1024;

/// Mixed-precision training: the forward and backward passes run in f16 or bf16, on a copy of the f32 master weights.
///
/// The loss is scaled dynamically, so that small gradients do not underflow. A step whose gradients overflow is skipped
/// and halves the loss scale, and a long enough run of steps without overflow doubles it. Clones share one loss scale.
/// A task resets the scale in each `fit`, or restores it from the checkpoint.
///
/// Pass a `MixedPrecision` to a task or to [`Supervised`](super::Supervised), or use it in your own training step:
///
/// ```
/// # use burn::{prelude::*, tensor::DType};
/// # use burn_gnn::{prelude::*, train::MixedPrecision};
/// # let device = Device::flex().autodiff();
/// # let (graph, x) = (Graph::complete(4, false, &device)?, Tensor::<2>::ones([4, 8], &device));
/// # let (mut model, mut optimizer) = (GcnConfig::new(8, 2).init(&device), FusedAdamConfig::new().init());
/// let precision = MixedPrecision::f16();
/// let (_loss, grads) = precision.backward(&model, |half| {
///     half.forward(x.cast(precision.dtype()), &graph).cast(DType::F32).square().mean()
/// });
/// if let Some(grads) = precision.unscale(&model, grads) {
///     model = optimizer.step(0.01, model, grads);
/// }
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Debug, Clone)]
pub struct MixedPrecision {
    dtype: DType,
    first_scale: f32,
    growth_interval: u64,
    state: Arc<Mutex<State>>,
}

/// The loss scaler's state. Checkpoints store it, so that a resumed run skips the same steps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    scale: f32,
    taken: u64,
    skipped: u64,
    good_in_a_row: u64,
    skipped_in_a_row: u64,
    /// The losses since the last optimiser step. They are copied to the host only after an overflow.
    #[serde(skip)]
    losses: Vec<Tensor<1>>,
    #[serde(skip)]
    has_warned_of_forward: bool,
}

impl MixedPrecision {
    /// Computes in f16, with an initial loss scale of 65,536.
    pub fn f16() -> Self {
        Self::of(DType::F16, 65536.0)
    }

    /// Computes in bf16, with an initial loss scale of 1. bf16 has the range of f32, but less precision than f16.
    pub fn bf16() -> Self {
        Self::of(DType::BF16, 1.0)
    }

    fn of(dtype: DType, scale: f32) -> Self {
        Self {
            dtype,
            first_scale: scale,
            growth_interval: 2000,
            state: Arc::new(Mutex::new(State { scale, ..State::default() })),
        }
    }

    /// Sets the initial loss scale.
    ///
    /// # Panics
    ///
    /// If `scale` is not a finite, positive number.
    #[must_use]
    #[track_caller]
    pub fn with_loss_scale(self, scale: f32) -> Self {
        assert!(scale.is_normal() && scale > 0.0, "the loss scale must be finite and above zero, not {scale}");
        Self { growth_interval: self.growth_interval, ..Self::of(self.dtype, scale) }
    }

    /// Sets the number of consecutive steps without overflow after which the loss scale doubles. The default is 2,000.
    #[must_use]
    pub fn with_growth_interval(self, steps: u64) -> Self {
        Self { growth_interval: steps.max(1), ..self }
    }

    /// Returns the dtype that the model computes in.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Returns the current loss scale.
    pub fn loss_scale(&self) -> f32 {
        self.state().scale
    }

    /// Returns the number of steps that were skipped because of an overflow.
    pub fn skipped_steps(&self) -> u64 {
        self.state().skipped
    }

    /// Returns an error if the device does not support the half-precision dtype.
    pub fn check(&self, device: &Device) -> Result<(), TaskError> {
        if device.supports_dtype(self.dtype) { Ok(()) } else { Err(TaskError::UnsupportedDtype(self.dtype)) }
    }

    /// Runs `loss` on a half-precision copy of the model, and then the backward pass on the scaled loss.
    ///
    /// Returns the unscaled loss without autodiff, and the model's gradients in f32. The gradients are still scaled.
    /// You may accumulate them over several mini-batches before you pass them to [`unscale`](Self::unscale).
    ///
    /// # Panics
    ///
    /// If the model's device does not support the dtype.
    #[track_caller]
    pub fn backward<M: Module>(&self, model: &M, loss: impl FnOnce(&M) -> Tensor<1>) -> (Tensor<1>, GradientsParams) {
        if let Err(error) = model.devices().iter().try_for_each(|device| self.check(device)) {
            panic!("{error}");
        }
        let forward = phase("forward");
        // `train` gives the copy running statistics of its own, which the cast then changes.
        let copy = model.clone().train();
        let half = stand_in(&copy, Change::Dtype(self.dtype));
        let loss = loss(&half).cast(DType::F32);
        keep_statistics(model, half);
        drop(forward);
        let _phase = phase("backward");
        let grads = GradientsParams::from_grads((loss.clone() * self.loss_scale()).backward(), &copy);
        let (loss, losses) = (loss.without_autodiff(), &mut self.state().losses);
        losses.truncate(MOST_LOSSES - 1);
        losses.push(loss.clone());
        (loss, grads)
    }

    /// Divides the gradients by the loss scale, or returns `None` if they overflowed and the step must be skipped.
    ///
    /// Call this once per optimiser step, because it also updates the loss scale. On a GPU, it copies one number to the
    /// host.
    pub fn unscale(&self, model: &impl Module, mut grads: GradientsParams) -> Option<GradientsParams> {
        self.unscale_parts(model, &mut [&mut grads]).then_some(grads)
    }

    pub(super) fn unscale_parts(&self, model: &impl Module, parts: &mut [&mut GradientsParams]) -> bool {
        gradients::scale(model, parts, self.loss_scale().recip());
        let (are_finite, mut state) = (gradients::keep_if_finite(model, parts), self.state());
        let losses = std::mem::take(&mut state.losses);
        if are_finite {
            (state.taken, state.good_in_a_row, state.skipped_in_a_row) = (state.taken + 1, state.good_in_a_row + 1, 0);
            if state.good_in_a_row.is_multiple_of(self.growth_interval) && (state.scale * 2.0).is_finite() {
                state.scale *= 2.0;
            }
            return true;
        }
        (state.skipped, state.good_in_a_row, state.skipped_in_a_row) =
            (state.skipped + 1, 0, state.skipped_in_a_row + 1);
        if state.skipped_in_a_row == HOPELESS {
            warn(TaskError::Overflow(self.dtype));
        }
        // A lower scale cannot fix an overflow in the forward pass. Halving the scale for each such batch would
        // eventually make all gradients underflow.
        if losses.into_iter().all(|loss| loss.sum().into_scalar::<f32>().is_finite()) {
            state.scale = (state.scale / 2.0).max(f32::MIN_POSITIVE);
        } else if !std::mem::replace(&mut state.has_warned_of_forward, true) {
            warn(format_args!(
                "a batch's loss is not finite in {}, so its step is skipped; later batches with such a loss are \
                 skipped without a warning",
                self.dtype.name()
            ));
        }
        false
    }

    pub(super) fn restart(&self, saved: Option<State>) {
        *self.state() = saved.unwrap_or(State { scale: self.first_scale, ..State::default() });
    }

    pub(super) fn saved(&self) -> State {
        self.state().clone()
    }

    pub(super) fn has_only_skipped(&self) -> bool {
        let state = self.state();
        state.taken == 0 && state.skipped > 0
    }

    /// Whether steps overflow at any scale.
    pub(super) fn is_stuck(&self) -> bool {
        self.state().skipped_in_a_row >= HOPELESS
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
