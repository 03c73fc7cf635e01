//! One propagation step, for the layers that aggregate features without transforming them.

use burn::prelude::*;

use crate::{
    nn::{
        Epilogue,
        kit::{Call, Term},
    },
    ops::{Reduce, aggregate, aggregate_normalized_with_dropout},
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Smoothing {
    pub normalize: bool,
    pub self_loops: bool,
}

impl Smoothing {
    #[track_caller]
    pub fn hop(self, x: Term) -> Tensor<2> {
        let sum = if self.normalize { x.aggregate_normalized(self.loop_weight()) } else { x.aggregate(Reduce::Sum) };
        sum.eval()
    }

    /// A propagation step with dropout on the edge weights, after any normalisation.
    #[track_caller]
    pub fn hop_with_dropout(self, call: &Call, x: Tensor<2>, dropout: &Epilogue) -> Tensor<2> {
        if dropout.dropout() == 0.0 || x.dims().contains(&0) {
            self.hop(call.term(x))
        } else if self.normalize {
            aggregate_normalized_with_dropout(x, call.edges(), self.loop_weight(), &dropout.op())
        } else {
            let weights = dropout.op().apply_beside(call.edges().weights_or_ones(&x), &x);
            aggregate(x, call.graph().weighted(weights), Reduce::Sum)
        }
    }

    fn loop_weight(self) -> Option<f64> {
        self.self_loops.then_some(1.0)
    }
}
