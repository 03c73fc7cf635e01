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
    /// The width of both inputs.
    pub d_input: usize,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// How the parameters start out.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl TrilinearConfig {
    /// Makes the module.
    pub fn init(&self, device: &Device) -> Trilinear {
        let width = 3 * self.d_input;
        Trilinear {
            weight: self.initializer.init_with([width], Some(width), Some(1), device),
            bias: self.bias.then(|| self.initializer.init_with([1], Some(width), Some(1), device)),
        }
    }
}

/// The similarity of all pairs from two sequences, of Seo et al., [Bidirectional Attention Flow for
/// Machine Comprehension](https://arxiv.org/abs/1611.01603).
///
/// ```text
/// y[b, i, j] = bias + weight . [h[b, i], u[b, j], h[b, i] * u[b, j]]
/// ```
///
/// It is one batched product, with no tensor of pairs by features.
///
/// # Memory
///
/// Its inputs, one more of the first, and its output.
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
    /// `[3 * d_input]`.
    pub weight: Param<Tensor<1>>,
    /// `[1]`.
    pub bias: Option<Param<Tensor<1>>>,
}

impl Trilinear {
    /// Maps `[batch, n, d_input]` and `[batch, m, d_input]` to `[batch, n, m]`.
    #[track_caller]
    pub fn forward(&self, h: Tensor<3>, u: Tensor<3>) -> Tensor<3> {
        let _phase = memory::layer("Trilinear", self);
        let (batch, width) = (h.dims()[0], self.weight.dims()[0] / 3);
        expect_size("Trilinear", "u", &u.dims(), 0, batch, "the batch of `h`");
        expect_size("Trilinear", "h", &h.dims(), 2, width, "the module's input width");
        expect_size("Trilinear", "u", &u.dims(), 2, width, "the module's input width");
        trilinear(h, u, self.weight.val(), self.bias.as_ref().map(Param::val))
    }
}

impl PygKeys for Trilinear {
    const KEYS: Naming = Naming::UNCHANGED;
}
