//! Steps in half precision on a model that stays in f32.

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

/// After this many overflows in a row the scale is no longer the cause.
const HOPELESS: u64 = 32;
/// A bound for a caller who never unscales.
const MOST_LOSSES: usize = 1024;

/// Mixed precision: forward and backward run in f16 or bf16, on a copy of master weights in f32.
///
/// The loss is multiplied by a scale, so that small gradients do not vanish. A step whose gradients
/// overflow is skipped and halves the scale, and a run of good steps doubles it. Clones share the scale,
/// and a task starts it afresh in each `fit`, or from where its checkpoint left it.
///
/// Give it to a task or to [`Supervised`](super::Supervised). In a step of your own:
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

/// What a checkpoint keeps, so that a resumed run skips the same steps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    scale: f32,
    taken: u64,
    skipped: u64,
    good_in_a_row: u64,
    skipped_in_a_row: u64,
    /// Since the last step. They are read only after an overflow.
    #[serde(skip)]
    losses: Vec<Tensor<1>>,
    #[serde(skip)]
    has_warned_of_forward: bool,
}

impl MixedPrecision {
    /// In f16, from a scale of 65,536.
    pub fn f16() -> Self {
        Self::of(DType::F16, 65536.0)
    }

    /// In bf16, which has the range of f32 and fewer digits than f16. The scale starts at 1.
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

    /// Sets the scale to start from.
    ///
    /// # Panics
    ///
    /// Unless it is finite and above zero.
    #[must_use]
    #[track_caller]
    pub fn with_loss_scale(self, scale: f32) -> Self {
        assert!(scale.is_normal() && scale > 0.0, "the loss scale must be finite and above zero, not {scale}");
        Self { growth_interval: self.growth_interval, ..Self::of(self.dtype, scale) }
    }

    /// Sets the number of good steps in a row that doubles the scale, 2,000 by default.
    #[must_use]
    pub fn with_growth_interval(self, steps: u64) -> Self {
        Self { growth_interval: steps.max(1), ..self }
    }

    /// The dtype that the model computes in.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The present scale.
    pub fn loss_scale(&self) -> f32 {
        self.state().scale
    }

    /// The number of steps that were skipped.
    pub fn skipped_steps(&self) -> u64 {
        self.state().skipped
    }

    /// Checks that a device can compute in this dtype.
    pub fn check(&self, device: &Device) -> Result<(), TaskError> {
        if device.supports_dtype(self.dtype) { Ok(()) } else { Err(TaskError::UnsupportedDtype(self.dtype)) }
    }

    /// Runs `loss` on a half-precision copy of the model, and backward from the scaled result. Returns
    /// the loss without autodiff, and the model's gradients in f32, still scaled, which may be accumulated.
    ///
    /// # Panics
    ///
    /// If the model's device lacks the dtype.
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

    /// The gradients for the optimiser, or `None` if the step must be skipped. Call it once a step,
    /// since it also adjusts the scale. On a GPU it reads one number back.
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
        // No scale mends a forward pass, and halving it for each such batch would leave no gradient.
        if losses.into_iter().all(|loss| loss.sum().into_scalar::<f32>().is_finite()) {
            state.scale = (state.scale / 2.0).max(f32::MIN_POSITIVE);
        } else if !std::mem::replace(&mut state.has_warned_of_forward, true) {
            warn(format_args!(
                "a batch's loss is not finite in {}, so its step is skipped, as those of later ones will be",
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
