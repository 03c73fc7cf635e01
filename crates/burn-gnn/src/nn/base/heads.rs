//! What the attention layers share.

use burn::prelude::*;

use crate::{
    graph::Edges,
    nn::Epilogue,
    ops::{Activation, Attention, AttentionWeights, ByHead, EpilogueOp, attend_side_by_side, map_rows},
    reflect::hint::Hint,
    shape::{as_matrix, reshaped},
};

/// Where to leave the attention weights, if they are asked for.
pub(crate) type Wanted<'a> = Option<&'a mut Option<AttentionWeights>>;

pub(crate) fn with_weights(forward: impl FnOnce(Wanted) -> Tensor<2>) -> (Tensor<2>, AttentionWeights) {
    let mut weights = None;
    (forward(Some(&mut weights)), weights.expect("the layer leaves its weights"))
}

/// The heads of a layer, and the dropout of their weights.
#[derive(Module, Debug)]
pub(crate) struct Heads {
    pub count: usize,
    pub width: usize,
    concat: bool,
    dropout: Epilogue,
    /// The count, and the width of the output.
    sizes: Hint,
}

impl Heads {
    #[track_caller]
    pub fn new(layer: &str, [count, width]: [usize; 2], concat: bool, dropout: f64, device: &Device) -> Self {
        assert!(
            count * width > 0,
            "{layer}: `heads` is {count} and `d_output` is {width}, but both must be at least 1"
        );
        Self {
            count,
            width,
            concat,
            sizes: Hint::of([count, if concat { count * width } else { width }]),
            dropout: Epilogue::on(device, Activation::Identity, dropout),
        }
    }

    /// The width of all heads side by side.
    pub fn inner(&self) -> usize {
        self.count * self.width
    }

    /// The width of the layer's output.
    pub fn outer(&self) -> usize {
        if self.concat { self.inner() } else { self.width }
    }

    pub fn dropout(&self) -> EpilogueOp {
        self.dropout.op()
    }

    pub fn split(&self, x: Tensor<2>) -> Tensor<3> {
        let rows = x.dims()[0];
        reshaped(x, [rows, self.count, self.width])
    }

    pub fn view(&self, x: Tensor<2>) -> ByHead {
        ByHead::new(x, [self.count, self.width])
    }

    /// Heads that lie side by side, as the layer outputs them.
    pub fn join(&self, x: Tensor<2>) -> Tensor<2> {
        if self.concat || self.count == 1 {
            return x;
        }
        map_rows(x, self.width, |x| as_matrix(self.split(x).mean_dim(1)))
    }

    #[track_caller]
    pub fn attend(&self, values: Tensor<2>, edges: &Edges, attention: Attention, wanted: Wanted) -> Tensor<2> {
        let attention = attention.with_dropout(self.dropout().dropout);
        self.join(attend_side_by_side(self.view(values), edges, attention, wanted))
    }
}

/// The settings of a layer's self-loops and edge features.
pub(crate) fn with_edge_terms(
    attention: Attention,
    self_loops: bool,
    loop_feature: Option<f64>,
    projection: Option<Tensor<2>>,
) -> Attention {
    let attention = loop_feature
        .into_iter()
        .fold(attention.with_self_loops(self_loops), Attention::with_loop_feature);
    projection.into_iter().fold(attention, Attention::with_edge_projection)
}
