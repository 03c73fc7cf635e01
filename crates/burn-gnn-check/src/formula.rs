//! Compares a module's output and gradients with those of its formula in `f64`.

use std::{collections::BTreeMap, ops::Index};

use burn::{
    module::{ModuleVisitor, Param},
    prelude::*,
    tensor::Gradients,
};

use crate::reference::{Matrix, differentiate};

/// Why a [`ReferenceCheck`] failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ReferenceError {
    /// The output or a gradient disagrees with the formula's.
    #[error("{tensor} at element {element} is {actual}, but the formula gives {expected}")]
    #[non_exhaustive]
    Mismatch {
        /// Which tensor disagrees: the output, or the gradient of an input or of a parameter.
        tensor: String,
        /// The position of the element in the flattened tensor.
        element: usize,
        /// The module's value.
        actual: f64,
        /// The formula's value.
        expected: f64,
    },
    /// The output has a different shape from the formula's.
    #[error("the output has shape {actual:?}, but the formula gives {expected:?}")]
    #[non_exhaustive]
    Shape {
        /// The shape of the module's output.
        actual: [usize; 2],
        /// The shape of the formula's result.
        expected: [usize; 2],
    },
}

/// A module's float parameters in `f64`, indexed by their paths in the module, such as `"layers.0.weight"`.
///
/// A vector is a matrix of one row. In a tensor of higher rank, all axes but the last are flattened into the rows.
#[derive(Debug)]
pub struct Parameters(BTreeMap<String, Matrix>);

impl Index<&str> for Parameters {
    type Output = Matrix;

    #[track_caller]
    fn index(&self, path: &str) -> &Matrix {
        match self.0.get(path) {
            Some(matrix) => matrix,
            None => panic!("the module has no parameter `{path}`; it has {:?}", self.0.keys()),
        }
    }
}

/// Checks a module's output, and the gradients of its inputs and parameters, against a formula in `f64`.
///
/// You write only the formula's forward pass, with the operations of [`reference`](mod@crate::reference). Unlike a
/// [`GradientCheck`](crate::GradientCheck), this also finds a layer that computes the wrong function, and it runs the
/// module in its own dtype.
///
/// ```
/// use burn::{nn::LinearConfig, prelude::*, tensor::Distribution};
/// use burn_gnn_check::{ReferenceCheck, reference::Number};
///
/// let device = Device::flex();
/// let layer = LinearConfig::new(3, 2).init(&device);
/// let x = Tensor::random([5, 3], Distribution::Default, &device);
///
/// ReferenceCheck::new().run(
///     &layer,
///     [x],
///     |layer, [x]| layer.forward(x).tanh(),
///     |layer, [x]| x.matmul(&layer["weight"]).plus(&layer["bias"]).map(Number::tanh),
/// )?;
/// # Ok::<(), burn_gnn_check::ReferenceError>(())
/// ```
#[derive(Debug, Clone)]
pub struct ReferenceCheck {
    tolerance: f64,
}

impl Default for ReferenceCheck {
    fn default() -> Self {
        Self { tolerance: 1e-4 }
    }
}

impl ReferenceCheck {
    /// Creates a check with a tolerance of 1e-4, which suits `f32`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the allowed error, relative to the largest magnitude in the output or in each gradient.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance }
    }

    /// Compares `forward` with `formula`. The module runs in training mode, so turn its dropout off. The module itself
    /// is not modified, and the gradients of frozen parameters are not compared.
    pub fn run<M: Module, const N: usize>(
        &self,
        module: &M,
        inputs: [Tensor<2>; N],
        forward: impl FnOnce(&M, [Tensor<2>; N]) -> Tensor<2>,
        formula: impl FnOnce(&Parameters, &[Matrix; N]) -> Matrix,
    ) -> Result<(), ReferenceError> {
        let module = module.valid().train();
        let inputs = inputs.map(|input| input.without_autodiff().autodiff().require_grad());
        let output = forward(&module, inputs.clone());
        let dims = output.dims();
        let weights = TensorData::new(cotangent(dims).values().to_vec(), dims);
        let weighted = output.clone() * Tensor::from_data(weights, (&output.device(), output.dtype()));
        let grads = weighted.is_tracked().then(|| weighted.backward());

        let mut leaves = Leaves { grads, path: Vec::new(), found: Vec::new() };
        for (position, input) in inputs.into_iter().enumerate() {
            leaves.add(format!("input {position}"), input);
        }
        module.visit(&mut leaves);
        let leaves = leaves.found;
        let evaluate = |all: &[Matrix]| {
            let parameters = leaves.iter().zip(all).skip(N).map(|(leaf, values)| (leaf.name.clone(), values.clone()));
            formula(&Parameters(parameters.collect()), &std::array::from_fn(|position| all[position].clone()))
        };
        let values = Vec::from_iter(leaves.iter().map(|leaf| leaf.values.clone()));
        let (expected, gradients) = differentiate(&values, evaluate, cotangent);
        if expected.dims() != dims {
            return Err(ReferenceError::Shape { actual: dims, expected: expected.dims() });
        }

        self.compare("the output", &matrix(output), &expected, 0.0)?;
        // A gradient that should cancel to zero is left with the rounding error of the terms that cancel.
        let floor = gradients.iter().map(size).fold(0.0, f64::max) * self.tolerance / 100.0;
        leaves.iter().zip(&gradients).try_for_each(|(leaf, expected)| {
            let Some(actual) = &leaf.gradient else { return Ok(()) };
            self.compare(&format!("the gradient of {}", leaf.name), actual, expected, floor)
        })
    }

    fn compare(
        &self,
        tensor: &str,
        actual: &Matrix<f64>,
        expected: &Matrix<f64>,
        floor: f64,
    ) -> Result<(), ReferenceError> {
        let allowed = 0.0..=self.tolerance * size(expected) + floor;
        let mut pairs = actual.values().iter().zip(expected.values()).enumerate();
        match pairs.find(|&(_, (actual, expected))| actual != expected && !allowed.contains(&(actual - expected).abs()))
        {
            Some((element, (&actual, &expected))) => {
                Err(ReferenceError::Mismatch { tensor: tensor.into(), element, actual, expected })
            }
            None => Ok(()),
        }
    }
}

