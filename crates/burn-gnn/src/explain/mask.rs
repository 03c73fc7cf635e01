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

/// A mask that is yet to be drawn.
pub(super) struct Plan {
    pub kind: Kind,
    pub dims: [usize; 2],
    /// The standard deviation of the first logits.
    pub spread: f64,
    pub device: Device,
    /// That of the values that it multiplies.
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
    /// 1 for those, and 0 for the others.
    indicator: Tensor<2>,
    count: usize,
}

impl Mask {
    /// The plan must have elements, as Burn is unreliable on empty tensors.
    pub fn new(plan: &Plan, random: &mut Xoshiro256PlusPlus) -> Self {
        // Box and Muller's transform, on the host so that every device starts alike.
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

    /// The tracked values, for the model.
    pub fn values(&self) -> Tensor<2> {
        sigmoid(self.logits.val()).cast(self.dtype)
    }

    /// Notes which elements have a gradient. False if the mask took no part in the output at all.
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

    /// The size and the entropy of the elements in reach. `None` until those are known.
    pub fn penalty(&self, config: &GnnExplainerConfig) -> Option<Tensor<1>> {
        let Reach { indicator, count } = self.reach.as_ref()?;
        let share = (*count as f64).recip();
        let (size, entropy) = match self.kind {
            Kind::Edges => (config.edge_size, config.edge_entropy * share),
            Kind::Features => (config.feature_size * share, config.feature_entropy * share),
        };
        // From the logits, so that a value that rounds to 0 or 1 never meets a logarithm.
        let logits = self.logits.val();
        let entropies = sigmoid(-logits.clone()) * logits.clone() - log_sigmoid(logits.clone());
        let each = sigmoid(logits) * size + entropies * entropy;
        Some((each * indicator.clone()).sum())
    }

    /// The final values without autodiff, or `None` if no element is in reach.
    pub fn finish(self) -> Option<Tensor<2>> {
        let indicator = self.reach?.indicator;
        Some(sigmoid(self.logits.val().without_autodiff()) * indicator)
    }
}
