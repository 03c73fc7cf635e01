//! What a message function returns: one or more messages, each with the way in which it becomes an output.

use burn::prelude::*;

use crate::{
    ops::{Activation, EpilogueOp, Reduce},
    shape::{as_matrix, expect_size, reshaped},
};

/// A tensor with one row per edge of a chunk, and what [`Graph::propagate_many`](crate::graph::Graph::propagate_many)
/// does with it. The tensor may have any rank, and the output keeps all of its axes but the first.
#[derive(Debug, Clone)]
pub struct Message<const D: usize>(Part);

impl<const D: usize> Message<D> {
    /// Messages that are aggregated at their target nodes. The output is `[targets, ..]`.
    pub fn reduced(values: Tensor<D>, reduce: Reduce) -> Self {
        Self(Part::new(values, Use::Reduced(reduce)))
    }

    /// Attention: messages that are summed at their target nodes, weighted by the softmax of `scores` over each node's
    /// incoming edges. During training, each attention weight is dropped with the probability `dropout`.
    ///
    /// # Shapes
    ///
    /// - scores: `[edges, heads]`
    /// - values: `[edges, heads * channels]` or `[edges, heads, ..]`
    /// - output: `[targets, ..]`
    ///
    /// # Panics
    ///
    /// If the shapes disagree, or if `dropout` is not at least 0 and below 1.
    #[track_caller]
    pub fn attended(scores: Tensor<2>, values: Tensor<D>, dropout: f64) -> Self {
        EpilogueOp::check_settings(Activation::Identity, dropout);
        let ([_, heads], dims) = (scores.dims(), values.dims());
        expect_size("Message::attended", "scores", &scores.dims(), 0, dims[0], "as many rows as the values");
        let second_axis = dims.get(1).copied().unwrap_or(1);
        assert!(
            second_axis.is_multiple_of(heads),
            "Message::attended: `values` has shape {dims:?}, whose second axis cannot be divided among {heads} heads"
        );
        Self(Part::new(values, Use::Attended { scores, dropout }))
    }

    /// Values that are not aggregated, such as new edge features. The output is `[edges, ..]`, in the graph's edge
    /// order.
    pub fn per_edge(values: Tensor<D>) -> Self {
        Self(Part::new(values, Use::PerEdge))
    }
}

/// The result of a message function of [`Graph::propagate_many`](crate::graph::Graph::propagate_many): a [`Message`], a
/// tuple of up to four, or a `Vec` of them.
pub trait Messages {
    /// A tensor for each message, in the same arrangement.
    type Outputs;

    #[doc(hidden)]
    fn into_parts(self) -> Vec<Part>;

    #[doc(hidden)]
    fn assemble(outputs: Vec<Output>) -> Self::Outputs;
}

impl<const D: usize> Messages for Message<D> {
    type Outputs = Tensor<D>;

    fn into_parts(self) -> Vec<Part> {
        vec![self.0]
    }

    fn assemble(outputs: Vec<Output>) -> Tensor<D> {
        next(&mut outputs.into_iter())
    }
}

impl<const D: usize> Messages for Vec<Message<D>> {
    type Outputs = Vec<Tensor<D>>;

    fn into_parts(self) -> Vec<Part> {
        self.into_iter().map(|message| message.0).collect()
    }

    fn assemble(outputs: Vec<Output>) -> Vec<Tensor<D>> {
        outputs.into_iter().map(Output::into_tensor).collect()
    }
}

macro_rules! tuple_of_messages {
    ($($position:tt: $rank:ident),+) => {
        impl<$(const $rank: usize),+> Messages for ($(Message<$rank>),+) {
            type Outputs = ($(Tensor<$rank>),+);

            fn into_parts(self) -> Vec<Part> {
                vec![$((self.$position).0),+]
            }

            fn assemble(outputs: Vec<Output>) -> Self::Outputs {
                let mut outputs = outputs.into_iter();
                ($(next::<$rank>(&mut outputs)),+)
            }
        }
    };
}
tuple_of_messages!(0: A, 1: B);
tuple_of_messages!(0: A, 1: B, 2: C);
tuple_of_messages!(0: A, 1: B, 2: C, 3: D);

fn next<const D: usize>(outputs: &mut impl Iterator<Item = Output>) -> Tensor<D> {
    outputs.next().expect("each message has an output").into_tensor()
}

/// How a message becomes an output.
#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "it lives for one chunk")]
pub(super) enum Use {
    Reduced(Reduce),
    Attended {
        scores: Tensor<2>,
        dropout: f64,
    },
    PerEdge,
    /// One row, the sum over all edges. Edge weights do not apply.
    Total,
}

/// A [`Message`] without its rank in the type.
#[derive(Debug, Clone)]
pub struct Part {
    pub(super) values: Tensor<2>,
    /// The axes of the original tensor after the first.
    pub(super) row_shape: Vec<usize>,
    pub(super) usage: Use,
}

impl Part {
    pub(super) fn new<const D: usize>(values: Tensor<D>, usage: Use) -> Self {
        Self { row_shape: values.dims()[1..].to_vec(), values: as_matrix(values), usage }
    }
}

/// The output of a [`Part`].
#[derive(Debug)]
pub struct Output {
    pub(super) values: Tensor<2>,
    pub(super) row_shape: Vec<usize>,
}

impl Output {
    fn into_tensor<const D: usize>(self) -> Tensor<D> {
        let rows = self.values.dims()[0];
        let size = |axis: usize| axis.checked_sub(1).map_or(rows, |axis| self.row_shape[axis]);
        let dims: [usize; D] = std::array::from_fn(size);
        reshaped(self.values, dims)
    }
}
