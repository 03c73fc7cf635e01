use burn::prelude::*;

use crate::{
    graph::Graph,
    nn::kit::{Accepts, Layer},
    ops::{Reduce, gather, inverse_sqrt, root, scatter, squared_lengths, widened},
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`PairNorm`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct PairNormConfig {
    /// The L2 norm that the rows are scaled to.
    #[config(default = 1.0)]
    pub scale: f64,
    /// Whether each row is scaled to that norm individually. Otherwise the root mean square of the rows' norms is.
    #[config(default = false)]
    pub scale_individually: bool,
    /// The constant that is added in the denominator for numerical stability.
    #[config(default = 1e-5)]
    pub epsilon: f64,
}

impl PairNormConfig {
    /// Creates the module.
    pub fn init(&self) -> PairNorm {
        PairNorm { scale: self.scale, scale_individually: self.scale_individually, epsilon: self.epsilon }
    }
}

/// The normalisation of Zhao and Akoglu, [PairNorm](https://arxiv.org/abs/1909.12223).
///
/// ```text
/// c    = x - mean(x)
/// y[i] = scale * c[i] / sqrt(epsilon + mean(|c|^2)), or individually: scale * c[i] / (epsilon + |c[i]|)
/// ```
///
/// The means are taken over the nodes of each graph. The module has no parameters.
///
/// # Shapes
///
/// - x and output: `[targets, width]`
///
/// # Memory
///
/// Stores one `[targets, width]` tensor.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let y = PairNormConfig::new().init().forward(Tensor::ones([4, 8], &device), &graph);
/// assert_eq!(y.dims(), [4, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct PairNorm {
    scale: f64,
    scale_individually: bool,
    epsilon: f64,
}

impl Layer for PairNorm {
    const NAME: &'static str = "PairNorm";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_whole_graph("takes its statistics over all nodes")
    }
}

impl PairNorm {
    /// Normalises each graph of a batch.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let call = self.begin(graph);
        let x = call.per_target("x", x).eval();
        let mean = |x| gather(scatter(x, graph.membership(), Reduce::Mean), graph.membership());
        widened(x, |x| {
            let centered = x.clone() - mean(x);
            let squares = squared_lengths(centered.clone());
            let factors = if self.scale_individually {
                (root(squares) + self.epsilon).recip()
            } else {
                inverse_sqrt(mean(squares) + self.epsilon)
            };
            centered * (factors * self.scale)
        })
    }
}

impl PygKeys for PairNorm {
    const KEYS: Naming = Naming::UNCHANGED;
}
