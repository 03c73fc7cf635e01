use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    nn::{Epilogue, GraphLayer, NodeFeatures, base::linear},
    ops::{Activation, Reduce, aggregate_normalized_with_epilogue, aggregate_with_epilogue},
};

/// The settings of a [`Gcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GcnConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// Whether to normalise by degree. Without that, the layer is a plain weighted sum and adds
    /// no self-loops.
    #[config(default = true)]
    pub normalize: bool,
    /// Whether to give a self-loop to each node that has none.
    #[config(default = true)]
    pub self_loops: bool,
    /// The weight of those self-loops. PyTorch Geometric's `improved` is a weight of 2.
    #[config(default = 1.0)]
    pub self_loop_weight: f64,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the weight starts out. The bias starts at zero.
    #[config(default = "Initializer::XavierUniform { gain: 1.0 }")]
    pub initializer: Initializer,
}

impl GcnConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Gcn {
        let mut linear = linear::new([self.d_input, self.d_output], false, &self.initializer, device);
        linear.bias = self.bias.then(|| Initializer::Zeros.init([self.d_output], device));
        Gcn {
            linear,
            epilogue: Epilogue::on(device, self.activation, self.dropout),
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
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Its input and its output. Tracked weights add two `[nodes, width]` and a number per edge.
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
    /// `W`, and the bias that is added after the sum.
    pub linear: Linear,
    epilogue: Epilogue,
    normalize: bool,
    self_loops: Option<f64>,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Gcn {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("Gcn", self);
        let edges = edges.into();
        let graph = edges.graph();
        edges.expect_plain_weights("Gcn");
        let x = x.into().into_sources("Gcn", graph);
        linear::around("Gcn", &self.linear, x, graph, self.epilogue.op(), |x, tail| match self.normalize {
            true => aggregate_normalized_with_epilogue("Gcn", x, &edges, self.self_loops, tail),
            false => aggregate_with_epilogue(x, &edges, Reduce::Sum, tail),
        })
    }
}
