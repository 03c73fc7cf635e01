use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use super::cell::gru;
use crate::{
    nn::{
        Gcn, GcnConfig, GraphLayer, RecurrentCell,
        kit::{Accepts, Call, Init, Layer},
    },
    ops::Activation,
    pyg_keys::{Naming, PygKeys},
};

/// The settings of a [`Tgcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TgcnConfig {
    /// The number of input features.
    pub d_input: usize,
    /// The number of features of the hidden state, and of the output of both convolutions.
    pub d_hidden: usize,
    /// Whether to add a learned bias to the gates and the candidate. The convolutions have none.
    #[config(default = true)]
    pub bias: bool,
    /// The initialiser of the parameters.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl TgcnConfig {
    /// Creates the cell.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Tgcn {
        let init = Init::new(&self.initializer, device);
        let (d_input, d_hidden) = (self.d_input, self.d_hidden);
        let convolution = |width, activation| {
            GcnConfig::new(width, d_hidden)
                .with_bias(false)
                .with_activation(activation)
                .with_initializer(self.initializer.clone())
                .init(device)
        };
        let new = |width| init.linear([2 * d_hidden, width], self.bias);
        Tgcn {
            convolutions: [convolution(d_input, Activation::Relu), convolution(d_hidden, Activation::Sigmoid)],
            gates: new(2 * d_hidden),
            candidate: new(d_hidden),
            d_input,
            d_hidden,
        }
    }
}

/// The recurrent cell of Zhao et al., [T-GCN: A Temporal Graph Convolutional Network for Traffic
/// Prediction](https://arxiv.org/abs/1811.05320).
///
/// ```text
/// f      = sigmoid(S relu(S x W0) W1)
/// [r, u] = sigmoid(gates([f, h]))
/// c      = tanh(candidate([f, r * h]))
/// h'     = u * h + (1 - u) * c
/// ```
///
/// `S` is the normalised adjacency matrix of a [`Gcn`], with self-loops. As in the paper, only the input is convolved,
/// and the hidden state is not. The authors' code instead convolves `[x, h]` once, so its weights do not fit this cell.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - edge weights, if any: `[edges]`
/// - state and output: `[nodes, d_hidden]`
///
/// # Memory
///
/// For the backward pass, each time step stores about a dozen `[nodes, d_hidden]` tensors.
///
/// # Example
///
/// ```
/// # use burn::prelude::*;
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
/// let cell = TgcnConfig::new(2, 8).init(&device);
/// let state = cell.forward(Tensor::ones([4, 2], &device), &graph, None);
/// let states = cell.forward_sequence(Tensor::ones([4, 5, 2], &device), &graph, Some(state));
/// assert_eq!(states.dims(), [4, 5, 8]);
/// # Ok::<(), GraphError>(())
/// ```
#[derive(Module, Debug)]
pub struct Tgcn {
    /// The two convolutions, whose weights are `W0` and `W1`.
    pub convolutions: [Gcn; 2],
    /// The linear layer that computes the reset gate and the update gate, concatenated.
    pub gates: Linear,
    /// The linear layer that computes the candidate state.
    pub candidate: Linear,
    d_input: usize,
    d_hidden: usize,
}

impl Layer for Tgcn {
    const NAME: &'static str = "Tgcn";

    fn accepts(&self) -> Accepts {
        Accepts::edge_weights().on_one_node_set()
    }
}

impl RecurrentCell for Tgcn {
    fn widths(&self) -> [usize; 2] {
        [self.d_input, self.d_hidden]
    }

    fn hops_after(&self, _: usize) -> usize {
        // Only the input is convolved, so the reach does not grow with time.
        self.convolutions.len()
    }

    fn step_on(&self, call: &Call) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2> {
        let [first, second] = &self.convolutions;
        move |x, state| {
            let hidden: Tensor<2> = first.forward(x, call.edges());
            gru(
                second.forward(hidden, call.edges()),
                state,
                |z| call.term(z).linear(&self.gates).eval(),
                |z| call.term(z).linear(&self.candidate).eval(),
            )
        }
    }
}

impl PygKeys for Tgcn {
    const KEYS: Naming = Naming::UNCHANGED;
}
