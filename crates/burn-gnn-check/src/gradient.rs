//! Checks gradients against finite differences.

use std::panic::{self, AssertUnwindSafe};

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param, ParamId},
    prelude::*,
    tensor::{DType, Gradients},
};

/// The relative rounding error that is allowed for in the output of an `f64` forward pass.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// Why a [`GradientCheck`] failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GradientError {
    /// The gradient from the backward pass disagrees with the finite difference.
    #[error("the gradient of {tensor} at element {element} is {backward}, but finite differences give {numeric}")]
    #[non_exhaustive]
    Mismatch {
        /// Which tensor disagrees: an input, by its position, or a parameter, by its path in the module.
        tensor: String,
        /// The position of the element in the flattened tensor.
        element: usize,
        /// The gradient from the backward pass, or zero if that gave no gradient.
        backward: f64,
        /// The estimate of the gradient by central differences.
        numeric: f64,
    },
    /// Two forward passes on the same values give different outputs, as they do with dropout.
    #[error("the output changes between runs; turn dropout off for the check")]
    NotRepeatable,
    /// The output contains NaN or an infinity.
    #[error("the output is not finite")]
    NotFinite,
    /// The output is not in `f64`, so it is too imprecise for finite differences.
    #[error("the output is {0:?}, not F64; create tensors inside the module with the input's dtype")]
    NotDouble(DType),
    /// The forward pass uses a constant tensor, neither an input nor a parameter, that is not in `f64`.
    #[error(
        "the forward pass fails on f64 inputs but works in their original dtype, so it uses a constant that is not \
         f64, such as edge features; cast that constant to the input's dtype, or pass it as an input"
    )]
    ConstantNotDouble,
    /// The output does not require a gradient, because it is detached from all inputs and parameters.
    #[error("the output does not depend on any input or parameter that requires a gradient")]
    Untracked,
}

/// Checks the gradients of a module's parameters and inputs against finite differences.
///
/// The check runs on `f64` copies, so the device must support that dtype, as the CPU does. At a point where the
/// function is not differentiable, such as a tie in a maximum, any gradient between the two one-sided slopes passes.
///
/// ```
/// use burn::{nn::LinearConfig, prelude::*, tensor::Distribution};
/// use burn_gnn_check::GradientCheck;
///
/// let device = Device::flex();
/// let layer = LinearConfig::new(3, 2).init(&device);
/// let x = Tensor::random([5, 3], Distribution::Default, &device);
///
/// GradientCheck::new().run(&layer, [x], |layer, [x]| layer.forward(x).tanh())?;
/// # Ok::<(), burn_gnn_check::GradientError>(())
/// ```
#[derive(Debug, Clone)]
pub struct GradientCheck {
    step: f64,
    tolerance: f64,
    samples: usize,
}

impl Default for GradientCheck {
    fn default() -> Self {
        Self { step: 1e-6, tolerance: 1e-5, samples: 24 }
    }
}

/// A tensor whose gradient is checked.
struct Leaf {
    name: String,
    place: Place,
    gradient: Vec<f64>,
}

