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
    /// The width of the input.
    pub d_input: usize,
    /// The width of the state.
    pub d_hidden: usize,
    /// The number of Chebyshev terms: the paper's K. They reach one hop fewer than that.
    pub terms: usize,
    /// The Laplacian of the convolutions.
    #[config(default = "Laplacian::Symmetric")]
    pub laplacian: Laplacian,
    /// Whether to add a learned bias.
    #[config(default = true)]
    pub bias: bool,
}

impl GConvGruConfig {
    /// Makes the cell.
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
/// Both maps are a [`Cheb`]. One of `[x, h]` is the paper's sum of one of `x` and one of `h`.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - weights, if any: `[edges]`
/// - state and output: `[nodes, d_hidden]`
///
/// # Memory
///
/// Until backward, each step keeps a few tensors of nodes by `d_input + d_hidden` for each term.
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
    /// The convolution to the reset gate and, beside it, the update gate.
    pub gates: Cheb,
    /// The convolution to the candidate state.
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
