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
    ops::Activation,
    pyg_keys::{EPILOGUE, Naming, PygKeys, renamed},
};

/// The settings of an [`Sgc`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SgcConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of propagation steps (K in the paper).
    #[config(default = 1)]
    pub hops: usize,
    /// Whether to add a self-loop to each node that has none.
    #[config(default = true)]
    pub self_loops: bool,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation function applied to the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The dropout probability of the output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// The initialiser of the parameters.
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl SgcConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Sgc {
        let init = Init::new(&self.initializer, device);
        Sgc {
            linear: init.linear([self.d_input, self.d_output], self.bias),
            epilogue: init.epilogue(self.activation, self.dropout),
            hops: self.hops,
            self_loops: self.self_loops,
        }
    }
}

/// The simple graph convolution of Wu et al., [Simplifying Graph Convolutional
/// Networks](https://arxiv.org/abs/1902.07153).
///
/// ```text
/// y = S^hops x W + bias
/// ```
///
/// `S` is the normalised adjacency matrix, which [`aggregate_normalized`](crate::ops::aggregate_normalized) applies. To
/// propagate fixed features only once, like PyTorch Geometric's `cached=True`, call that function yourself and train a
/// `Linear` on the result.
///
/// # Shapes
///
/// - x: `[sources, d_input]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input and its output, whatever the number of hops. Edge weights that require a gradient add two
/// `[nodes, width]` tensors per hop.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = SgcConfig::new(8, 2).with_hops(3).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Sgc {
    /// The weight `W` and the bias.
    pub linear: Linear,
    epilogue: Epilogue,
    hops: usize,
    self_loops: bool,
}

impl Layer for Sgc {
    const NAME: &'static str = "Sgc";

    fn accepts(&self) -> Accepts {
        let accepts = Accepts::edge_weights().with_hops(self.hops);
        if self.hops == 1 { accepts } else { accepts.on_one_node_set() }
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Sgc {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let mut x = call.sources(x);
        for _ in 0..self.hops {
            x = x.aggregate_normalized(self.self_loops.then_some(1.0));
        }
        x.linear(&self.linear).finish(&self.epilogue)
    }
}

impl PygKeys for Sgc {
    const KEYS: Naming = Naming::of(&[renamed("linear", "lin"), EPILOGUE]);
}
