use burn::{module::Param, nn::Initializer, prelude::*};

use super::smoothing::Smoothing;
use crate::{
    graph::{Edges, Nodes},
    nn::{
        Epilogue,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, plus, scaled},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`Gcn2`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct Gcn2Config {
    /// The number of input features, which is also the number of output features.
    pub width: usize,
    /// The strength of the initial residual connection: the weight of the initial features, `first`.
    pub alpha: f64,
    /// The weight of the linear transformation, against that of the identity mapping. See
    /// [`with_theta`](Self::with_theta).
    #[config(default = 1.0)]
    pub beta: f64,
    /// Whether the aggregated features and the initial features share one weight matrix.
    #[config(default = true)]
    pub shared_weights: bool,
    /// Whether to apply symmetric degree normalisation. Without it, the aggregation is a plain weighted sum.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to add a self-loop to each node that has none. This applies only with `normalize`.
    #[config(default = true)]
    pub self_loops: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the weights.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl Gcn2Config {
    /// Sets `beta` to the paper's `ln(theta / layer + 1)`.
    ///
    /// # Panics
    ///
    /// If `layer` is zero. Layers are numbered from 1.
    #[must_use]
    #[track_caller]
    pub fn with_theta(self, theta: f64, layer: usize) -> Self {
        assert!(layer > 0, "Gcn2: `layer` counts from 1");
        self.with_beta((theta / layer as f64).ln_1p())
    }

    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gcn2 {
        let init = Init::new(&self.initializer, device);
        let matrix = || init.parameter([self.width; 2]);
        Gcn2 {
            weight: matrix(),
            first_weight: (!self.shared_weights).then(matrix),
            epilogue: init.epilogue(self.activation, self.dropout),
            propagation: Smoothing { normalize: self.normalize, self_loops: self.self_loops },
            alpha: self.alpha,
            beta: self.beta,
        }
    }
}

/// The GCNII layer of Chen et al., [Simple and Deep Graph Convolutional
/// Networks](https://arxiv.org/abs/2007.02133).
///
/// ```text
/// y = ((1 - alpha) * S x + alpha * first) ((1 - beta) * I + beta * weight)
/// ```
///
/// `S` is the normalised adjacency matrix, which [`aggregate_normalized`](crate::ops::aggregate_normalized) applies.
/// `first` holds the initial features, which are the input of the model's first GCNII layer (`x_0` in PyTorch
/// Geometric). Here `weight` is the layer's weight matrix.
///
/// # Shapes
///
/// - x: `[sources, width]`
/// - first: `[nodes, width]`; on a sampled block, its first rows belong to the targets
/// - edge weights, if any: `[edges]`
/// - output: `[targets, width]`
///
/// # Memory
///
/// Stores one `[targets, width]` tensor, or two without `shared_weights`.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = |number| Gcn2Config::new(8, 0.1).with_theta(0.5, number).init(&device);
/// let first = Tensor::ones([4, 8], &device);
/// let y = (1..=3).map(layer).fold(first.clone(), |x, layer| layer.forward(x, first.clone(), &graph));
/// assert_eq!(y.dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gcn2 {
    /// The weight matrix, of shape `[width, width]`.
    pub weight: Param<Tensor<2>>,
    /// The weight matrix of the initial features, unless `shared_weights` is set.
    pub first_weight: Option<Param<Tensor<2>>>,
    epilogue: Epilogue,
    #[module(skip)]
    propagation: Smoothing,
    alpha: f64,
    beta: f64,
}

impl Layer for Gcn2 {
    const NAME: &'static str = "Gcn2";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl Gcn2 {
    /// Applies the layer to the features `x` and the initial features `first`.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, first: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (weight, targets) = (self.weight.val(), call.graph().num_targets());
        let [width, _] = weight.dims();
        // On a block, the initial features still have rows for nodes that later layers do not compute.
        let is_block = matches!(call.graph().nodes(), Nodes::Block { .. });
        let first = if is_block && first.dims()[0] > targets { call.target_rows(first) } else { first };
        let x = call.sources(x).expect_width(width).expect_on(&weight.device());
        let first = call.per_target("first", first).expect_width(width).eval();

        let neighbors = scaled(self.propagation.hop(x), 1.0 - self.alpha);
        let first = scaled(first, self.alpha);
        let transform = |x: Tensor<2>, weight: Tensor<2>| {
            (call.term(x.clone()).matmul(weight * self.beta) + scaled(x, 1.0 - self.beta)).eval()
        };
        self.epilogue.forward(match &self.first_weight {
            Some(first_weight) => plus(transform(neighbors, weight), transform(first, first_weight.val())),
            None => transform(plus(neighbors, first), weight),
        })
    }
}

impl PygKeys for Gcn2 {
    const KEYS: Naming = Naming::of(&[renamed("weight", "weight1"), renamed("first_weight", "weight2")]);
}
