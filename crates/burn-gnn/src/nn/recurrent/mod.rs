//! Gated recurrent units on graphs. The cells differ only in the maps inside their gates.

mod dcrnn;
mod gconv_gru;
mod tgcn;

use burn::prelude::*;
pub use dcrnn::{Dcrnn, DcrnnConfig};
pub use gconv_gru::{GConvGru, GConvGruConfig};
pub use tgcn::{Tgcn, TgcnConfig};

use crate::{
    graph::{Edges, Graph},
    memory,
    ops::{Activation, concat_columns, epilogue, map_rows, nodewise, split_columns, times, zeros_from, zeros_in},
    shape::{as_matrix, expect_device, expect_size, reshaped},
};

trait Cell: Module {
    const NAME: &'static str;

    /// `[d_input, d_hidden]`.
    fn widths(&self) -> [usize; 2];

    /// The step from `(x, state)` to the next state, with what all steps on these edges share.
    /// Panics if this many steps of time read more of the graph than a sampled neighbourhood has.
    #[track_caller]
    fn expect_reach(&self, graph: &Graph, steps: usize);

    fn on(&self, edges: &Edges) -> impl Fn(Tensor<2>, Tensor<2>) -> Tensor<2>;

    #[track_caller]
    fn step(&self, x: Tensor<2>, edges: &Edges, state: Option<Tensor<2>>) -> Tensor<2> {
        let _phase = memory::layer(Self::NAME, self);
        let state = self.first_state(&x, edges, state);
        self.expect_reach(edges.graph(), 1);
        self.on(edges)(x, state)
    }

    #[track_caller]
    fn sequence(&self, x: Tensor<3>, edges: &Edges, state: Option<Tensor<2>>) -> Tensor<3> {
        let _phase = memory::layer(Self::NAME, self);
        let mut state = self.first_state(&x, edges, state);
        let [nodes, time, _] = x.dims();
        self.expect_reach(edges.graph(), time);
        let (x, dims) = (as_matrix(x), [nodes, time, state.dims()[1]]);
        if time == 0 {
            return reshaped(zeros_from([nodes, 0], [x, state]), dims);
        }
        let (step, mut states) = (self.on(edges), Vec::with_capacity(time));
        for x in split(x, time) {
            state = step(x, state);
            states.push(state.clone());
        }
        reshaped(concat_columns(states), dims)
    }

    /// Checks the arguments, and gives the state or else zeros.
    #[track_caller]
    fn first_state<const D: usize>(&self, x: &Tensor<D>, edges: &Edges, state: Option<Tensor<2>>) -> Tensor<2> {
        let (name, graph, [d_input, d_hidden]) = (Self::NAME, edges.graph(), self.widths());
        let nodes = graph.num_targets();
        edges.expect_square(name);
        edges.expect_plain_weights(name);
        let dims = x.dims();
        expect_size(name, "x", &dims, 0, nodes, "one row per node");
        expect_size(name, "x", &dims, D - 1, d_input, "the layer's input width");
        expect_device(name, "x", &x.device(), graph.device());
        let Some(state) = state else {
            return zeros_in([nodes, d_hidden], x.dtype(), graph.device());
        };
        let dims = state.dims();
        expect_size(name, "state", &dims, 0, nodes, "one row per node");
        expect_size(name, "state", &dims, 1, d_hidden, "the layer's `d_hidden`");
        expect_device(name, "state", &state.device(), graph.device());
        map_rows(state, d_hidden, |state| state.cast(x.dtype()))
    }
}

/// One step, where `gates` gives the reset gate and then the update gate, both before the sigmoid.
fn gru(
    x: Tensor<2>,
    state: Tensor<2>,
    gates: impl FnOnce(Tensor<2>) -> Tensor<2>,
    candidate: impl FnOnce(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let width = state.dims()[1];
    let gates = gates(concat_columns(vec![x.clone(), state.clone()]));
    let gates = epilogue(gates, None, Activation::Sigmoid, 0.0);
    let [reset, update] = split_columns(gates);
    let candidate = candidate(concat_columns(vec![x, times(state.clone(), reset)]));
    let candidate = epilogue(candidate, None, Activation::Tanh, 0.0);
    nodewise([state, update, candidate], width, |[state, update, candidate]| {
        candidate.clone() + update * (state - candidate)
    })
}

fn columns(x: &Tensor<2>, start: usize, width: usize) -> Tensor<2> {
    map_rows(x.clone(), width, |x| x.narrow(1, start, width))
}

/// Equal runs of columns. A slice's gradient is as large as what it was cut from, so cutting by
/// halves keeps backward from taking time in the square of the count.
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
