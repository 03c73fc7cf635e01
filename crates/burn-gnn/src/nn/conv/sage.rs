use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    graph::Edges,
    nn::{
        Aggregator, Epilogue, GraphLayer, NodeFeatures,
        base::aggregator::{checked_list, statistics},
        kit::{Accepts, Init, Layer, LinearExt},
    },
    ops::{Activation, Reduce, aggregate, times, unit_rows},
    pyg_keys::{Naming, PygKeys, renamed},
};

/// The settings of a [`Sage`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct SageConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// The number of input features of the target nodes, if it differs from `d_input` on a bipartite graph.
    pub d_target: Option<usize>,
    /// How the neighbours' features are aggregated.
    #[config(default = "Reduce::Mean")]
    pub reduce: Reduce,
    /// Several aggregations instead of `reduce`, whose results are concatenated, like a list for PyTorch Geometric's
    /// `aggr`.
    pub aggregators: Option<Vec<Aggregator>>,
    /// Whether to add a linear transformation of each node's own features to its output.
    #[config(default = true)]
    pub root_weight: bool,
    /// Whether to apply a linear layer and a ReLU to the neighbours' features before the aggregation.
    #[config(default = false)]
    pub project: bool,
    /// Whether to L2-normalise each output row, before the activation.
    #[config(default = false)]
    pub normalize: bool,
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

impl SageConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Sage {
        let init = Init::new(&self.initializer, device);
        let d_target = self.d_target.unwrap_or(self.d_input);
        let aggregators = checked_list(Sage::NAME, &self.aggregators);
        Sage {
            projection: self.project.then(|| init.linear([self.d_input; 2], true)),
            neighbors: init.linear([self.d_input * aggregators.len().max(1), self.d_output], self.bias),
            root: self.root_weight.then(|| init.linear([d_target, self.d_output], false)),
            epilogue: init.epilogue(self.activation, self.dropout),
            reduce: self.reduce,
            aggregators,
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
/// - x: `[sources, d_input]`, or a pair of that and `[targets, d_target]`
/// - edge weights, if any: `[edges]`
/// - output: `[targets, d_output]`
///
/// # Memory
///
/// Stores its input, its output and at most one `[targets, d_input]` tensor, plus one more with `project`, and a
/// few for each of the `aggregators`.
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
    /// The linear layer applied to each neighbour before the aggregation, if `project` is set.
    pub projection: Option<Linear>,
    /// The linear layer applied to the aggregated neighbours. It holds the bias.
    pub neighbors: Linear,
    /// The linear layer applied to each node's own features.
    pub root: Option<Linear>,
    epilogue: Epilogue,
    #[module(skip)]
    reduce: Reduce,
    /// Empty if `reduce` applies.
    #[module(skip)]
    aggregators: Vec<Aggregator>,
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
        let aggregated = match self.aggregators.len() {
            0 => sources.aggregate(self.reduce),
            count => {
                let sources = sources.expect_width(self.neighbors.d_input() / count).eval_shared();
                call.term(self.statistics(sources, call.edges()))
            }
        };
        let mut y = aggregated.linear(&self.neighbors) + self.root.as_ref().map(|root| targets.linear(root));
        if self.normalize {
            y = call.term(unit_rows(y.eval()));
        }
        y.finish(&self.epilogue)
    }
}

impl Sage {
    fn statistics(&self, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
        // A weight multiplies the message, so it is squared with it.
        let mean_of_squares = |squares| {
            let weights = edges.weights().map(|weights| times(weights.clone(), weights));
            aggregate(squares, edges.without_weights().maybe_weighted(weights), Reduce::Mean)
        };
        statistics(&self.aggregators, x, |x, reduce| aggregate(x, edges, reduce), mean_of_squares)
    }
}

impl PygKeys for Sage {
    const KEYS: Naming =
        Naming::of(&[renamed("projection", "lin"), renamed("neighbors", "lin_l"), renamed("root", "lin_r")]);
}
