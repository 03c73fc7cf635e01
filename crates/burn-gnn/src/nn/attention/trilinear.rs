use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    memory,
    nn::kit::Init,
    ops::trilinear,
    pyg_keys::{Naming, PygKeys},
    shape::expect_size,
};

/// The settings of a [`Trilinear`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TrilinearConfig {
    /// The number of features of each of the two inputs.
    pub d_input: usize,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl TrilinearConfig {
    /// Creates the module.
    pub fn init(&self, device: &Device) -> Trilinear {
        let width = 3 * self.d_input;
        Trilinear {
            weight: self.initializer.init_with([width], Some(width), Some(1), device),
            bias: self.bias.then(|| self.initializer.init_with([1], Some(width), Some(1), device)),
        }
    }
}

/// The trilinear similarity of all pairs of elements from two sequences, from Seo et al., [Bidirectional Attention Flow
/// for Machine Comprehension](https://arxiv.org/abs/1611.01603).
///
/// ```text
/// y[b, i, j] = bias + weight . [h[b, i], u[b, j], h[b, i] * u[b, j]]
/// ```
///
/// The module computes one batched matrix product, and builds no `[pairs, features]` tensor.
///
/// # Memory
///
/// Stores its inputs, one more tensor of the first input's shape, and its output.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let (h, u) = (Tensor::ones([2, 5, 8], &device), Tensor::ones([2, 3, 8], &device));
/// assert_eq!(TrilinearConfig::new(8).init(&device).forward(h, u).dims(), [2, 5, 3]);
/// ```
#[derive(Module, Debug)]
pub struct Trilinear {
    /// The weight vector, of shape `[3 * d_input]`.
    pub weight: Param<Tensor<1>>,
    /// The bias, of shape `[1]`.
    pub bias: Option<Param<Tensor<1>>>,
}

impl Trilinear {
    /// Scores all pairs. `h` has shape `[batch, n, d_input]`, `u` has `[batch, m, d_input]`, and the result has
    /// `[batch, n, m]`.
    #[track_caller]
    pub fn forward(&self, h: Tensor<3>, u: Tensor<3>) -> Tensor<3> {
        let _phase = memory::layer("Trilinear", self);
        let (batch, width) = (h.dims()[0], self.weight.dims()[0] / 3);
        expect_size("Trilinear", "u", &u.dims(), 0, batch, "the batch size of `h`");
        expect_size("Trilinear", "h", &h.dims(), 2, width, "the module's input width");
        expect_size("Trilinear", "u", &u.dims(), 2, width, "the module's input width");
        trilinear(h, u, self.weight.val(), self.bias.as_ref().map(Param::val))
    }
}

impl PygKeys for Trilinear {
    const KEYS: Naming = Naming::UNCHANGED;
}
