use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce},
    pyg_keys::{EPILOGUE, Naming, PygKeys, renamed, transposed},
};

/// The settings of a [`Gcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GcnConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// Whether to apply symmetric degree normalisation. Without it, the layer computes a plain weighted sum and adds no
    /// self-loops.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to add a self-loop to each node that has none.
    #[config(default = true)]
    pub self_loops: bool,
    /// The weight of the added self-loops. PyTorch Geometric's `improved=True` corresponds to a weight of 2.
    #[config(default = 1.0)]
    pub self_loop_weight: f64,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the weight. The bias is initialised to zero.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl GcnConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gcn {
        let init = Init::new(&self.initializer, device);
        Gcn {
            linear: init.linear_with_zero_bias([self.d_input, self.d_output], self.bias),
            epilogue: init.epilogue(self.activation, self.dropout),
            normalize: self.normalize,
            self_loops: self.self_loops.then_some(self.self_loop_weight),
        }
    }
}

/// The graph convolution of Kipf and Welling, [Semi-Supervised Classification with Graph
/// Convolutional Networks](https://arxiv.org/abs/1609.02907).
///
/// ```text
/// y[i] = bias + sum over edges j -> i of weight * x[j] W / sqrt(degree[i] * degree[j])
/// ```
///
/// See [`aggregate_normalized`](crate::ops::aggregate_normalized) for degrees and self-loops.
///
/// # Shapes
///
/// - x: `[sources, d_input]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input and its output. Edge weights that require a gradient add two `[nodes, width]` tensors and one
/// number per edge.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GcnConfig::new(8, 2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Gcn {
    /// The weight `W`, and the bias that is added after the aggregation.
    pub linear: Linear,
    epilogue: Epilogue,
    normalize: bool,
    self_loops: Option<f64>,
}

impl Layer for Gcn {
    const NAME: &'static str = "Gcn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gcn {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let x = call.sources(x);
        let neighbors = if self.normalize { x.aggregate_normalized(self.self_loops) } else { x.aggregate(Reduce::Sum) };
        neighbors.linear(&self.linear).finish(&self.epilogue)
    }
}

impl PygKeys for Gcn {
    const KEYS: Naming =
        Naming::of(&[transposed("linear.weight", "lin.weight"), renamed("linear.bias", "bias"), EPILOGUE]);
}