/// The gradient of the output. Its values differ, so that errors do not cancel, and are exact in any precision.
fn cotangent(dims: [usize; 2]) -> Matrix<f64> {
    Matrix::from_fn(dims, |row, column| (((row * dims[1] + column) as f64 * 12.9898 + 1.0).sin() * 64.0).round() / 64.0)
}

/// The largest finite magnitude.
fn size(matrix: &Matrix<f64>) -> f64 {
    matrix
        .values()
        .iter()
        .filter(|value| value.is_finite())
        .fold(0.0, |size, value| size.max(value.abs()))
}

fn matrix<const D: usize>(tensor: Tensor<D>) -> Matrix<f64> {
    let dims = tensor.dims();
    Matrix::new([dims[..D - 1].iter().product(), dims[D - 1]], tensor.into_data().iter().collect())
}

/// An input or a parameter.
struct Leaf {
    name: String,
    values: Matrix<f64>,
    /// `None` if the tensor is frozen.
    gradient: Option<Matrix<f64>>,
}

struct Leaves {
    /// `None` if the output does not require a gradient.
    grads: Option<Gradients>,
    path: Vec<String>,
    found: Vec<Leaf>,
}

impl Leaves {
    fn add<const D: usize>(&mut self, name: String, tensor: Tensor<D>) {
        let values = matrix(tensor.clone());
        let gradient = tensor.is_require_grad().then(|| {
            let found = self.grads.as_ref().and_then(|grads| tensor.grad(grads));
            found.map_or_else(|| values.map(|_| 0.0), matrix)
        });
        self.found.push(Leaf { name, values, gradient });
    }
}

impl ModuleVisitor for Leaves {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.add(self.path.join("."), param.val());
    }
}

#[cfg(test)]
mod tests {
    use burn::nn::{Linear, LinearConfig};

    use super::*;

    fn outcome(forward: impl Fn(&Linear, Tensor<2>) -> Tensor<2>) -> Result<(), ReferenceError> {
        let x = Tensor::from_floats([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]], &Device::flex());
        ReferenceCheck::new().run(
            &LinearConfig::new(3, 4).init(&Device::flex()),
            [x],
            |linear, [x]| forward(linear, x),
            |linear, [x]| x.matmul(&linear["weight"]).plus(&linear["bias"]),
        )
    }

    fn blamed(forward: impl Fn(&Linear, Tensor<2>) -> Tensor<2>) -> String {
        match outcome(forward) {
            Err(ReferenceError::Mismatch { tensor, .. }) => tensor,
            other => panic!("expected a mismatch, got {other:?}"),
        }
    }

    #[test]
    fn a_wrong_output_gradient_or_shape_is_named() {
        assert_eq!(outcome(|linear, x| linear.forward(x)), Ok(()));
        assert_eq!(blamed(|linear, x| linear.forward(x) * 1.001), "the output");
        assert_eq!(blamed(|linear, x| linear.forward(x) * f32::NAN), "the output");
        assert_eq!(blamed(|linear, x| linear.forward(x.detach())), "the gradient of input 0");
        let detached_bias = |linear: &Linear, x: Tensor<2>| {
            x.matmul(linear.weight.val()) + linear.bias.as_ref().unwrap().val().detach().unsqueeze()
        };
        assert_eq!(blamed(detached_bias), "the gradient of bias");
        assert_eq!(outcome(|_, x| x), Err(ReferenceError::Shape { actual: [2, 3], expected: [2, 4] }));
    }
}
