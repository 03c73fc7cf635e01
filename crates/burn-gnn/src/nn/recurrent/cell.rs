//! Gated recurrent units on graphs. The cells differ only in the transformations inside their gates.

use burn::prelude::*;

use crate::{
    graph::{Edges, expect_hops},
    nn::kit::{Call, Layer},
    ops::{Activation, activate, concat_columns, map_rows, nodewise, split_columns, times, zeros_from, zeros_in},
    shape::{as_matrix, expect_device, expect_size, reshaped},
};

/// A recurrent cell on a graph, which keeps a state for each node.
pub trait RecurrentCell: Layer {
    /// The numbers of input and hidden features, `[d_input, d_hidden]`.
    fn widths(&self) -> [usize; 2];

    /// The number of hops that the state depends on after this many time steps.
    fn hops_after(&self, steps: usize) -> usize;

    /// Returns the function that maps `(x, state)` to the next state. It is called once per sequence, so it can
    /// precompute whatever all time steps on these edges share.
    fn step_on(&self, call: &Call) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2>;

    /// Runs one time step, and returns the new state. If `state` is `None`, the initial state is zero.
    #[track_caller]
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>, state: Option<Tensor<2>>) -> Tensor<2> {
        let call = self.begin(edges);
        let state = first_state(self, &call, &x, 1, state);
        self.step_on(&call)(x, state)
    }

    /// Runs the cell over a sequence `x` of shape `[nodes, time, d_input]`, and returns the state after each time step,
    /// of shape `[nodes, time, d_hidden]`. If `state` is `None`, the initial state is zero.
    #[track_caller]
    fn forward_sequence(&self, x: Tensor<3>, edges: impl Into<Edges>, state: Option<Tensor<2>>) -> Tensor<3> {
        let call = self.begin(edges);
        let [nodes, time, _] = x.dims();
        let mut state = first_state(self, &call, &x, time, state);
        let (x, dims) = (as_matrix(x), [nodes, time, state.dims()[1]]);
        if time == 0 {
            return reshaped(zeros_from([nodes, 0], [x, state]), dims);
        }
        let (step, mut states) = (self.step_on(&call), Vec::with_capacity(time));
        for x in split(x, time) {
            state = step(x, state);
            states.push(state.clone());
        }
        reshaped(concat_columns(states), dims)
    }
}

/// Checks the arguments, and returns the given state or zeros.
#[track_caller]
fn first_state<C: RecurrentCell, const D: usize>(
    cell: &C,
    call: &Call,
    x: &Tensor<D>,
    steps: usize,
    state: Option<Tensor<2>>,
) -> Tensor<2> {
    let (graph, [d_input, d_hidden]) = (call.graph(), cell.widths());
    expect_size(C::NAME, "x", &x.dims(), 0, graph.num_targets(), "one row per node");
    expect_size(C::NAME, "x", &x.dims(), D - 1, d_input, "the layer's input width");
    expect_device(C::NAME, "x", &x.device(), graph.device());
    expect_hops(graph.topology(), C::NAME, cell.hops_after(steps));
    let Some(state) = state else {
        return zeros_in([graph.num_targets(), d_hidden], x.dtype(), graph.device());
    };
    let state = call.per_target("state", state).eval();
    expect_size(C::NAME, "state", &state.dims(), 1, d_hidden, "the layer's `d_hidden`");
    map_rows(state, d_hidden, |state| state.cast(x.dtype()))
}

/// One GRU step. `gates` returns the logits of the reset gate and the update gate, concatenated in that order.
pub(crate) fn gru(
    x: Tensor<2>,
    state: Tensor<2>,
    gates: impl FnOnce(Tensor<2>) -> Tensor<2>,
    candidate: impl FnOnce(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let width = state.dims()[1];
    let gates = activate(gates(concat_columns(vec![x.clone(), state.clone()])), Activation::Sigmoid);
    let [reset, update] = split_columns(gates);
    let candidate = candidate(concat_columns(vec![x, times(state.clone(), reset)]));
    let candidate = activate(candidate, Activation::Tanh);
    nodewise([state, update, candidate], width, |[state, update, candidate]| {
        candidate.clone() + update * (state - candidate)
    })
}

fn columns(x: &Tensor<2>, start: usize, width: usize) -> Tensor<2> {
    map_rows(x.clone(), width, |x| x.narrow(1, start, width))
}

/// Splits the columns into `count` equal parts. A slice's gradient is as large as the tensor that it was cut from, so
/// splitting recursively in halves keeps the backward pass from being quadratic in `count`.
fn split(x: Tensor<2>, count: usize) -> Vec<Tensor<2>> {
    if count == 1 {
        return vec![x];
    }
    let (width, half) = (x.dims()[1] / count, count / 2);
    [(0, half), (half, count - half)]
        .into_iter()
        .flat_map(|(first, count)| split(columns(&x, first * width, count * width), count))
        .collect()
}
