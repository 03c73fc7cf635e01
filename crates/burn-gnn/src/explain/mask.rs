//! One mask while it is learned: its logits, and its part of the loss.

use std::f64::consts::TAU;

use burn::{
    module::Param,
    tensor::{
        DType, Device, Gradients, Tensor,
        activation::{log_sigmoid, sigmoid},
    },
};
use burn_gnn_kernels::working_dtype;
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

use super::GnnExplainerConfig;
use crate::graph::upload;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Edges,
    Features,
}

/// The description of a mask that has not been initialised yet.
pub(super) struct Plan {
    pub kind: Kind,
    pub dims: [usize; 2],
    /// The standard deviation of the initial logits.
    pub spread: f64,
    pub device: Device,
    /// The dtype of the values that the mask multiplies.
    pub dtype: DType,
}

pub(super) struct Mask {
    pub kind: Kind,
    pub logits: Param<Tensor<2>>,
    dtype: DType,
    reach: Option<Reach>,
}

/// The elements that had a gradient in the first step, of which there is at least one.
struct Reach {
    /// 1 for the elements that had a gradient, and 0 for the others.
    indicator: Tensor<2>,
    count: usize,
}

impl Mask {
    /// The plan must have elements, as Burn is unreliable on empty tensors.
    pub fn new(plan: &Plan, random: &mut Xoshiro256PlusPlus) -> Self {
        // The Box-Muller transform, on the host so that the initial values are the same on every device.
        let normal = |_| {
            let (radius, angle): (f64, f64) = (random.random(), random.random());
            plan.spread * (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
        };
        let logits = upload::floats(
            (0..plan.dims[0] * plan.dims[1]).map(normal).collect(),
            plan.dims,
            &plan.device.clone().without_autodiff(),
            working_dtype(plan.dtype),
        );
        Self { kind: plan.kind, logits: Param::from_tensor(logits.autodiff()), dtype: plan.dtype, reach: None }
    }

    /// The mask's values for the model, which require a gradient.
    pub fn values(&self) -> Tensor<2> {
        sigmoid(self.logits.val()).cast(self.dtype)
    }

    /// Records which elements have a non-zero gradient. Returns false if the output does not depend on the mask at all.
    pub fn find_reach(&mut self, grads: &Gradients) -> bool {
        let Some(grad) = self.logits.val().grad(grads) else {
            return false;
        };
        let dtype = grad.dtype();
        let is_reached = grad.not_equal_scalar(0.0f32);
        let count = is_reached.clone().int().sum().into_scalar::<i64>() as usize;
        self.reach = (count > 0).then(|| Reach { indicator: is_reached.float().cast(dtype), count });
        true
    }

    /// The size and entropy terms of the loss, over the elements that `find_reach` found. `None` if it has found none.
    pub fn penalty(&self, config: &GnnExplainerConfig) -> Option<Tensor<1>> {
        let Reach { indicator, count } = self.reach.as_ref()?;
        let share = (*count as f64).recip();
        let (size, entropy) = match self.kind {
            Kind::Edges => (config.edge_size, config.edge_entropy * share),
            Kind::Features => (config.feature_size * share, config.feature_entropy * share),
        };
        // The entropy is computed from the logits, to avoid the logarithm of a value that has rounded to 0 or 1.
        let logits = self.logits.val();
        let entropies = sigmoid(-logits.clone()) * logits.clone() - log_sigmoid(logits.clone());
        let each = sigmoid(logits) * size + entropies * entropy;
        Some((each * indicator.clone()).sum())
    }

    /// The final values without autodiff, or `None` if no element had a gradient.
    pub fn finish(self) -> Option<Tensor<2>> {
        let indicator = self.reach?.indicator;
        Some(sigmoid(self.logits.val().without_autodiff()) * indicator)
    }
}
