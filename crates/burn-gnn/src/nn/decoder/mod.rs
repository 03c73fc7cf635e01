//! Scores for pairs of nodes, from their embeddings.

mod dist_mult;
mod mlp;

use burn::prelude::*;

use crate::{
    graph::{End, Graph, Index},
    ops::{concat_rows, edge_dot, matmul},
    shape::reshaped,
};

pub use dist_mult::{DistMult, DistMultConfig};
pub use mlp::{MlpDecoder, MlpDecoderConfig};

/// Scores pairs of nodes from their embeddings, for link prediction. None of this crate's decoders stores a
/// `[pairs, features]` tensor.
pub trait Decoder: Module {
    /// Scores each edge of `pairs` from the node embeddings `x`. `relations` holds the relation of each pair.
    ///
    /// # Shapes
    ///
    /// - x: `[nodes, width]`
    /// - output: `[pairs, outputs]`
    #[track_caller]
    fn forward(&self, x: Tensor<2>, pairs: &Graph, relations: &Index) -> Tensor<2>;

    /// Scores each known node against every candidate node, for ranking. `end` is the endpoint that the candidates
    /// take. If the decoder has several outputs, the first is the score.
    ///
    /// The default implementation lists every pair, so override it if a matrix product can compute the scores.
    ///
    /// # Shapes
    ///
    /// - known: `[queries, width]`
    /// - relations: one for each query
    /// - candidates: `[candidates, width]`
    /// - output: `[queries, candidates]`
    fn score_all(&self, known: Tensor<2>, relations: &Index, candidates: Tensor<2>, end: End) -> Tensor<2> {
        let (queries, count, device) = (known.dims()[0], candidates.dims()[0], relations.device());
        let pair = |query, candidate| {
            if end == End::Target { (query, candidate) } else { (candidate, query) }
        };
        let pairs =
            (0..queries).flat_map(|query| (queries..queries + count).map(move |candidate| pair(query, candidate)));
        let pairs = Graph::from_edges(queries + count, pairs, device).expect("queries times candidates fit 31 bits");
        let repeated = relations.as_slice().iter().flat_map(|relation| std::iter::repeat_n(relation, count));
        let relations = Index::new(relations.bound(), repeated, device).expect("the relations were checked");
        reshaped(
            self.forward(concat_rows(vec![known, candidates]), &pairs, &relations).narrow(1, 0, 1),
            [queries, count],
        )
    }
}

/// A decoder that scores a pair by the dot product of its two embeddings, and ignores the relation.
#[derive(Module, Debug, Default)]
#[non_exhaustive]
pub struct DotProduct {}

impl DotProduct {
    /// Creates the decoder, which has no parameters.
    pub fn new() -> Self {
        Self {}
    }
}

impl Decoder for DotProduct {
    fn forward(&self, x: Tensor<2>, pairs: &Graph, _: &Index) -> Tensor<2> {
        reshaped(edge_dot(x.clone(), x, pairs), [pairs.num_edges(), 1])
    }

    fn score_all(&self, known: Tensor<2>, _: &Index, candidates: Tensor<2>, _: End) -> Tensor<2> {
        all_dots(known, candidates)
    }
}

fn all_dots(queries: Tensor<2>, candidates: Tensor<2>) -> Tensor<2> {
    matmul(queries, candidates.transpose())
}

#[track_caller]
fn expect_relations(decoder: &str, known: usize, relations: &Index, pairs: usize) {
    assert!(relations.len() == pairs, "{decoder}: there are {} relations for {pairs} pairs", relations.len());
    if let Some(unknown) = relations.as_slice().iter().find(|&&relation| relation as usize >= known) {
        panic!("{decoder} was made for {known} relations, but a pair has relation {unknown}");
    }
}
