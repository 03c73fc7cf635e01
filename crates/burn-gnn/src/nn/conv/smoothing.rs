//! One hop of the layers that spread features without mapping them.

use burn::prelude::*;

use crate::{
    graph::Edges,
    ops::{Reduce, Tail, aggregate, aggregate_normalized_then, aggregate_normalized_thinned},
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Smoothing {
    pub layer: &'static str,
    pub normalize: bool,
    pub self_loops: bool,
}

impl Smoothing {
    #[track_caller]
    pub fn hop(self, x: Tensor<2>, edges: &Edges) -> Tensor<2> {
        match self.normalize {
            true => aggregate_normalized_then(self.layer, x, edges, self.loop_weight(), Tail::NONE),
            false => aggregate(x, edges, Reduce::Sum),
        }
    }

    /// A hop in which dropout acts on each edge's final weight.
    #[track_caller]
    pub fn thinned_hop(self, x: Tensor<2>, edges: &Edges, dropout: Tail) -> Tensor<2> {
        if dropout.dropout == 0.0 || x.dims().contains(&0) {
            self.hop(x, edges)
        } else if self.normalize {
            aggregate_normalized_thinned(x, edges, self.loop_weight(), &dropout)
        } else {
            let weights = dropout.apply_beside(edges.weights_or_ones(&x), &x);
            aggregate(x, edges.graph().weighted(weights), Reduce::Sum)
        }
    }

    fn loop_weight(self) -> Option<f64> {
        self.self_loops.then_some(1.0)
    }
}