impl Leaf {
    fn size(&self) -> f64 {
        self.gradient.iter().fold(0.0, |size, value| size.max(value.abs()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Input(usize),
    Parameter(ParamId),
}

impl GradientCheck {
    /// Creates a check with a step of 1e-6 and a tolerance of 1e-5, which samples 24 elements of each tensor.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the finite-difference step: how far each element is perturbed in each direction.
    #[must_use]
    pub fn with_step(self, step: f64) -> Self {
        Self { step, ..self }
    }

    /// Sets the allowed error, relative to the largest magnitude in each tensor's gradient.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets how many elements of each tensor are checked. Each costs two forward passes.
    #[must_use]
    pub fn with_samples(self, samples: usize) -> Self {
        Self { samples, ..self }
    }

    /// Checks the gradients of `forward` with respect to every input and every parameter that is not frozen. The module
    /// runs in training mode.
    ///
    /// Inputs must be matrices. Pass a tensor of another rank as a matrix, and reshape it in `forward`. The module
    /// itself is not modified.
    pub fn run<M: Module, const N: usize, const D: usize>(
        &self,
        module: &M,
        inputs: [Tensor<2>; N],
        forward: impl Fn(&M, [Tensor<2>; N]) -> Tensor<D>,
    ) -> Result<(), GradientError> {
        let given = inputs.map(Tensor::without_autodiff);
        let inputs = given.clone().map(|input| input.cast(DType::F64));
        let evaluate = |nudge: Option<Nudge>| {
            // `valid` first, because a mapper would change running statistics that clones share.
            let module = module.valid().map(&mut Widen(nudge)).train();
            let inputs: [_; N] = std::array::from_fn(|position| {
                nudged(inputs[position].clone(), nudge, Place::Input(position)).autodiff().require_grad()
            });
            let output = forward(&module, inputs.clone());
            (module, inputs, output)
        };
        let outputs = |nudge| {
            let output = evaluate(nudge).2;
            // Burn frees the autodiff graph of a forward pass only in a backward pass.
            output.is_tracked().then(|| output.backward());
            values(output)
        };

        // Burn panics on an operation between two dtypes.
        let (module, inputs, output) = match panic::catch_unwind(AssertUnwindSafe(|| evaluate(None))) {
            Ok(evaluated) => evaluated,
            Err(cause) => match panic::catch_unwind(AssertUnwindSafe(|| forward(&module.valid(), given))) {
                Ok(_) => return Err(GradientError::ConstantNotDouble),
                Err(_) => panic::resume_unwind(cause),
            },
        };
        if output.dtype() != DType::F64 {
            return Err(GradientError::NotDouble(output.dtype()));
        }
        if !output.is_tracked() {
            return Err(GradientError::Untracked);
        }
        let centre = values(output.clone());
        let cotangent: Vec<f64> = (0..centre.len()).map(|at| (at as f64 * 12.9898 + 1.0).sin()).collect();
        let weights = TensorData::new(cotangent.clone(), output.shape());
        let grads = (output.clone() * Tensor::from_data(weights, (&output.device(), DType::F64))).backward();
        if !centre.iter().all(|value| value.is_finite()) {
            return Err(GradientError::NotFinite);
        }
        // Some GPU kernels sum in a varying order, which changes only the last digits.
        if outputs(None).iter().zip(&centre).any(|(a, b)| (a - b).abs() > 1e-12 * (1.0 + b.abs())) {
            return Err(GradientError::NotRepeatable);
        }

        let mut leaves = Leaves { grads: &grads, path: Vec::new(), found: Vec::new() };
        for (position, input) in inputs.into_iter().enumerate() {
            leaves.add(format!("input {position}"), Place::Input(position), input);
        }
        module.visit(&mut leaves);
        let rounding = ROUNDING * centre.iter().map(|value| value * value).sum::<f64>().sqrt();
        // Burn's backward passes keep some scalars in f32. A gradient that should cancel to zero is therefore left with
        // an error of f32's epsilon times the largest gradient.
        let floor = f64::from(f32::EPSILON) * leaves.found.iter().map(Leaf::size).fold(0.0, f64::max);
        for leaf in leaves.found {
            self.compare(&leaf, rounding, floor.min(self.tolerance), |element, by| {
                let moved = outputs(Some(Nudge { place: leaf.place, element, by }));
                moved
                    .iter()
                    .zip(&centre)
                    .zip(&cotangent)
                    .map(|((a, b), weight)| (a - b) * weight)
                    .sum::<f64>()
                    / by
            })?;
        }
        Ok(())
    }

    /// Compares sampled elements of a gradient with finite differences. `rounding` is the error that rounding alone may
    /// cause in the weighted sum of the outputs.
    fn compare(
        &self,
        leaf: &Leaf,
        rounding: f64,
        floor: f64,
        slope: impl Fn(usize, f64) -> f64,
    ) -> Result<(), GradientError> {
        // A prime larger than any length, so that the samples are distinct and spread over columns.
        const STRIDE: u64 = 2_654_435_761;
        let len = leaf.gradient.len();
        let size = leaf.size();
        for sample in 0..self.samples.min(len) {
            let element = (sample as u64 * STRIDE % len as u64) as usize;
            let backward = leaf.gradient[element];
            let disagreement = |step: f64| {
                let (left, right) = (slope(element, -step), slope(element, step));
                let numeric = left.midpoint(right);
                // The allowance is capped, so that a step that is lost in rounding does not make every gradient pass.
                let noise = floor + (rounding / step).min(self.tolerance * (1.0 + numeric.abs()));
                let allowed = self.tolerance * size.max(numeric.abs()) + noise + (right - left).abs() / 2.0;
                (!(0.0..=allowed).contains(&(backward - numeric).abs())).then_some(numeric)
            };
            // Where terms cancel, the rounding error scales with the terms and not with the outputs. That error shrinks
            // with a longer step, while the error of a wrong gradient does not.
            let stays = |numeric: &f64| {
                let may_be_rounding = (backward - numeric).abs() <= self.tolerance * (1.0 + numeric.abs());
                !may_be_rounding || [30.0, 1000.0].iter().all(|times| disagreement(self.step * times).is_some())
            };
            if let Some(numeric) = disagreement(self.step).filter(stays) {
                return Err(GradientError::Mismatch { tensor: leaf.name.clone(), element, backward, numeric });
            }
        }
        Ok(())
    }
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

#[derive(Clone, Copy)]
struct Nudge {
    place: Place,
    element: usize,
    by: f64,
}

fn nudged<const D: usize>(tensor: Tensor<D>, nudge: Option<Nudge>, place: Place) -> Tensor<D> {
    let Some(nudge) = nudge.filter(|nudge| nudge.place == place) else {
        return tensor;
    };
    let (shape, device) = (tensor.shape(), tensor.device());
    let mut moved = values(tensor);
    moved[nudge.element] += nudge.by;
    Tensor::from_data(TensorData::new(moved, shape), (&device, DType::F64))
}

/// Casts every parameter to `f64`, and perturbs one element of one parameter if a nudge is given.
struct Widen(Option<Nudge>);

impl ModuleMapper for Widen {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let place = Place::Parameter(param.id);
        param.map(|tensor| nudged(tensor.cast(DType::F64), self.0, place))
    }
}

struct Leaves<'a> {
    grads: &'a Gradients,
    path: Vec<String>,
    found: Vec<Leaf>,
}

impl Leaves<'_> {
    fn add<const D: usize>(&mut self, name: String, place: Place, tensor: Tensor<D>) {
        let zeros = || vec![0.0; tensor.shape().num_elements()];
        self.found
            .push(Leaf { name, place, gradient: tensor.grad(self.grads).map_or_else(zeros, values) });
    }
}

impl ModuleVisitor for Leaves<'_> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.val().is_require_grad() {
            self.add(format!("`{}`", self.path.join(".")), Place::Parameter(param.id), param.val());
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::nn::{BatchNormConfig, DropoutConfig, Linear, LinearConfig};

