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
    ops::{Activation, Reduce, unit_rows},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`Sage`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SageConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The width of the targets' features, if they are a second node set of another width.
    pub d_target: Option<usize>,
    /// How the neighbours are combined.
    #[config(default = "Reduce::Mean")]
    pub reduce: Reduce,
    /// Whether to add a linear map of the node's own features.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether neighbours first pass through a linear map and a ReLU.
    #[config(default = false)]
    pub project: bool,
    /// Whether each row is scaled to unit length, before the activation.
    #[config(default = false)]
    pub normalize: bool,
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
    #[config(default = "Init::KAIMING")]
    pub initializer: Initializer,
}

impl SageConfig {
    /// Makes the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Sage {
        let init = Init::new(&self.initializer, device);
        let d_target = self.d_target.unwrap_or(self.d_input);
        Sage {
            projection: self.project.then(|| init.linear([self.d_input; 2], true)),
            neighbors: init.linear([self.d_input, self.d_output], self.bias),
            root: self.root_weight.then(|| init.linear([d_target, self.d_output], false)),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            normalize: self.normalize,
        }
    }
}

/// The GraphSAGE layer of Hamilton et al., [Inductive Representation Learning on Large
/// Graphs](https://arxiv.org/abs/1706.02216).
///
/// ```text
/// y[i] = neighbors(reduce over edges j -> i of weight * x[j]) + root(x[i])
/// ```
///
/// # Shapes
///
/// - x: `[sources, d_input]`, or a pair with `[targets, d_target]`
/// - weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Its input, its output and at most one `[targets, d_input]`; one more with `project`.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let layer = SageConfig::new(8, 2).with_reduce(Reduce::Max).init(&device);
/// assert_eq!(layer.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 2]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Sage {
    /// The map of each neighbour before the reduction.
    pub projection: Option<Linear>,
    /// The map of the reduced neighbours, with the bias.
    pub neighbors: Linear,
    /// The map of the node's own features.
    pub root: Option<Linear>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    normalize: bool,
}

impl Layer for Sage {
    const NAME: &'static str = "Sage";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights()
    }
}

impl<X: Into<NodeFeatures>> GraphLayer<X> for Sage {
    fn forward(&self, x: X, edges: impl Into<Edges>) -> Tensor<2> {
        let call = self.begin(edges);
        let (mut sources, targets) = call.endpoints(x);
        if let Some(projection) = &self.projection {
            sources = call.term(sources.linear(projection).activate(Activation::Relu));
        }
        let neighbors = sources.aggregate(self.reduce).linear(&self.neighbors);
        let mut y = neighbors + self.root.as_ref().map(|root| targets.linear(root));
        if self.normalize {
            y = call.term(unit_rows(y.eval()));
        }
        y.finish(&self.epilogue)
    }
}

impl PygKeys for Sage {
    const KEYS: Naming =
        Naming::of(&[renamed("projection", "lin"), renamed("neighbors", "lin_l"), renamed("root", "lin_r")]);
}
