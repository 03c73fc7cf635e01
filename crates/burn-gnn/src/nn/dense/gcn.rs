use burn::{
    module::Param,
    nn::{Initializer, Linear},
    prelude::*,
};

use super::graph::{DenseGraph, identities};
use crate::{
    memory,
    nn::{
        Epilogue,
        kit::{Init, Term},
    },
    ops::{Activation, inverse_sqrt},
    pyg_keys::{Naming, PygKeys, renamed, same},
};

const NAME: &str = "DenseGcn";

/// The settings of a [`DenseGcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DenseGcnConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of output features.
    pub d_output: usize,
    /// Whether to set the diagonal of the adjacency to 1.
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
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl DenseGcnConfig {
    /// Creates the layer.
    #[track_caller]
    pub fn init(&self, device: &Device) -> DenseGcn {
        let (init, dims) = (Init::new(&self.initializer, device), [self.d_input, self.d_output]);
        DenseGcn {
            linear: init.linear(dims, false),
            bias: init.bias(self.bias, self.d_output),
            self_loops: self.self_loops,
            epilogue: init.epilogue(self.activation, self.dropout),
        }
    }
}

/// [`Gcn`](crate::nn::Gcn) on a [`DenseGraph`], like PyTorch Geometric's `DenseGCNConv`.
///
/// ```text
/// y = D^-1/2 A D^-1/2 linear(x) + bias,  with the sums of the rows of A, but at least 1, in D
/// ```
///
/// The adjacency `A` receives a gradient. The output is zero in the empty slots.
///
/// # Shapes
///
/// - x: `[graphs, slots, d_input]`
/// - output: `[graphs, slots, d_output]`
#[derive(Module, Debug)]
pub struct DenseGcn {
    /// The linear layer, without a bias.
    pub linear: Linear,
    /// The bias, if there is one.
    pub bias: Option<Param<Tensor<1>>>,
    self_loops: bool,
    epilogue: Epilogue,
}

impl DenseGcn {
    /// Applies the layer.
    #[track_caller]
    pub fn forward(&self, x: Tensor<3>, graph: &DenseGraph) -> Tensor<3> {
        let _phase = memory::layer(NAME, self);
        let x = graph.rows_of(NAME, "x", x);
        let term = |x| Term::new(NAME, "x", x);
        let mut adjacency = graph.matrix_rows(&x);
        if self.self_loops {
            let [rows, slots] = adjacency.dims();
            let identity = identities(rows / slots, slots, &x);
            adjacency = adjacency * (1.0 - identity.clone()) + identity;
        }
        let scales = inverse_sqrt(adjacency.clone().sum_dim(1).clamp_min(1.0));
        let sums = graph.product(adjacency, term(x).linear(&self.linear).eval() * scales.clone());
        let y = term(sums * scales).plus_bias(&self.bias);
        graph.by_graph(graph.masked(y.finish(&self.epilogue)))
    }
}

impl PygKeys for DenseGcn {
    const KEYS: Naming = Naming::of(&[renamed("linear", "lin"), same("bias")]);
}