    use super::*;

    fn linear_and_input() -> (Linear, Tensor<2>) {
        let x = Tensor::from_floats([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]], &Device::flex());
        (LinearConfig::new(3, 4).init(&Device::flex()), x)
    }

    fn blamed(forward: impl Fn(&Linear, [Tensor<2>; 1]) -> Tensor<2>) -> String {
        let (linear, x) = linear_and_input();
        match GradientCheck::new().run(&linear, [x], forward) {
            Err(GradientError::Mismatch { tensor, .. }) => tensor,
            other => panic!("expected a mismatch, got {other:?}"),
        }
    }

    #[test]
    fn a_lost_or_partial_gradient_is_named() {
        assert_eq!(blamed(|linear, [x]| linear.forward(x.clone() * x.detach())), "input 0");
        assert_eq!(blamed(|linear, [x]| x.matmul(linear.weight.val().detach())), "`weight`");
    }

    #[test]
    fn a_small_gradient_is_held_to_its_own_size() {
        let (linear, x) = linear_and_input();
        for size in [1e-5, 1e-12] {
            assert_eq!(blamed(|linear, [x]| linear.forward(x.detach()) * size), "input 0");
            let right = GradientCheck::new().run(&linear, [x.clone()], |linear, [x]| linear.forward(x).tanh() * size);
            assert_eq!(right, Ok(()));
        }
    }

    #[test]
    fn a_constant_in_single_precision_is_named() {
        let (linear, x) = linear_and_input();
        let result = GradientCheck::new().run(&linear, [x.clone()], |linear, [own]| linear.forward(own * x.clone()));
        assert_eq!(result, Err(GradientError::ConstantNotDouble));
    }

    #[test]
    fn the_step_and_the_tolerance_can_be_set() {
        let (linear, x) = linear_and_input();
        let passes = |check: GradientCheck, error: f64| {
            let forward = |_: &Linear, [x]: [Tensor<2>; 1]| x.clone().exp() + x.detach() * error;
            check.run(&linear, [x.clone()], forward).is_ok()
        };
        assert!(!passes(GradientCheck::new(), 1e-2));
        assert!(passes(GradientCheck::new().with_tolerance(0.1), 1e-2));
        assert!(passes(GradientCheck::new(), 0.0));
        // Rounding swallows a step this small.
        assert!(!passes(GradientCheck::new().with_step(1e-30), 0.0));
    }

    #[test]
    fn a_kink_passes() {
        let (linear, x) = linear_and_input();
        let result = GradientCheck::new().run(&linear, [x.zeros_like()], |_, [x]| burn::tensor::activation::relu(x));
        assert_eq!(result, Ok(()));
    }

    #[test]
    fn dropout_and_lost_precision_are_named() {
        let x = Tensor::ones([20, 20], &Device::flex());
        let dropout = DropoutConfig::new(0.5).init();
        let check = GradientCheck::new();
        assert_eq!(
            check.run(&dropout, [x.clone()], |dropout, [x]| dropout.forward(x)),
            Err(GradientError::NotRepeatable)
        );
        assert_eq!(check.run(&dropout, [x], |_, [x]| x.cast(DType::F32)), Err(GradientError::NotDouble(DType::F32)));
    }

    #[test]
    fn running_statistics_are_left_alone() {
        let (norm, x) = (BatchNormConfig::new(3).init(&Device::flex()), linear_and_input().1);
        assert_eq!(GradientCheck::new().run(&norm, [x], |norm, [x]| norm.forward(x)), Ok(()));
        let mean = norm.running_mean.value_sync();
        assert_eq!((mean.dtype(), values(mean)), (DType::F32, vec![0.0; 3]));
    }
}
