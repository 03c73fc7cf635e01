use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    graph::Edges,
    nn::{
        CellWeights, Epilogue, GraphLayer, NodeFeatures,
        kit::{Accepts, Init, Layer},
    },
    ops::{Activation, Reduce, concat_columns, zeros},
    pyg_keys::{Naming, PygKeys, renamed, same, transposed},
    shape::matrix_at,
};

/// The settings of a [`GatedGraph`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatedGraphConfig {
    /// The number of features of the hidden state, which is also the output.
    pub d_output: usize,
    /// The number of propagation steps. Each has its own weight matrix.
    pub steps: usize,
    /// How the messages are aggregated.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether the GRU has learned biases.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the steps' weight matrices.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl GatedGraphConfig {
    /// Creates the layer.
    ///
    /// # Panics
    ///
    /// If `steps` is zero.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatedGraph {
        let init = Init::new(&self.initializer, device);
        assert!(self.steps > 0, "GatedGraph: `steps` must be at least 1");
        GatedGraph {
            weight: init.parameter([self.steps, self.d_output, self.d_output]),
            gru: CellWeights::gru(self.d_output, self.bias, device),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The gated graph convolution of Li et al., [Gated Graph Sequence Neural Networks](https://arxiv.org/abs/1511.05493).
///
/// ```text
/// h = x, padded with zeros, and then for each step s:
/// h[i] = gru(reduce over edges j -> i of weight * h[j] W[s], h[i])
/// ```
///
/// # Shapes
///
/// - x: `[nodes, at most d_output]`
/// - edge weights, if any: `[edges]`
/// - output: `[nodes, d_output]`
///
/// # Memory
///
/// Stores about ten `[nodes, d_output]` tensors per step.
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
    /// The weight matrices `W`, of shape `[steps, d_output, d_output]`.
    pub weight: Param<Tensor<3>>,
    /// The GRU cell that updates the hidden state.
    pub gru: CellWeights,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl Layer for GatedGraph {
    const NAME: &'static str = "GatedGraph";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set().with_hops(self.weight.dims()[0])
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GatedGraph {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let weight = self.weight.val();
        let [steps, width, _] = weight.dims();
        let x = call.sources(x).expect_on(&weight.device());
        let d_input = x.width().min(width);
        let mut state = x.expect_width(d_input).eval();
        if d_input < width {
            let padding = zeros([state.dims()[0], width - d_input], &state);
            state = concat_columns(vec![state, padding]);
        }
        for step in 0..steps {
            let incoming = call.term(state.clone()).matmul(matrix_at(weight.clone(), step)).aggregate(self.reduce);
            state = self.gru.gru_step(incoming.eval(), state);
        }
        self.epilogue.forward(state)
    }
}

impl PygKeys for GatedGraph {
    const KEYS: Naming = Naming::of(&[
        same("weight"),
        transposed("gru.input.weight", "rnn.weight_ih"),
        renamed("gru.input.bias", "rnn.bias_ih"),
        transposed("gru.hidden.weight", "rnn.weight_hh"),
        renamed("gru.hidden.bias", "rnn.bias_hh"),
    ]);
}
