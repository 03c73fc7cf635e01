//! One hop of the layers that spread features without mapping them.

use burn::prelude::*;

use crate::{
    graph::Edges,
    ops::{EpilogueOp, Reduce, aggregate, aggregate_normalized_with_dropout, aggregate_normalized_with_epilogue},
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
            true => aggregate_normalized_with_epilogue(self.layer, x, edges, self.loop_weight(), EpilogueOp::NONE),
            false => aggregate(x, edges, Reduce::Sum),
        }
    }

    /// A hop in which dropout acts on each edge's final weight.
    #[track_caller]
    pub fn thinned_hop(self, x: Tensor<2>, edges: &Edges, dropout: EpilogueOp) -> Tensor<2> {
        if dropout.dropout == 0.0 || x.dims().contains(&0) {
            self.hop(x, edges)
        } else if self.normalize {
            aggregate_normalized_with_dropout(x, edges, self.loop_weight(), &dropout)
        } else {
            let weights = dropout.apply_beside(edges.weights_or_ones(&x), &x);
            aggregate(x, edges.graph().weighted(weights), Reduce::Sum)
        }
    }

    fn loop_weight(self) -> Option<f64> {
        self.self_loops.then_some(1.0)
    }
}
