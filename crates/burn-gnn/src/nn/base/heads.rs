//! Multi-head attention, which the attention layers share.

use std::cell::OnceCell;

use burn::{module::Param, prelude::*};

use super::{
    call::{Call, Layer},
    epilogue::Epilogue,
    init::Init,
    layer::NodeFeatures,
    term::Term,
};
use crate::{
    graph::Edges,
    ops::{Attention, AttentionWeights, ByHead, attend_by_head, head_dots, map_rows},
    reflect::hint::Hint,
    shape::{as_matrix, reshaped},
};

/// A layer that can also return its attention weights.
pub trait AttentionLayer: Layer {
    /// Computes the layer's output, calling [`Heads::attend`] once. Implement the layer's `forward` as
    /// `self.attend(&self.begin(edges), x.into())`.
    #[track_caller]
    fn attend(&self, call: &Call, x: NodeFeatures) -> Tensor<2>;

    /// Applies the layer like `forward`, and also returns the attention weights.
    #[track_caller]
    fn forward_with_attention(
        &self,
        x: impl Into<NodeFeatures>,
        edges: impl Into<Edges>,
    ) -> (Tensor<2>, AttentionWeights) {
        let mut call = self.begin(edges);
        call.attention = Some(OnceCell::new());
        let output = self.attend(&call, x.into());
        let Some(weights) = call.attention.take().and_then(OnceCell::into_inner) else {
            panic!("{} has no attention weights to return, since it did not call `Heads::attend`", Self::NAME)
        };
        (output, weights)
    }
}

/// The heads of an attention layer, and the dropout of their attention weights.
///
/// Its methods take matrices in which the features of all heads are concatenated: `[nodes, heads * width]`.
#[derive(Module, Debug)]
pub struct Heads {
    pub(crate) count: usize,
    pub(crate) width: usize,
    concat: bool,
    pub(crate) dropout: Epilogue,
    /// The number of heads and the width of the output.
    sizes: Hint,
}

impl Heads {
    /// Creates `count` heads of `width` features each. Their outputs are concatenated if `concat` is set, and averaged
    /// otherwise. `dropout` is the dropout probability of the attention weights.
    ///
    /// # Panics
    ///
    /// If `count` or `width` is zero. The message starts with `layer`.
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
            dropout: Init::on(device).dropout(dropout),
        }
    }

    /// The number of heads.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of features of all heads together, `count * width`.
    pub fn d_inner(&self) -> usize {
        self.count * self.width
    }

    /// The width of the output of [`attend`](Self::attend).
    pub fn d_output(&self) -> usize {
        if self.concat { self.d_inner() } else { self.width }
    }

    /// Computes the dot product of each head's features with that head's row of `vectors`, which has shape
    /// `[heads, width]`. The result has shape `[rows, heads]`.
    pub fn dot(&self, x: Tensor<2>, vectors: &Param<Tensor<2>>) -> Tensor<2> {
        head_dots(x, vectors.val())
    }

    /// GATv2's scores, `vectors . leaky_relu(values[j] + queries[i])`.
    #[track_caller]
    pub fn gatv2_scores(&self, queries: Tensor<2>, vectors: &Param<Tensor<2>>, negative_slope: f64) -> Attention {
        Attention::gatv2_of(self.by_head(queries), vectors.val(), negative_slope)
    }

    /// The Transformer's scores, `keys[j] . queries[i] / sqrt(width)`.
    pub fn dot_product_scores(&self, keys: Tensor<2>, queries: Tensor<2>) -> Attention {
        Attention::dot_of(self.by_head(keys), self.by_head(queries))
    }

    /// Takes the softmax of the scores over each target's incoming edges, applies attention dropout, and sums the
    /// sources' `values` with the resulting weights. See [`attend`](crate::ops::attend).
    #[track_caller]
    pub fn attend<'a>(&self, call: &'a Call, scores: Attention, values: Tensor<2>) -> Term<'a> {
        call.term(self.attend_over(call.edges(), scores, values, call.attention.as_ref()))
    }

    #[track_caller]
    pub(crate) fn attend_over(
        &self,
        edges: &Edges,
        scores: Attention,
        values: Tensor<2>,
        weights: Option<&OnceCell<AttentionWeights>>,
    ) -> Tensor<2> {
        self.combine(attend_by_head(self.by_head(values), edges, scores.with_dropout(self.dropout.dropout()), weights))
    }

    /// Concatenates or averages the heads' results, as configured.
    pub(crate) fn combine(&self, x: Tensor<2>) -> Tensor<2> {
        if self.concat || self.count == 1 {
            return x;
        }
        let by_head = [x.dims()[0], self.count, self.width];
        map_rows(x, self.width, |x| as_matrix(reshaped(x, by_head).mean_dim(1)))
    }

    fn by_head(&self, x: Tensor<2>) -> ByHead {
        ByHead::new(x, [self.count, self.width])
    }
}
