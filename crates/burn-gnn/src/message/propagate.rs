//! `propagate`, `propagate_many` and `map_edges`, and the reductions that `propagate` supports.

use std::{any::TypeId, sync::Arc};

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    EdgeChunk, Message, MessageInputs, Messages, body::MessageFn, statistics::sweep_with_statistics, sweep::Caller,
};
use crate::{
    graph::{Edges, Graph, chunks::Order},
    ops::{Reduce, concat_columns, split_columns},
};

/// How [`Graph::propagate`] aggregates the incoming messages of a node. A [`Reduce`] converts into this type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MessageReduce {
    /// A sum, mean, max or min.
    Plain(Reduce),
    /// Softmax aggregation: for each feature, the sum of the messages weighted by their own softmax over the node's
    /// incoming edges.
    Softmax,
    /// Softmax aggregation with separate scores. The first half of each message holds the scores, and their softmax
    /// weights the values in the second half. The result has half the width of a message. This reduction cannot be
    /// combined with others.
    ScoredSoftmax,
}

impl From<Reduce> for MessageReduce {
    fn from(reduce: Reduce) -> Self {
        Self::Plain(reduce)
    }
}

/// The reductions of [`Graph::propagate`]: either a single [`Reduce`] or [`MessageReduce`], or an array of them. The
/// results of several reductions are concatenated along the feature axis.
#[derive(Debug, Clone)]
pub struct Reductions(Vec<MessageReduce>);

impl<R: Into<MessageReduce>> From<R> for Reductions {
    fn from(reduce: R) -> Self {
        Self(vec![reduce.into()])
    }
}

impl<R: Into<MessageReduce>, const N: usize> From<[R; N]> for Reductions {
    fn from(reductions: [R; N]) -> Self {
        const { assert!(N > 0, "give at least one reduction") };
        Self(reductions.map(Into::into).into())
    }
}

impl MessageReduce {
    fn of(self, messages: Tensor<2>) -> Message<2> {
        match self {
            Self::Plain(reduce) => Message::reduced(messages, reduce),
            Self::Softmax => Message::attended(messages.clone(), messages, 0.0),
            Self::ScoredSoftmax => {
                let width = messages.dims()[1];
                assert!(
                    width.is_multiple_of(2),
                    "propagate: ScoredSoftmax needs a score for each value, so the message width must be even, \
                     but it is {width}"
                );
                let [scores, values] = split_columns(messages);
                Message::attended(scores, values, 0.0)
            }
        }
    }
}

impl Edges {
    /// Runs message passing with a custom message function, as [`Graph::propagate`] does, on edges that have values.
    ///
    /// Edge weights multiply the messages, after any softmax. The closure must read any edge features and relations,
    /// which it gets from [`EdgeChunk::features`] and [`EdgeChunk::relations`].
    #[track_caller]
    pub fn propagate<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        reduce: impl Into<Reductions>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + Sync + 'static,
    ) -> Tensor<2> {
        let Reductions(reductions) = reduce.into();
        assert!(
            reductions.len() == 1 || !reductions.contains(&MessageReduce::ScoredSoftmax),
            "propagate: ScoredSoftmax cannot be combined with other reductions"
        );
        let outputs = self.sweep(("propagate", Order::ByTarget), module, &inputs.into(), move |module, chunk| {
            let messages = message(module, chunk);
            Vec::from_iter(reductions.iter().map(|reduce| reduce.of(messages.clone())))
        });
        concat_columns(outputs)
    }

    /// Computes several outputs in one pass, as [`Graph::propagate_many`] does, on edges that have values.
    ///
    /// Edge weights multiply every message, after any softmax. The closure must read any edge features and relations.
    #[track_caller]
    pub fn propagate_many<M: Module + 'static, R: Messages>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> R + Send + Sync + 'static,
    ) -> R::Outputs {
        self.sweep(("propagate_many", Order::ByTarget), module, &inputs.into(), message)
    }

    /// Computes a message for each edge without aggregating, as [`Graph::map_edges`] does, on edges that have values.
    ///
    /// Edge weights multiply the messages. The closure must read any edge features and relations.
    #[track_caller]
    pub fn map_edges<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + Sync + 'static,
    ) -> Tensor<2> {
        self.sweep(("map_edges", Order::AsGiven), module, &inputs.into(), move |module, chunk| {
            Message::per_edge(message(module, chunk))
        })
    }

    #[track_caller]
    fn sweep<M: Module + 'static, R: Messages, F: Fn(&M, &EdgeChunk) -> R + Send + Sync + 'static>(
        &self,
        (operation, order): (&'static str, Order),
        module: &M,
        inputs: &MessageInputs,
        message: F,
    ) -> R::Outputs {
        let caller = Caller { operation, closure: TypeId::of::<F>(), order };
        let message: MessageFn<M> = Arc::new(move |module, chunk| message(module, chunk).into_parts());
        R::assemble(sweep_with_statistics(caller, self, module, inputs, &message))
    }
}

