use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use super::graph::DenseGraph;
use crate::{
    memory,
    nn::{
        Epilogue,
        kit::{Init, Term},
    },
    ops::{Activation, unit_rows},
    pyg_keys::{Naming, PygKeys, renamed},
};

const NAME: &str = "DenseSage";

/// The settings of a [`DenseSage`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DenseSageConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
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

impl DenseSageConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> DenseSage {
        let (init, dims) = (Init::new(&self.initializer, device), [self.d_input, self.d_output]);
        DenseSage {
            neighbors: init.linear(dims, false),
            root: init.linear(dims, self.bias),
            normalize: self.normalize,
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// [`Sage`](crate::nn::Sage) on a [`DenseGraph`], like PyTorch Geometric's `DenseSAGEConv`.
///
/// ```text
/// y[i] = neighbors(sum over j of A[i, j] * x[j] / max(1, sum over j of A[i, j])) + root(x[i])
/// ```
///
/// The adjacency `A` receives a gradient. The output is zero in the empty slots.
///
/// # Shapes
///
/// - x: `[graphs, slots, d_input]`
/// - output: `[graphs, slots, d_output]`
#[derive(Module, Debug)]
pub struct DenseSage {
    /// The linear layer applied to the aggregated neighbours.
    pub neighbors: Linear,
    /// The linear layer applied to each node's own features. It holds the bias.
    pub root: Linear,
    normalize: bool,
    epilogue: Epilogue,
}

impl DenseSage {
    /// Applies the layer.
    #[track_caller]
    pub fn forward(&self, x: Tensor<3>, graph: &DenseGraph) -> Tensor<3> {
        let _phase = memory::layer(NAME, self);
        let x = graph.rows_of(NAME, "x", x);
        let term = |x| Term::new(NAME, "x", x);
        let adjacency = graph.matrix_rows(&x);
        let means = graph.product(adjacency.clone(), x.clone()) / adjacency.sum_dim(1).clamp_min(1.0);
        let mut y = term(means).linear(&self.neighbors) + term(x).linear(&self.root);
        if self.normalize {
            y = term(unit_rows(y.eval()));
        }
        graph.by_graph(graph.masked(y.finish(&self.epilogue)))
    }
}

impl PygKeys for DenseSage {
    const KEYS: Naming = Naming::of(&[renamed("neighbors", "lin_rel"), renamed("root", "lin_root")]);
}
