use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    memory,
    nn::{Epilogue, GraphLayer, NodeFeatures, base::linear},
    ops::{Activation, Reduce},
};

/// The settings of a [`GraphConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GraphConvConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// How the neighbours are combined.
    #[config(default = "Reduce::Sum")]
    pub reduce: Reduce,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
    /// The activation of the output.
    #[config(default = "Activation::Identity")]
    pub activation: Activation,
    /// The chance of zeroing each output during training.
    #[config(default = 0.0)]
    pub dropout: f64,
    /// How the parameters start out.
    #[config(default = "linear::DEFAULT_INITIALIZER")]
    pub initializer: Initializer,
}

impl GraphConvConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GraphConv {
        let new = |d_input, bias| linear::new([d_input, self.d_output], bias, &self.initializer, device);
        GraphConv {
            neighbors: new(self.d_input, self.bias),
            root: new(self.d_target.unwrap_or(self.d_input), false),
            epilogue: Epilogue::on(device, self.activation, self.dropout),
            reduce: self.reduce,
        }
    }
}

/// The layer of Morris et al., [Weisfeiler and Leman Go Neural](https://arxiv.org/abs/1810.02244).
///
/// ```text
/// y[i] = neighbors(reduce over edges j -> i of weight * x[j]) + root(x[i])
/// ```
///
/// This is PyTorch Geometric's `GraphConv`. DGL's layer of that name is [`Gcn`](crate::nn::Gcn).
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Its input, its output and at most one `[targets, d_input]`.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = GraphConvConfig::new(8, 2).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), graph.weighted(Tensor::<1>::ones([3], &device))).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphConv {
    /// The map of the reduced neighbours, with the bias.
    pub neighbors: Linear,
    /// The map of the node's own features.
    pub root: Linear,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for GraphConv {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let _phase = memory::layer("GraphConv", self);
        let edges = edges.into();
        let (sources, root) = x.into().with_root("GraphConv", edges.graph(), Some(&self.root));
        linear::neighbors_and_root(
            "GraphConv",
            (&self.neighbors, sources),
            root,
            &edges,
            self.reduce,
            self.epilogue.op(),
        )
    }
}
