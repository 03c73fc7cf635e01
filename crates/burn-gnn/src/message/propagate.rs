//! `propagate` and `map_edges`, and the reductions that `propagate` supports.

use std::sync::{Arc, OnceLock};

use burn::prelude::*;
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use super::{EdgeChunk, MessageInputs, sweep::Sweep};
use crate::{
    graph::{
        Edges, Graph, Index,
        chunks::{Chunk, Hubs, Order, Pieces},
    },
    ops::{
        Op, Reduce, concat_columns, gather, plus, scatter, softmax, split_columns, times, transcendental, zeros_from,
    },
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

impl Reductions {
    pub(crate) fn of(reductions: impl IntoIterator<Item = Reduce>) -> Self {
        Self(reductions.into_iter().map(Into::into).collect())
    }
}

impl MessageReduce {
    /// Whether the results of the pieces of a hub (a target whose edges span several chunks) simply add up.
    fn is_linear(self) -> bool {
        matches!(self, Self::Plain(reduce) if reduce.is_linear())
    }

    /// Reduces the messages of one chunk. A mean is returned as a sum, to be divided later. For a piece that is to be
    /// merged, a second row holds the merge weights: the number of ties for a max or a min, and the log-sum-exp of the
    /// scores for a softmax.
    fn partial(
        self,
        messages: Tensor<2>,
        edge_weights: Option<Tensor<2>>,
        groups: &Index,
        is_merged: bool,
    ) -> Tensor<2> {
        let sum = |values| scatter(values, groups, Reduce::Sum);
        let [scores, values] = match self {
            Self::ScoredSoftmax => {
                let width = messages.dims()[1];
                assert!(
                    width.is_multiple_of(2),
                    "propagate: ScoredSoftmax needs a score for each value, so the message width must be even, \
                     but it is {width}"
                );
                split_columns(messages)
            }
            _ => [messages.clone(), messages],
        };
        // An edge's weight scales its value, but never its softmax score.
        let values = edge_weights.into_iter().fold(values, times);
        let scores = if let Self::Plain(_) = self { values.clone() } else { scores };
        let result = match self {
            _ if self.is_linear() => sum(values),
            Self::Plain(reduce) => scatter(values, groups, reduce),
            _ => sum(softmax(scores.clone(), groups) * values),
        };
        if !is_merged {
            return result;
        }
        let constant = scores.clone().without_autodiff();
        let weight = if self.is_linear() {
            result.clone().without_autodiff().zeros_like()
        } else if let Self::Plain(_) = self {
            sum(indicator(constant, gather(result.clone().without_autodiff(), groups)))
        } else {
            let greatest = scatter(constant, groups, Reduce::Max);
            let total = sum(transcendental(scores - gather(greatest.clone(), groups), Tensor::exp));
            transcendental(total, Tensor::log) + greatest
        };
        Tensor::cat(vec![result, weight], 0)
    }

    /// Merges the results of the pieces into one row for each hub.
    fn merge(self, results: Tensor<2>, weights: Tensor<2>, hubs: &Index) -> Tensor<2> {
        if self.is_linear() {
            return scatter(results, hubs, Reduce::Sum);
        }
        let Self::Plain(reduce) = self else {
            return scatter(softmax(weights, hubs) * results, hubs, Reduce::Sum);
        };
        // Each piece's share of the gradient is proportional to how many of its messages tie for the max or min.
        let (mut op, hubs, counts) = (Op::default(), hubs.clone(), weights.without_autodiff());
        let (results, slot) = op.input(results);
        let extreme = scatter(results.clone(), &hubs, reduce);
        op.finish(extreme.clone(), extreme.dims(), move |grad, grads| {
            let ties = indicator(results, gather(extreme, &hubs)) * counts;
            let all_ties = scatter(ties.clone(), &hubs, Reduce::Sum).clamp_min(1.0);
            grads.set(slot, || gather(grad / all_ties, &hubs) * ties);
        })
    }
}

/// Turns a result whose pieces are [kept](Pieces::Kept) into one with a row for each target.
fn merge_hubs(partials: Tensor<2>, reductions: &[MessageReduce], hubs: &Hubs) -> Tensor<2> {
    let (targets, count) = (hubs.targets.bound(), hubs.of_pieces.len());
    let pieces = partials.clone().narrow(0, targets, 2 * count);
    let merge = |(reduce, own): (&MessageReduce, Tensor<2>)| {
        reduce.merge(own.clone().narrow(0, 0, count), own.narrow(0, count, count), &hubs.of_pieces)
    };
    let merged = concat_columns(reductions.iter().zip(pieces.chunk(reductions.len(), 1)).map(merge).collect());
    // No chunk has written the hubs' own rows, so they are still zero.
    plus(scatter(merged, &hubs.targets, Reduce::Sum), partials.narrow(0, 0, targets))
}

/// One where the two are equal, and otherwise zero.
fn indicator(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    a.zeros_like().mask_fill(a.equal(b), 1.0)
}

impl Edges {
    /// Runs message passing with a custom message function, as [`Graph::propagate`] does, on edges that have values.
    ///
    /// Edge weights multiply the messages, after any softmax. The closure must read any edge features, which it gets
    /// from [`EdgeChunk::features`].
    #[track_caller]
    pub fn propagate<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        reduce: impl Into<Reductions>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        let (graph, Reductions(reductions)) = (self.graph(), reduce.into());
        assert!(
            reductions.len() == 1 || !reductions.contains(&MessageReduce::ScoredSoftmax),
            "propagate: ScoredSoftmax cannot be combined with other reductions"
        );
        let sweep = Sweep::new("propagate", self, module, inputs.into());
        let plan = sweep.plan(Order::ByTarget);
        let hubs = plan.hubs.clone().filter(|_| !reductions.iter().all(|reduce| reduce.is_linear()));
        let pieces = if hubs.is_some() { Pieces::Kept } else { Pieces::Added };
        let (each, dtype) = (reductions.clone(), Arc::new(OnceLock::new()));
        let of_messages = dtype.clone();
        let partials = sweep.run(plan, pieces, message, move |messages, weights, chunk| {
            let is_merged = pieces == Pieces::Kept && chunk.is_some_and(Chunk::is_piece_of_hub);
            let groups = &match chunk {
                Some(chunk) => chunk.target_groups(),
                None => Index::new(1, [0], &messages.device()).expect("zero is below one"),
            };
            // The undivided sum of a mean, or the partial sum of a hub, may overflow half precision.
            let wide = working_dtype(*of_messages.get_or_init(|| messages.dtype()));
            let messages = messages.cast(wide);
            concat_columns(
                each.iter()
                    .map(|reduce| reduce.partial(messages.clone(), weights.clone(), groups, is_merged))
                    .collect(),
            )
        });
        let dtype = *dtype.get().expect("a sweep has at least one chunk");
        if partials.dims().contains(&0) {
            return zeros_from([graph.num_targets(), partials.dims()[1]], [partials]).cast(dtype);
        }
        let results = match hubs {
            Some(hubs) => merge_hubs(partials, &reductions, &hubs),
            None => partials,
        };
        let mean = MessageReduce::from(Reduce::Mean);
        if !reductions.contains(&mean) {
            return results.cast(dtype);
        }
        let shares = graph.inverse_degrees(results.dtype());
        let blocks = if reductions.len() == 1 { vec![results] } else { results.chunk(reductions.len(), 1) };
        let divide = |(reduce, block): (_, Tensor<2>)| if reduce == mean { block * shares.clone() } else { block };
        concat_columns(reductions.into_iter().zip(blocks).map(divide).collect()).cast(dtype)
    }

    /// Computes a message for each edge without aggregating, as [`Graph::map_edges`] does, on edges that have values.
    ///
    /// Edge weights multiply the messages. The closure must read any edge features, which it gets from
    /// [`EdgeChunk::features`].
    #[track_caller]
    pub fn map_edges<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        let sweep = Sweep::new("map_edges", self, module, inputs.into());
        let plan = sweep.plan(Order::AsGiven);
        sweep.run(plan, Pieces::Added, message, |messages, weights, _| weights.into_iter().fold(messages, times))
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
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        Edges::from(self).propagate(module, inputs, reduce, message)
    }

    /// Computes a message for each edge as [`propagate`](Self::propagate) does, but does not aggregate them. The result
    /// is `[edges, width]`, in the graph's edge order.
    #[track_caller]
    pub fn map_edges<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        Edges::from(self).map_edges(module, inputs, message)
    }
}
