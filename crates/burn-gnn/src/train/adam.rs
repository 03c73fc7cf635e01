//! Adam in one kernel for each parameter, with PyTorch's defaults.

use std::marker::PhantomData;

use burn::{
    grad_clipping::GradientClippingConfig,
    optim::{AdamState, AdaptiveMomentumState, LearningRate, ModuleOptimizer, Optimizer},
    prelude::*,
};
use burn_gnn_kernels::{run_elementwise, spec::Adam, working_dtype};

/// The configuration of [`FusedAdam`]. The defaults are those of `torch.optim.Adam`.
///
/// Burn's `AdamConfig` has an epsilon of 1e-5. That is larger than most gradients of a loss that is averaged over many
/// nodes or links, so it slows training down.
///
/// ```
/// # use burn_gnn::prelude::*;
/// let optimizer = FusedAdamConfig::new().with_weight_decay(5e-4).init();
/// ```
#[derive(Config, Debug)]
pub struct FusedAdamConfig {
    /// The decay rate of the first moment estimate, which is the running mean of the gradients.
    #[config(default = 0.9)]
    pub beta_1: f64,
    /// The decay rate of the second moment estimate, which is the running mean of the squared gradients.
    #[config(default = 0.999)]
    pub beta_2: f64,
    /// The term that is added to the square root of the second moment, for numerical stability.
    #[config(default = 1e-8)]
    pub epsilon: f64,
    /// The L2 penalty. Each parameter, multiplied by this value, is added to its gradient.
    #[config(default = 0.0)]
    pub weight_decay: f64,
    /// The gradient clipping, which is applied to each parameter's gradient before the step.
    pub grad_clipping: Option<GradientClippingConfig>,
}

impl FusedAdamConfig {
    /// Initialises an optimiser for a whole model.
    ///
    /// # Panics
    ///
    /// If a beta, epsilon or the weight decay is out of range; see [`build`](Self::build).
    #[track_caller]
    pub fn init(&self) -> ModuleOptimizer {
        let optimizer = ModuleOptimizer::from(self.build());
        match &self.grad_clipping {
            Some(clipping) => optimizer.with_grad_clipping(clipping.init()),
            None => optimizer,
        }
    }

    /// Builds an optimiser for one parameter group, to pass to `ModuleOptimizer::with_group`.
    ///
    /// Unlike [`init`](Self::init), this method ignores `grad_clipping`.
    ///
    /// # Panics
    ///
    /// If a beta is outside `[0, 1)`, epsilon is not positive, or the weight decay is negative.
    #[track_caller]
    pub fn build(&self) -> FusedAdam {
        let (betas, epsilon, weight_decay) = ([self.beta_1, self.beta_2], self.epsilon, self.weight_decay);
        assert!(
            betas.iter().all(|beta| (0.0..1.0).contains(beta)),
            "FusedAdamConfig: the betas are {betas:?}, expected at least 0 and below 1"
        );
        assert!(epsilon > 0.0, "FusedAdamConfig: `epsilon` is {epsilon}, expected more than 0");
        assert!(weight_decay >= 0.0, "FusedAdamConfig: `weight_decay` is {weight_decay}, expected at least 0");
        FusedAdam { betas, epsilon, weight_decay }
    }
}

/// The [Adam](https://arxiv.org/abs/1412.6980) optimiser, fused into one pass over each parameter. Burn's Adam takes
/// fourteen operations.
///
/// The optimiser state is the same as that of Burn's Adam, so either can resume from the other's checkpoint. The
/// moments of a half-precision parameter are kept in f32.
#[derive(Debug, Clone)]
pub struct FusedAdam {
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
}

impl Optimizer for FusedAdam {
    type State<const D: usize> = AdamState<D>;

    fn step<const D: usize>(
        &self,
        learning_rate: LearningRate,
        parameter: Tensor<D>,
        grad: Tensor<D>,
        state: Option<AdamState<D>>,
    ) -> (Tensor<D>, Option<AdamState<D>>) {
        if parameter.dims().contains(&0) {
            return (parameter, state);
        }
        let (dtype, wide) = (parameter.dtype(), working_dtype(parameter.dtype()));
        let (steps, moments) = match state {
            Some(AdamState { momentum }) => (momentum.time + 1, [momentum.moment_1, momentum.moment_2]),
            None => {
                let zeros = Tensor::zeros(parameter.shape(), (&parameter.device(), wide));
                (1, [zeros.clone(), zeros])
            }
        };
        let [correction_1, correction_2] = self.betas.map(|beta| 1.0 - beta.powf(steps as f64));
        let operand = |tensor: Tensor<D>| tensor.without_autodiff().cast(wide).into_dispatch();
        let results = run_elementwise(Adam {
            parameter: operand(parameter),
            grad: operand(grad),
            moments: moments.map(operand),
            betas: self.betas,
            step_size: learning_rate * correction_2.sqrt() / correction_1,
            epsilon: self.epsilon * correction_2.sqrt(),
            weight_decay: self.weight_decay,
            ints: PhantomData,
        });
        let results: [_; 3] = results.try_into().expect("a parameter and two moments");
        let [parameter, m, v] = results.map(Tensor::<D>::from_dispatch);
        let momentum = AdaptiveMomentumState::new(steps, m, v);
        (parameter.cast(dtype), Some(AdamState { momentum }))
    }

    fn to_device<const D: usize>(state: AdamState<D>, device: &Device) -> AdamState<D> {
        let momentum = state.momentum.to_device(device);
        AdamState { momentum }
    }
}