impl Graph {
    /// Runs message passing with a custom message function, in bounded memory. The closure `message` computes a message
    /// for each edge, and `reduce` aggregates the messages at each target node.
    ///
    /// The closure runs on one chunk of edges at a time, and runs again in the backward pass. Gradients flow to
    /// `inputs` and to the parameters of `module`. If there is no module, pass `&None::<Mlp>`. The
    /// [`message`](crate::message) module lists the rules that the closure must follow.
    ///
    /// # Shapes
    ///
    /// - the closure's result: `[edges in the chunk, width]`
    /// - output: `[targets, width]` for each reduction, concatenated along the feature axis
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::prelude::*;
    /// # let device = Device::flex().autodiff();
    /// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
    /// let (mlp, x) = (MlpConfig::new(vec![3, 16, 8]).init(&device), Tensor::ones([4, 3], &device));
    /// let y = graph.propagate(&mlp, x, Reduce::Max, |mlp, e| mlp.forward(e.source() - e.target()));
    /// assert_eq!(y.dims(), [4, 8]);
    /// # Ok::<(), GraphError>(())
    /// ```
    #[track_caller]
    pub fn propagate<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        reduce: impl Into<Reductions>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + Sync + 'static,
    ) -> Tensor<2> {
        Edges::from(self).propagate(module, inputs, reduce, message)
    }

    /// Like [`propagate`](Self::propagate), for a closure that returns one or more [`Message`]s. Each may have any rank,
    /// and says whether it is aggregated, weighted by attention, or kept for each edge. All outputs come from one pass
    /// over the edges.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use burn_gnn::{message::*, prelude::*};
    /// # let device = Device::flex().autodiff();
    /// let graph = Graph::from_edges(4, [(0, 1), (1, 2), (3, 2)], &device)?;
    /// let (scalars, vectors) = (Tensor::ones([4, 8], &device), Tensor::ones([4, 3, 8], &device));
    /// let inputs = MessageInputs::from(scalars).with_node_vectors(vectors);
    /// let mlp = MlpConfig::new(vec![8, 8]).init(&device);
    /// let (vectors, gates) = graph.propagate_many(&mlp, inputs, |mlp, e| {
    ///     let gates = mlp.forward(e.source() + e.target());
    ///     let vectors = e.source_vectors(0) * gates.clone().unsqueeze_dim(1);
    ///     (Message::reduced(vectors, Reduce::Sum), Message::per_edge(gates))
    /// });
    /// assert_eq!((vectors.dims(), gates.dims()), ([4, 3, 8], [3, 8]));
    /// # Ok::<(), GraphError>(())
    /// ```
    #[track_caller]
    pub fn propagate_many<M: Module + 'static, R: Messages>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> R + Send + Sync + 'static,
    ) -> R::Outputs {
        Edges::from(self).propagate_many(module, inputs, message)
    }

    /// Computes a message for each edge as [`propagate`](Self::propagate) does, but does not aggregate them. The result
    /// is `[edges, width]`, in the graph's edge order.
    #[track_caller]
    pub fn map_edges<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + Sync + 'static,
    ) -> Tensor<2> {
        Edges::from(self).map_edges(module, inputs, message)
    }
}
