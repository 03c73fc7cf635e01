//! The loop that optimises a list of masks. It does not know what the masks are applied to.

use burn::{
    optim::{AdamConfig, GradientsParams},
    tensor::Tensor,
};
use burn_gnn_kernels::working_dtype;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{
    GnnExplainerConfig, Target,
    mask::{Kind, Mask, Plan},
};
use crate::{graph::upload, memory};

/// Runs the model with one mask for each plan. `None` leaves the corresponding input unmasked.
pub(super) type Forward<'a> = &'a mut dyn FnMut(Vec<Option<Tensor<2>>>) -> Tensor<2>;

/// Learns the masks. Returns the explained class, and one mask per plan, without autodiff.
#[track_caller]
pub(super) fn learn(
    config: &GnnExplainerConfig,
    target: &Target,
    plans: &[Plan],
    forward: Forward<'_>,
) -> (Option<usize>, Vec<Tensor<2>>) {
    let _phase = memory::phase("GnnExplainer");
    let unmasked = forward(vec![None; plans.len()]);
    assert!(
        !unmasked.is_tracked(),
        "GnnExplainer: the closure captures a tensor or module that requires a gradient. Use the model that is \
         passed to the closure, and call `without_autodiff` on other tensors"
    );
    let objective = target.objective(unmasked);

    let mut random = Xoshiro256PlusPlus::seed_from_u64(config.seed);
    let mut masks: Vec<Option<Mask>> = plans
        .iter()
        .map(|plan| (!plan.dims.contains(&0)).then(|| Mask::new(plan, &mut random)))
        .collect();
    let epochs = match masks.iter().any(Option::is_some) {
        true => config.epochs,
        false => 0,
    };
    let mut adam = AdamConfig::new().with_epsilon(1e-8).init();
    for epoch in 0..epochs {
        let values = masks.iter().map(|mask| mask.as_ref().map(Mask::values));
        let output = forward(values.collect());
        assert!(
            output.is_tracked(),
            "GnnExplainer: the output does not depend on the masks; the closure must use the \
             features and the edges that it is given, and not detach its result"
        );
        let loss = masks.iter().flatten().filter_map(|mask| mask.penalty(config)).fold(
            objective.loss(target.row_of(output)),
            |loss, penalty| {
                // A mask on offloaded edges is not on the output's device.
                let (device, dtype) = (loss.device(), loss.dtype());
                loss + penalty.to_device(&device).cast(dtype)
            },
        );
        let mut grads = loss.backward();
        if epoch == 0 {
            let used: Vec<_> = masks.iter_mut().flatten().map(|mask| (mask.kind, mask.find_reach(&grads))).collect();
            expect_used(&used);
        }
        for mask in masks.iter_mut().flatten() {
            let own = GradientsParams::from_module(&mut grads, &mask.logits);
            mask.logits = adam.step(config.learning_rate, mask.logits.clone(), own);
        }
    }

    let mut finished = Vec::with_capacity(plans.len());
    for (mask, plan) in masks.into_iter().zip(plans) {
        let values = mask.and_then(Mask::finish);
        assert!(
            values.iter().all(|values| values.clone().sum().into_scalar::<f32>().is_finite()),
            "GnnExplainer: the model's gradient was not finite under the masks"
        );
        finished.push(values.unwrap_or_else(|| zeros(plan)));
    }
    (objective.class(), finished)
}

/// Panics if the output depends on none of the edge masks, or on none of the feature masks. A single relation or node
/// type may legitimately have no path to the output.
#[track_caller]
fn expect_used(masks: &[(Kind, bool)]) {
    let is_ignored = |kind| masks.contains(&(kind, false)) && !masks.contains(&(kind, true));
    assert!(
        !is_ignored(Kind::Edges),
        "GnnExplainer: the output does not depend on the edge mask; the closure must pass the \
         edges that it is given to the layers, with their weights"
    );
    assert!(
        !is_ignored(Kind::Features),
        "GnnExplainer: the output does not depend on the feature mask; the closure must use the \
         features that it is given, or choose `FeatureMask::None`"
    );
}

fn zeros(plan: &Plan) -> Tensor<2> {
    upload::floats(
        vec![0.0; plan.dims[0] * plan.dims[1]],
        plan.dims,
        &plan.device.clone().without_autodiff(),
        working_dtype(plan.dtype),
    )
}
