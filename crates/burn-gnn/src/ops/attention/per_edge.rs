//! Attention in separate steps, for edges with weights or features, or when the caller wants the attention weights.
//!
//! An SDDMM writes the scores as an `[edges, heads]` tensor, `softmax` normalises them, and an SpMM aggregates the
//! values. Autodiff chains the gradients of those operations.

use burn::tensor::Tensor;
use burn_gnn_kernels::{spec::Score, working_dtype};

use super::{AttentionWeights, Inputs};
use crate::{
    graph::{Edges, Graph},
    ops::{
        Activation, EpilogueOp, Gate, GatedMessage, Reduce, aggregate, aggregate_gated, concat_rows, dense,
        edge_dot::wide_dots, epilogue, filled, gated::gated_dot, gather, map_rows, plus, scatter, softmax, take_rows,
        times,
    },
    shape::{as_matrix, reshaped},
};

pub(super) fn attend(mut inputs: Inputs, edges: &Edges) -> (Tensor<2>, AttentionWeights) {
    let dtype = inputs.values.dtype();
    // The vector's gradients from the edges and from the self-loops largely cancel, so they are added before they are
    // rounded to half precision.
    inputs.vector = inputs.vector.map(|vector| vector.cast(working_dtype(dtype)));
    let (graph, count) = (edges.graph(), edges.graph().num_edges());
    let own = with_features(graph, edges.features());
    let scores = inputs.scores(&own);
    let drop_out = |weights| epilogue(weights, None, Activation::Identity, inputs.dropout);
    let mask = |weights| edges.weights().into_iter().fold(weights, times);
    if !inputs.self_loops {
        let weights = softmax(scores, graph.targets());
        let output = inputs.sum(own, mask(drop_out(weights.clone())));
        return (output, AttentionWeights { edges: weights.cast(dtype), self_loops: None });
    }

    let added = graph.added_loops();
    let loops = with_features(&added.graph, edges.features().map(|features| inputs.loop_features(features, graph)));
    let all = softmax(concat_rows(vec![scores, inputs.scores(&loops)]), &added.groups);
    let is_kept = graph.is_no_loop(all.dtype());
    let split = |all: Tensor<2>| {
        let of_edges = times(take_rows(all.clone(), 0..count), is_kept.clone());
        (of_edges, take_rows(all, count..count + graph.num_targets()))
    };
    let weights = split(all.clone());
    let (of_edges, of_loops) = if inputs.dropout > 0.0 { split(drop_out(all)) } else { weights.clone() };
    let output = plus(inputs.sum(own, mask(of_edges)), inputs.sum(loops, of_loops));
    (output, AttentionWeights { edges: weights.0.cast(dtype), self_loops: Some(weights.1.cast(dtype)) })
}

fn with_features(graph: &Graph, features: Option<Tensor<2>>) -> Edges {
    features.into_iter().fold(graph.into(), Edges::with_features)
}

impl Inputs {
    fn by_head(&self, matrix: &Tensor<2>) -> Tensor<3> {
        let [rows, width] = matrix.dims();
        reshaped(matrix.clone(), [rows, self.heads, width / self.heads])
    }

    /// `leaky_relu(sources[source] + the projected features)`.
    fn message(&self, sources: &Tensor<2>, slope: f64) -> GatedMessage {
        let message = GatedMessage::new(Gate::LeakyRelu(slope), sources.clone());
        message.with_edge_projection(self.projection.clone())
    }

    /// The `[edges, heads]` scores. They are in the working dtype, because half precision is too coarse for them.
    fn scores(&self, edges: &Edges) -> Tensor<2> {
        let (graph, keys, queries) = (edges.graph(), self.keys.as_ref().unwrap_or(&self.values), self.queries.clone());
        match self.score {
            Score::Additive(slope) => {
                let wide = working_dtype(keys.dtype());
                let sums =
                    plus(gather(keys.clone().cast(wide), graph.sources()), gather(queries.cast(wide), graph.targets()));
                let epilogue = EpilogueOp { activation: Activation::LeakyRelu(slope), ..EpilogueOp::NONE };
                match edges.features().zip(self.projection.clone()) {
                    Some((features, projection)) => {
                        dense(features.cast(sums.dtype()), projection, Some(sums), epilogue)
                    }
                    None => epilogue.apply(sums),
                }
            }
            Score::Gatv2(slope) => {
                let vector = self.vector.clone().expect("the score has a vector");
                gated_dot(self.message(keys, slope).with_targets(queries), edges, vector, self.heads)
            }
            Score::Dot(scale) => {
                let products = match self.projection {
                    Some(_) => gated_dot(self.message(keys, 1.0), edges, queries, self.heads),
                    None => wide_dots(self.by_head(keys), self.by_head(&queries), graph),
                };
                map_rows(products, self.heads, |products| products * scale)
            }
        }
    }

    fn sum(&self, edges: Edges, weights: Tensor<2>) -> Tensor<2> {
        if let (Score::Dot(_), Some(_)) = (self.score, &self.projection) {
            return aggregate_gated(self.message(&self.values, 1.0), edges.weighted(weights), Reduce::Sum);
        }
        as_matrix(aggregate(self.by_head(&self.values), edges.graph().weighted(weights), Reduce::Sum))
    }

    fn loop_features(&self, features: Tensor<2>, graph: &Graph) -> Tensor<2> {
        let (targets, width) = (graph.num_targets(), features.dims()[1]);
        match self.loop_feature {
            Some(value) => filled(value, [targets, width], features.dtype(), graph.device()),
            None => take_rows(scatter(features, &graph.added_loops().edge_groups, Reduce::Mean), 0..targets),
        }
    }
}
