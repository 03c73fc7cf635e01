//! The two entry points, and the reductions of `propagate`.

use std::sync::{Arc, OnceLock};

use burn::prelude::*;
use burn_gnn_kernels::working_dtype;
use serde::{Deserialize, Serialize};

use super::{EdgeChunk, MessageInputs, sweep::Sweep};
use crate::{
    graph::{Edges, Graph, Index, chunks::Order},
    ops::{Op, Reduce, concat_columns, gather, scatter, softmax, split_columns, times, transcendental},
};

/// How the messages into a node are combined. A [`Reduce`] converts to this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MessageReduce {
    /// A sum, mean, max or min.
    Plain(Reduce),
    /// For each feature, the sum of the messages weighted by their own softmax.
    Softmax,
    /// The same, where the first half of each message holds the scores of the second half. The
    /// result is half as wide, and cannot be combined with other reductions.
    ScoredSoftmax,
}

impl From<Reduce> for MessageReduce {
    fn from(reduce: Reduce) -> Self {
        Self::Plain(reduce)
    }
}

/// One reduction or an array of them, whose results lie side by side.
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
    /// Whether merging the pieces of a hub needs a weight for each, as wide as the result.
    fn has_weight(self) -> bool {
        !matches!(self, Self::Plain(reduce) if reduce.is_linear())
    }

    /// The result within a chunk, a mean still undivided, and then its weight if that is wanted.
    fn partial(
        self,
        messages: Tensor<2>,
        edge_weights: Option<Tensor<2>>,
        groups: &Index,
        splits_hubs: bool,
    ) -> Vec<Tensor<2>> {
        let sum = |values| scatter(values, groups, Reduce::Sum);
        let [scores, values] = match self {
            Self::ScoredSoftmax => {
                let width = messages.dims()[1];
                assert!(
                    width.is_multiple_of(2),
                    "propagate: ScoredSoftmax needs a score for each value, but the message is {width} wide"
                );
                split_columns(messages)
            }
            _ => [messages.clone(), messages],
        };
        // An edge's weight scales what it sends, and never its share of a softmax.
        let values = edge_weights.into_iter().fold(values, times);
        let scores = if let Self::Plain(_) = self { values.clone() } else { scores };
        let result = match self {
            Self::Plain(reduce) if reduce.is_linear() => return vec![sum(values)],
            Self::Plain(reduce) => scatter(values, groups, reduce),
            _ => sum(softmax(scores.clone(), groups) * values),
        };
        if !splits_hubs {
            return vec![result];
        }
        let constant = scores.clone().without_autodiff();
        let weight = if let Self::Plain(_) = self {
            sum(indicator(constant, gather(result.clone().without_autodiff(), groups)))
        } else {
            let greatest = scatter(constant, groups, Reduce::Max);
            let total = sum(transcendental(scores - gather(greatest.clone(), groups), Tensor::exp));
            transcendental(total, Tensor::log) + greatest
        };
        vec![result, weight]
    }

    fn merge(self, results: Tensor<2>, weights: Option<Tensor<2>>, hubs: &Index) -> Tensor<2> {
        let Some(weights) = weights else {
            return scatter(results, hubs, Reduce::Sum);
        };
        let Self::Plain(reduce) = self else {
            return scatter(softmax(weights, hubs) * results, hubs, Reduce::Sum);
        };
        // A piece's share of the gradient follows the number of its messages that tie.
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

/// One where the two are equal, and otherwise zero.
fn indicator(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    a.zeros_like().mask_fill(a.equal(b), 1.0)
}

impl Edges {
    /// [`Graph::propagate`], where weights multiply the messages, after any softmax, and the closure reads the features.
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
        let hubs = plan.hubs.clone();
        let (splits_hubs, each, dtype) = (hubs.is_some(), reductions.clone(), Arc::new(OnceLock::new()));
        let of_messages = dtype.clone();
        let partials = sweep.run(plan, message, move |messages, weights, chunk| {
            let groups = &match chunk {
                Some(chunk) => chunk.target_groups(),
                None => Index::new(1, [0], &messages.device()).expect("zero is below one"),
            };
            // A sum on the way to a mean, or a piece of a hub, may be past the range of half precision.
            let wide = working_dtype(*of_messages.get_or_init(|| messages.dtype()));
            let messages = messages.cast(wide);
            concat_columns(
                each.iter()
                    .flat_map(|reduce| reduce.partial(messages.clone(), weights.clone(), groups, splits_hubs))
                    .collect(),
            )
        });
        let dtype = *dtype.get().expect("a sweep has at least one chunk");
        if partials.dims().contains(&0) {
            return partials.cast(dtype);
        }

        let count = reductions.len() + reductions.iter().filter(|reduce| splits_hubs && reduce.has_weight()).count();
        let mut blocks = if count == 1 { vec![partials] } else { partials.chunk(count, 1) }.into_iter();
        let mut next = || blocks.next().expect("each reduction has its blocks");
        let finish = |reduce: MessageReduce| {
            let mut result = next();
            if let Some(hubs) = &hubs {
                result = reduce.merge(result, reduce.has_weight().then(&mut next), hubs);
            }
            if reduce == Reduce::Mean.into() {
                let shares = graph.inverse_degrees(result.dtype());
                result = result * shares;
            }
            result
        };
        concat_columns(reductions.into_iter().map(finish).collect()).cast(dtype)
    }

    /// [`Graph::map_edges`], where weights multiply the messages and the closure reads the features.
    #[track_caller]
    pub fn map_edges<M: Module + 'static>(
        &self,
        module: &M,
        inputs: impl Into<MessageInputs>,
        message: impl Fn(&M, &EdgeChunk) -> Tensor<2> + Send + 'static,
    ) -> Tensor<2> {
        let sweep = Sweep::new("map_edges", self, module, inputs.into());
        let plan = sweep.plan(Order::AsGiven);
        sweep.run(plan, message, |messages, weights, _| weights.into_iter().fold(messages, times))
    }
}

impl Graph {
    /// For each target, reduces `message` over its incoming edges, in bounded memory.
    ///
    /// The closure runs on chunks of edges, and again in backward. Gradients reach the inputs and
    /// the module's parameters; with no module, pass `&None::<Mlp>`. See [`message`](crate::message)
    /// for what the closure may do.
    ///
    /// # Shapes
    ///
    /// - message: `[edges of the chunk, width]`
    /// - output: `[targets, width]` for each reduction, side by side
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

    /// The messages of [`propagate`](Self::propagate) unreduced: `[edges, width]`, in the graph's order.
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
