//! The dense recurrent cells that some graph layers hold, with PyTorch's order of gates.

use burn::{
    nn::{Initializer, Linear},
    prelude::*,
};

use crate::{
    nn::{
        FeedForward,
        kit::{Init, LinearExt},
    },
    ops::{Activation, activate, nodewise, split_columns, zeros},
};

/// The two linear layers of a GRU or LSTM cell. Each computes all of the cell's gates, concatenated.
///
/// The gates are in PyTorch's order: reset, update and new for a GRU, and input, forget, cell and output for an LSTM.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct CellWeights {
    /// The linear layer applied to the input.
    pub input: Linear,
    /// The linear layer applied to the hidden state.
    pub hidden: Linear,
}

/// An LSTM's `[hidden, cell]`.
pub(crate) type LstmState = [Tensor<2>; 2];

impl CellWeights {
    pub(crate) fn gru(width: usize, bias: bool, device: &Device) -> Self {
        Self::new([width, width], 3, bias, device)
    }

    pub(crate) fn lstm(dims: [usize; 2], device: &Device) -> Self {
        Self::new(dims, 4, true, device)
    }

    fn new([d_input, d_hidden]: [usize; 2], gates: usize, bias: bool, device: &Device) -> Self {
        let max = (d_hidden as f64).sqrt().recip();
        let initializer = Initializer::Uniform { min: -max, max };
        let map = |width| Init::new(&initializer, device).linear([width, gates * d_hidden], bias);
        Self { input: map(d_input), hidden: map(d_hidden) }
    }

    fn d_hidden(&self) -> usize {
        self.hidden.d_input()
    }

    pub(crate) fn gru_step(&self, x: Tensor<2>, state: Tensor<2>) -> Tensor<2> {
        nodewise([x, state], self.d_hidden(), |[x, state]| {
            let [reset, update, new] = split_columns(FeedForward::forward(&self.input, x));
            let [own_reset, own_update, own_new] = split_columns(FeedForward::forward(&self.hidden, state.clone()));
            let new = tanh(new + sigmoid(reset + own_reset) * own_new);
            new.clone() + sigmoid(update + own_update) * (state - new)
        })
    }

    /// One LSTM step. `x` must have at least one row. A missing state is taken as zeros.
    pub(crate) fn lstm_step(&self, x: Tensor<2>, state: Option<LstmState>) -> LstmState {
        let [hidden, cell] = state.unwrap_or_else(|| [(); 2].map(|()| zeros([x.dims()[0], self.d_hidden()], &x)));
        let gates = FeedForward::forward(&self.input, x) + FeedForward::forward(&self.hidden, hidden);
        let [input, forget, new, output] = split_columns(gates);
        let cell = sigmoid(forget) * cell + sigmoid(input) * tanh(new);
        [sigmoid(output) * tanh(cell.clone()), cell]
    }
}

fn sigmoid(x: Tensor<2>) -> Tensor<2> {
    activate(x, Activation::Sigmoid)
}

fn tanh(x: Tensor<2>) -> Tensor<2> {
    activate(x, Activation::Tanh)
}
