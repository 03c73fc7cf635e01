use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use super::{Cell, gru};
use crate::{
    graph::{Edges, Graph, expect_hops},
    nn::{Gcn, GcnConfig, GraphLayer, base::linear},
    ops::{Activation, EpilogueOp},
};

/// The settings of a [`Tgcn`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct TgcnConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the state, and of both convolutions' outputs.
    pub d_hidden: usize,
    /// Whether to add a learned bias to the gates and the candidate. The convolutions have none.
    #[config(default = true)]
    pub bias: bool,
    /// How the parameters start out.
    #[config(default = "linear::GLOROT")]
    pub initializer: Initializer,
}

impl TgcnConfig {
    /// Makes the cell.
    #[track_caller]
    pub fn init(&self, device: &Device) -> Tgcn {
        let (d_input, d_hidden) = (self.d_input, self.d_hidden);
        let convolution = |width, activation| {
            GcnConfig::new(width, d_hidden)
                .with_bias(false)
                .with_activation(activation)
                .with_initializer(self.initializer.clone())
                .init(device)
        };
        let new = |width| linear::new([2 * d_hidden, width], self.bias, &self.initializer, device);
        Tgcn {
            convolutions: [convolution(d_input, Activation::Relu), convolution(d_hidden, Activation::Sigmoid)],
            gates: new(2 * d_hidden),
            candidate: new(d_hidden),
            d_input,
            d_hidden,
        }
    }
}

/// The cell of Zhao et al., [T-GCN: A Temporal Graph Convolutional Network for Traffic
/// Prediction](https://arxiv.org/abs/1811.05320).
///
/// ```text
/// f      = sigmoid(S relu(S x W0) W1)
/// [r, u] = sigmoid(gates([f, h]))
/// c      = tanh(candidate([f, r * h]))
/// h'     = u * h + (1 - u) * c
/// ```
///
/// `S` is the normalised sum of a [`Gcn`], with self-loops. Only the input crosses edges, as in the
/// paper; the authors' code convolves `[x, h]` once instead, so its weights do not fit this cell.
///
/// # Shapes
///
/// - x: `[nodes, d_input]`
/// - weights, if any: `[edges]`
/// - state and output: `[nodes, d_hidden]`
///
/// # Memory
///
/// Until backward, each step keeps about a dozen tensors of nodes by `d_hidden`.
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
    /// The convolutions by `W0` and `W1`.
    pub convolutions: [Gcn; 2],
    /// The map to the reset gate and, beside it, the update gate.
    pub gates: Linear,
    /// The map to the candidate state.
    pub candidate: Linear,
    d_input: usize,
    d_hidden: usize,
}

impl Tgcn {
    /// The state after one step. Without a `state`, it starts from zeros.
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>, state: Option<Tensor<2>>) -> Tensor<2> {
        self.step(x, &edges.into(), state)
    }

    /// The state after each step of `[nodes, time, d_input]`, as `[nodes, time, d_hidden]`.
    #[track_caller]
    pub fn forward_sequence(&self, x: Tensor<3>, edges: impl Into<Edges>, state: Option<Tensor<2>>) -> Tensor<3> {
        self.sequence(x, &edges.into(), state)
    }
}

impl Cell for Tgcn {
    const NAME: &'static str = "Tgcn";

    fn widths(&self) -> [usize; 2] {
        [self.d_input, self.d_hidden]
    }

    fn expect_reach(&self, graph: &Graph, _: usize) {
        expect_hops(graph.topology(), Self::NAME, self.convolutions.len());
    }

    fn on(&self, edges: &Edges) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2> {
        let [first, second] = &self.convolutions;
        move |x, state| {
            let hidden: Tensor<2> = first.forward(x, edges);
            gru(
                second.forward(hidden, edges),
                state,
                |z| linear::apply(Self::NAME, &self.gates, z, EpilogueOp::NONE),
                |z| linear::apply(Self::NAME, &self.candidate, z, EpilogueOp::NONE),
            )
        }
    }
}
