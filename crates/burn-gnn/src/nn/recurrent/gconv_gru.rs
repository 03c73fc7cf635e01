use burn::prelude::*;

use super::cell::gru;
use crate::{
    nn::{
        Cheb, ChebConfig, GraphLayer, Laplacian, RecurrentCell,
        kit::{Accepts, Call, Layer},
    },
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`GConvGru`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GConvGruConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of features of the hidden state.
    pub d_hidden: usize,
    /// The number of Chebyshev polynomials (K in the paper). Each convolution reaches `terms - 1` hops.
    pub terms: usize,
    /// The normalisation of the graph Laplacian in the convolutions.
    #[config(default = "Laplacian::Symmetric")]
    pub laplacian: Laplacian,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
}

impl GConvGruConfig {
    /// Creates the cell.
    #[track_caller]
    pub fn init(&self, device: &Device) -> GConvGru {
        let new = |width| {
            ChebConfig::new(self.d_input + self.d_hidden, width, self.terms)
                .with_laplacian(self.laplacian)
                .with_bias(self.bias)
                .init(device)
        };
        GConvGru {
            gates: new(2 * self.d_hidden),
            candidate: new(self.d_hidden),
            d_input: self.d_input,
            d_hidden: self.d_hidden,
        }
    }
}

/// The graph convolutional GRU of Seo et al., [Structured Sequence Modeling with Graph
/// Convolutional Recurrent Networks](https://arxiv.org/abs/1612.07659).
///
/// ```text
/// [r, u] = sigmoid(gates([x, h]))
/// c      = tanh(candidate([x, r * h]))
/// h'     = u * h + (1 - u) * c
/// ```
///
/// `gates` and `candidate` are [`Cheb`] convolutions. A convolution of the concatenation `[x, h]` equals the paper's
/// sum of separate convolutions of `x` and `h`.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - edge weights, if any: `[edges]`
/// - state and output: `[nodes, d_hidden]`
///
/// # Memory
///
/// For the backward pass, each time step stores a few `[nodes, d_input + d_hidden]` tensors per Chebyshev term.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let cell = GConvGruConfig::new(2, 8, 3).init(&device);
/// let state = cell.forward(Tensor::ones([4, 2], &device), &graph, None);
/// let states = cell.forward_sequence(Tensor::ones([4, 5, 2], &device), &graph, Some(state));
/// assert_eq!(states.dims(), [4, 5, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct GConvGru {
    /// The convolution that computes the reset gate and the update gate, concatenated.
    pub gates: Cheb,
    /// The convolution that computes the candidate state.
    pub candidate: Cheb,
    d_input: usize,
    d_hidden: usize,
}

impl Layer for GConvGru {
    const NAME: &'static str = "GConvGru";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set()
    }
}

impl RecurrentCell for GConvGru {
    fn widths(&self) -> [usize; 2] {
        [self.d_input, self.d_hidden]
    }

    fn hops_after(&self, steps: usize) -> usize {
        // The state passes through the gates and then the candidate, in every step.
        2 * self.gates.hops() * steps
    }

    fn step_on(&self, call: &Call) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2> {
        move |x, state| {
            gru(x, state, |z| self.gates.forward(z, call.edges()), |z| self.candidate.forward(z, call.edges()))
        }
    }
}

impl PygKeys for GConvGru {
    const KEYS: Naming = Naming::UNCHANGED;
}
