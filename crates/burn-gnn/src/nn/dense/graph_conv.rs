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
    ops::Activation,
    pyg_keys::{Naming, PygKeys, renamed},
};

const NAME: &str = "DenseGraphConv";

/// The settings of a [`DenseGraphConv`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DenseGraphConvConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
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

impl DenseGraphConvConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> DenseGraphConv {
        let (init, dims) = (Init::new(&self.initializer, device), [self.d_input, self.d_output]);
        DenseGraphConv {
            neighbors: init.linear(dims, self.bias),
            root: init.linear(dims, false),
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// [`GraphConv`](crate::nn::GraphConv) on a [`DenseGraph`], like PyTorch Geometric's `DenseGraphConv`.
///
/// ```text
/// y[i] = neighbors(sum over j of A[i, j] * x[j]) + root(x[i])
/// ```
///
/// The adjacency `A` receives a gradient. The output is zero in the empty slots.
///
/// # Shapes
///
/// - x: `[graphs, slots, d_input]`
/// - output: `[graphs, slots, d_output]`
#[derive(Module, Debug)]
pub struct DenseGraphConv {
    /// The linear layer applied to the aggregated neighbours. It holds the bias.
    pub neighbors: Linear,
    /// The linear layer applied to each node's own features.
    pub root: Linear,
    epilogue: Epilogue,
}

impl DenseGraphConv {
    /// Applies the layer.
    #[track_caller]
    pub fn forward(&self, x: Tensor<3>, graph: &DenseGraph) -> Tensor<3> {
        let _phase = memory::layer(NAME, self);
        let x = graph.rows_of(NAME, "x", x);
        let term = |x| Term::new(NAME, "x", x);
        let sums = graph.product(graph.matrix_rows(&x), x.clone());
        let y = term(sums).linear(&self.neighbors) + term(x).linear(&self.root);
        graph.by_graph(graph.masked(y.finish(&self.epilogue)))
    }
}

impl PygKeys for DenseGraphConv {
    const KEYS: Naming = Naming::of(&[renamed("neighbors", "lin_rel"), renamed("root", "lin_root")]);
}
