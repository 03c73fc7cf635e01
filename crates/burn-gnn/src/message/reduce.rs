//! Turns messages into outputs: first within each chunk of edges, and then across the chunks.

use burn::{prelude::*, tensor::DType};
use burn_gnn_kernels::working_dtype;

use super::outputs::{Output, Part, Use};
use crate::{
    graph::{
        Graph, Index,
        chunks::{Chunk, Hubs, Pieces, Plan},
    },
    ops::{EpilogueOp, Op, Reduce, gather, maybe_times, plus, scatter, softmax, transcendental, zeros_from},
};

/// Stands in for the greatest score of a hub's piece whose scores are all `-inf`, and is finite in f32.
const MASKED_SCORE: f64 = -1e30;

/// A [`Use`] without its tensors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Reduced(Reduce),
    Attended,
    PerEdge,
    Total,
}

/// What a message has in common in all chunks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Form {
    pub kind: Kind,
    row_shape: Vec<usize>,
    dtype: DType,
}

impl Kind {
    /// The sums of a hub's pieces simply add up. Other results are kept apart, and merged at the end.
    fn pieces(self) -> Pieces {
        match self {
            Self::Reduced(reduce) if !reduce.is_linear() => Pieces::Kept,
            Self::Attended => Pieces::Kept,
            _ => Pieces::Added,
        }
    }

    /// The number of rows into which the chunks' results are added.
    pub fn rows(self, graph: &Graph, plan: &Plan) -> usize {
        match self {
            Self::Total => 1,
            Self::PerEdge => graph.num_edges(),
            _ => graph.num_targets() + plan.extra_rows(self.pieces()),
        }
    }

    /// The rows to which the result of `chunk` is added, or `None` for a total.
    pub fn rows_of(self, chunk: &Chunk) -> Option<Index> {
        match self {
            Self::Total => None,
            Self::PerEdge => Some(chunk.edges()),
            _ => Some(chunk.target_rows(self.pieces())),
        }
    }
}

impl Part {
    pub(super) fn form(&self) -> Form {
        let kind = match self.usage {
            Use::Reduced(reduce) => Kind::Reduced(reduce),
            Use::Attended { .. } => Kind::Attended,
            Use::PerEdge => Kind::PerEdge,
            Use::Total => Kind::Total,
        };
        Form { kind, row_shape: self.row_shape.clone(), dtype: self.values.dtype() }
    }

    /// Reduces the messages of one chunk, or those of the dummy edge if `chunk` is `None`.
    ///
    /// A mean is returned as a sum, to be divided later. For a piece of a hub that is to be merged, a second row holds
    /// the merge weights: the number of ties for a max or a min, and the log-sum-exp of the scores for attention.
    pub(super) fn reduce(self, edge_weights: Option<Tensor<2>>, chunk: Option<&Chunk>) -> Tensor<2> {
        let is_merged = self.form().kind.pieces() == Pieces::Kept && chunk.is_some_and(Chunk::is_piece_of_hub);
        let Self { values, usage, .. } = self;
        // The undivided sum of a mean, or the partial sum of a hub, may overflow half precision.
        let (wide, device) = (working_dtype(values.dtype()), values.device());
        let groups = || match chunk {
            Some(chunk) => chunk.target_groups(),
            None => Index::new(1, [0], &device).expect("zero is below one"),
        };
        match usage {
            Use::PerEdge => maybe_times(values, edge_weights),
            Use::Total => values.cast(wide).sum_dim(0),
            Use::Reduced(reduce) => {
                let (values, groups) = (maybe_times(values.cast(wide), edge_weights), groups());
                let result = scatter(values.clone(), &groups, if reduce.is_linear() { Reduce::Sum } else { reduce });
                if !is_merged {
                    return result;
                }
                let ties = indicator(values.without_autodiff(), gather(result.clone().without_autodiff(), &groups));
                Tensor::cat(vec![result, scatter(ties, &groups, Reduce::Sum)], 0)
            }
            Use::Attended { scores, dropout } => {
                let (scores, groups) = (scores.cast(wide), groups());
                let shares = EpilogueOp { dropout, ..EpilogueOp::NONE }.apply(softmax(scores.clone(), &groups));
                // An edge's weight scales its value, but never its score.
                let values = times_by_head(maybe_times(values.cast(wide), edge_weights), shares);
                let result = scatter(values, &groups, Reduce::Sum);
                if !is_merged {
                    return result;
                }
                let weight = times_by_head(result.clone().without_autodiff().ones_like(), log_sum_exp(scores, &groups));
                Tensor::cat(vec![result, weight], 0)
            }
        }
    }
}

