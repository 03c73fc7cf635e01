use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    graph::Edges,
    memory,
    nn::{
        CellWeights, Epilogue, GraphLayer, NodeFeatures,
        base::{layer::square_input, linear},
    },
    ops::{Activation, EpilogueOp, Reduce, aggregate, concat_columns, dense, zeros},
    shape::matrix_at,
};

/// The settings of a [`GatedGraph`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatedGraphConfig {
    /// The width of the state, and so of the output.
    pub d_output: usize,
    /// The number of steps, each with a matrix of its own.
    pub steps: usize,
    /// How the messages are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether the GRU has learned biases.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the matrices of the steps start out.
    #[config(default = "linear::DEFAULT_INITIALIZER")]
    pub initializer: Initializer,
}

impl GatedGraphConfig {
    /// Makes the layer.
    ///
    /// # Panics
    ///
    /// If there are no steps.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatedGraph {
        assert!(self.steps > 0, "GatedGraph: `steps` must be at least 1");
        GatedGraph {
            weight: linear::parameter([self.steps, self.d_output, self.d_output], &self.initializer, device),
            gru: CellWeights::gru(self.d_output, self.bias, device),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The layer of Li et al., [Gated Graph Sequence Neural Networks](https://arxiv.org/abs/1511.05493).
///
/// ```text
/// h = x, padded with zeros, and then for each step s:
/// h[i] = gru(reduce over edges j -> i of weight * h[j] W[s], h[i])
/// ```
///
/// # Shapes
///
/// - x: `[nodes, at most d_output]`
/// - weights, if any: `[edges]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// About ten `[nodes, d_output]` for each step.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GatedGraphConfig::new(16, 3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 16]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GatedGraph {
    /// `W`: `[steps, d_output, d_output]`.
    pub weight: Param<Tensor<3>>,
    /// The GRU.
    pub gru: CellWeights,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GatedGraph {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("GatedGraph", self);
        let (edges, weight) = (edges.into(), self.weight.val());
        let mut x = square_input("GatedGraph", x, &edges, weight.dims()[0]);
        let ([nodes, d_input], [steps, width, _]) = (x.dims(), weight.dims());
        if d_input < width {
            x = concat_columns(vec![x.clone(), zeros([nodes, width - d_input], &x)]);
        }
        linear::expect_input("GatedGraph", "x", width, &weight.device(), &x);
        self.epilogue.forward((0..steps).fold(x, |state, step| {
            let messages = dense(state.clone(), matrix_at(weight.clone(), step), None, EpilogueOp::NONE);
            self.gru.gru_step(aggregate(messages, &edges, self.reduce), state)
        }))
    }
}
