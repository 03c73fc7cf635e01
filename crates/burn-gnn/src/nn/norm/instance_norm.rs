use burn::{module::Param, nn::Initializer, prelude::*};

use super::standardize::{Pooling, standardize};
use crate::{
    graph::{Graph, Index},
    nn::kit::{Accepts, Layer},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`GraphInstanceNorm`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GraphInstanceNormConfig {
    /// The number of features.
    pub width: usize,
    /// The constant that is added to the variance for numerical stability.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// Whether to learn a scale and a shift for each feature.
    #[config(default = false)]
    pub affine: bool,
}

impl GraphInstanceNormConfig {
    /// Creates the module.
    pub fn init(&self, device: &Device) -> GraphInstanceNorm {
        let [weight, bias] = [Initializer::Ones, Initializer::Zeros]
            .map(|values| self.affine.then(|| values.init([self.width], device)));
        GraphInstanceNorm { weight, bias, width: self.width, epsilon: self.epsilon }
    }
}

/// The [instance normalisation](https://arxiv.org/abs/1607.08022) of Ulyanov et al., with each graph as an instance. This
/// is PyTorch Geometric's `InstanceNorm`.
///
/// ```text
/// y = weight * (x - mean(x)) / sqrt(variance(x) + epsilon) + bias
/// ```
///
/// The statistics are taken per feature over the nodes of each graph, in both training and evaluation.
///
/// # Shapes
///
/// - x and output: `[targets, width]`
///
/// # Memory
///
/// Stores two or three `[targets, width]` tensors.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let norm = GraphInstanceNormConfig::new(8).init(&device);
/// assert_eq!(norm.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphInstanceNorm {
    /// The learned scale, of shape `[width]`, if `affine` is set.
    pub weight: Option<Param<Tensor<1>>>,
    /// The learned shift, of shape `[width]`, if `affine` is set.
    pub bias: Option<Param<Tensor<1>>>,
    width: usize,
    epsilon: f64,
}

impl Layer for GraphInstanceNorm {
    const NAME: &'static str = "GraphInstanceNorm";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_whole_graph("takes its statistics over all nodes")
    }
}

impl GraphInstanceNorm {
    /// Normalises each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call.per_target("x", x).expect_width(self.width);
        let x = self.weight.iter().fold(x, |x, weight| x.expect_on(&weight.device()));
        self.within(x.eval(), graph.membership())
    }

    pub(super) fn within(&self, x: Tensor<2>, members: &Index) -> Tensor<2> {
        standardize(x, members, Pooling::PerFeature, self.epsilon, self.weight.as_ref().zip(self.bias.as_ref()))
    }
}

impl PygKeys for GraphInstanceNorm {
    const KEYS: Naming = Naming::UNCHANGED;
}
