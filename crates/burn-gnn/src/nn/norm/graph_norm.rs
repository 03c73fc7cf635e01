use burn::{module::Param, nn::Initializer, prelude::*};

use crate::{
    graph::{Graph, Index},
    nn::kit::{Accepts, Layer},
    ops::{Reduce, gather, inverse_sqrt, scatter, widened},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`GraphNorm`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GraphNormConfig {
    /// The number of features.
    pub width: usize,
    /// The constant that is added to the variance for numerical stability.
    #[config(default = 1e-5)]
    pub epsilon: f64,
}

impl GraphNormConfig {
    /// Creates the module.
    pub fn init(&self, device: &Device) -> GraphNorm {
        GraphNorm {
            weight: Initializer::Ones.init([self.width], device),
            bias: Initializer::Zeros.init([self.width], device),
            mean_scale: Initializer::Ones.init([self.width], device),
            epsilon: self.epsilon,
        }
    }
}

/// The normalisation of Cai et al., [GraphNorm](https://arxiv.org/abs/2009.03294).
///
/// ```text
/// c = x - mean_scale * mean(x)
/// y = weight * c / sqrt(mean(c^2) + epsilon) + bias
/// ```
///
/// The means are taken per feature over the nodes of each graph, in both training and evaluation.
///
/// # Shapes
///
/// - x and output: `[targets, width]`
///
/// # Memory
///
/// Stores two `[targets, width]` tensors.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let norm = GraphNormConfig::new(8).init(&device);
/// assert_eq!(norm.forward(Tensor::ones([4, 8], &device), &graph).dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GraphNorm {
    /// The learned scale, of shape `[width]`.
    pub weight: Param<Tensor<1>>,
    /// The learned shift, of shape `[width]`.
    pub bias: Param<Tensor<1>>,
    /// The learned fraction of the mean to subtract, of shape `[width]`.
    pub mean_scale: Param<Tensor<1>>,
    epsilon: f64,
}

impl Layer for GraphNorm {
    const NAME: &'static str = "GraphNorm";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_whole_graph("takes its statistics over all nodes")
    }
}

impl GraphNorm {
    /// Normalises each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call
            .per_target("x", x)
            .expect_width(self.weight.dims()[0])
            .expect_on(&self.weight.device())
            .eval();
        self.within(x, graph.membership())
    }

    pub(super) fn within(&self, x: Tensor<2>, members: &Index) -> Tensor<2> {
        widened(x, |x| {
            let [weight, bias, mean_scale] = [&self.weight, &self.bias, &self.mean_scale]
                .map(|values| values.val().cast(x.dtype()).unsqueeze::<2>());
            let centered = x.clone() - gather(scatter(x, members, Reduce::Mean) * mean_scale, members);
            let variance = scatter(centered.clone() * centered.clone(), members, Reduce::Mean);
            centered * gather(inverse_sqrt(variance + self.epsilon) * weight, members) + bias
        })
    }
}

impl PygKeys for GraphNorm {
    const KEYS: Naming = Naming::UNCHANGED;
}