impl Form {
    /// Makes the output from the sum of the chunks' results.
    pub fn finish(self, partials: Tensor<2>, graph: &Graph, plan: &Plan) -> Output {
        let Self { kind, row_shape, dtype } = self;
        let values = match (kind, plan.hubs.as_ref().filter(|_| kind.pieces() == Pieces::Kept)) {
            (Kind::PerEdge | Kind::Total, _) => partials,
            _ if partials.dims().contains(&0) => {
                zeros_from([graph.num_targets(), partials.dims()[1]], [partials]).cast(dtype)
            }
            (Kind::Reduced(Reduce::Mean), _) => {
                let shares = graph.inverse_degrees(partials.dtype());
                (partials * shares).cast(dtype)
            }
            (_, Some(hubs)) => merge_hubs(partials, kind, hubs).cast(dtype),
            (_, None) => partials.cast(dtype),
        };
        Output { values, row_shape }
    }
}

/// Multiplies each head's share of the columns by that head's factor.
fn times_by_head(values: Tensor<2>, factors: Tensor<2>) -> Tensor<2> {
    let ([rows, width], [_, heads]) = (values.dims(), factors.dims());
    if heads == 1 || heads == width || width == 0 {
        return maybe_times(values, Some(factors));
    }
    (values.reshape([rows, heads, width / heads]) * factors.unsqueeze_dim(2)).reshape([rows, width])
}

fn log_sum_exp(scores: Tensor<2>, groups: &Index) -> Tensor<2> {
    let greatest = scatter(scores.clone().without_autodiff(), groups, Reduce::Max).clamp_min(MASKED_SCORE);
    let powers = transcendental(scores - gather(greatest.clone(), groups), Tensor::exp);
    // The sum is at least one, unless every edge is masked.
    transcendental(scatter(powers, groups, Reduce::Sum).clamp_min(0.5), Tensor::log) + greatest
}

/// Turns a result whose pieces are [kept](Pieces::Kept) into one with a row for each target.
fn merge_hubs(partials: Tensor<2>, kind: Kind, hubs: &Hubs) -> Tensor<2> {
    let (targets, count) = (hubs.targets.bound(), hubs.of_pieces.len());
    let pieces = partials.clone().narrow(0, targets, 2 * count);
    let [results, weights] = [0, count].map(|start| pieces.clone().narrow(0, start, count));
    let merged = match kind {
        Kind::Reduced(reduce) => merge_extremes(results, weights, &hubs.of_pieces, reduce),
        _ => scatter(softmax(weights, &hubs.of_pieces) * results, &hubs.of_pieces, Reduce::Sum),
    };
    // No chunk has written the hubs' own rows, so they are still zero.
    plus(scatter(merged, &hubs.targets, Reduce::Sum), partials.narrow(0, 0, targets))
}

/// The max or the min of each hub's pieces. A piece's share of the gradient is proportional to how many of its messages
/// tie for the result.
fn merge_extremes(results: Tensor<2>, counts: Tensor<2>, hubs: &Index, reduce: Reduce) -> Tensor<2> {
    let (mut op, hubs, counts) = (Op::default(), hubs.clone(), counts.without_autodiff());
    let (results, slot) = op.input(results);
    let extreme = scatter(results.clone(), &hubs, reduce);
    op.finish(extreme.clone(), extreme.dims(), move |grad, grads| {
        let ties = indicator(results, gather(extreme, &hubs)) * counts;
        let all_ties = scatter(ties.clone(), &hubs, Reduce::Sum).clamp_min(1.0);
        grads.set(slot, || gather(grad / all_ties, &hubs) * ties);
    })
}

/// One where the two are equal, and otherwise zero.
fn indicator(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    a.zeros_like().mask_fill(a.equal(b), 1.0)
}
