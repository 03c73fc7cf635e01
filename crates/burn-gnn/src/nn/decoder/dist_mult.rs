use burn::{module::Param, nn::Initializer, prelude::*};
use foldhash::HashMap;

use super::{Decoder, all_dots, expect_relations};
use crate::{
    graph::{End, Graph, Index, Nodes},
    memory,
    message::recompute,
    nn::{Mlp, kit::Init},
    ops::{concat_rows, edge_dot, gather, times},
    shape::{expect_device, expect_size, reshaped},
};

/// A chunk holds as many queries as there are nodes, but at least this many.
const LEAST_CHUNK: usize = 1 << 14;

/// The settings of a [`DistMult`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct DistMultConfig {
    /// The number of features of the node embeddings.
    pub d_input: usize,
    /// The number of relations.
    pub relations: usize,
    /// The initialiser of the relation embeddings.
    #[config(default = "Init::GLOROT")]
    pub initializer: Initializer,
}

impl DistMultConfig {
    /// Creates the decoder.
    pub fn init(&self, device: &Device) -> DistMult {
        let init = Init::new(&self.initializer, device);
        DistMult { weight: init.linear([self.relations, self.d_input], false).weight }
    }
}

/// The DistMult decoder (Yang et al., 2015), which scores a pair as `sum(source * weight[relation] * target)`.
///
/// The product of a node's embedding and a relation's is computed once for all the pairs that share both, such as a
/// link and its negative samples.
#[derive(Module, Debug)]
pub struct DistMult {
    /// The relation embeddings, of shape `[relations, d_input]`.
    pub weight: Param<Tensor<2>>,
}

/// A run of consecutive pairs. Each is scored as the dot product of a node's embedding and a query, which is the other
/// node's embedding times the relation's.
#[derive(Default)]
struct Chunk {
    queries: HashMap<(u32, u32), u32>,
    nodes: Vec<u32>,
    relations: Vec<u32>,
    pairs: Vec<(u32, u32)>,
}

impl Decoder for DistMult {
    fn forward(&self, x: Tensor<2>, pairs: &Graph, relations: &Index) -> Tensor<2> {
        let _phase = memory::layer("DistMult", self);
        let (weight, nodes, device) = (self.weight.val(), pairs.num_sources(), pairs.device());
        let [count, width] = weight.dims();
        expect_size("DistMult", "x", &x.dims(), 0, nodes, "one row per node");
        expect_device("DistMult", "x", &x.device(), device);
        expect_size("DistMult", "x", &x.dims(), 1, width, "`d_input` features");
        expect_relations("DistMult", count, relations, pairs.num_edges());
        let chunks = chunks(pairs, relations, nodes.max(LEAST_CHUNK));
        let is_alone = chunks.len() == 1;
        let score = |chunk: Chunk| {
            let [at_nodes, at_relations] = [(nodes, chunk.nodes), (count, chunk.relations)]
                .map(|(bound, ids)| Index::new(bound, ids, device).expect("the ids were checked"));
            let graph =
                Graph::from_edges(Nodes::Bipartite { sources: nodes, targets: at_nodes.len() }, chunk.pairs, device)
                    .expect("the ids were checked");
            let dots = move |_: &Option<Mlp>, [x, weight]: [Tensor<2>; 2]| {
                let queries = times(gather(x.clone(), &at_nodes), gather(weight, &at_relations));
                reshaped(edge_dot(x, queries, &graph), [graph.num_edges(), 1])
            };
            let inputs = [x.clone(), weight.clone()];
            if is_alone { dots(&None, inputs) } else { recompute(&None, inputs, dots) }
        };
        concat_rows(chunks.into_iter().map(score).collect())
    }

    fn score_all(&self, known: Tensor<2>, relations: &Index, candidates: Tensor<2>, _: End) -> Tensor<2> {
        let weight = self.weight.val();
        expect_relations("DistMult", weight.dims()[0], relations, known.dims()[0]);
        let relations =
            Index::new(weight.dims()[0], relations.as_slice(), relations.device()).expect("the relations were checked");
        all_dots(times(known, gather(weight, &relations)), candidates)
    }
}

fn chunks(pairs: &Graph, relations: &Index, limit: usize) -> Vec<Chunk> {
    let triples = || relations.as_slice().iter().copied().zip(pairs.topology().edges());
    let mut uses = HashMap::<(u32, u32), u32>::default();
    for (relation, (source, target)) in triples() {
        *uses.entry((relation, source)).or_default() += 1;
        *uses.entry((relation, target)).or_default() += 1;
    }
    let (mut chunks, mut chunk) = (Vec::new(), Chunk::default());
    for (relation, (source, target)) in triples() {
        if chunk.nodes.len() == limit {
            chunks.push(Chunk { queries: HashMap::default(), ..std::mem::take(&mut chunk) });
        }
        // The score is symmetric, so the query is built from the endpoint that more pairs share.
        let (shared, other) =
            if uses[&(relation, source)] >= uses[&(relation, target)] { (source, target) } else { (target, source) };
        let query = *chunk.queries.entry((relation, shared)).or_insert_with(|| {
            chunk.nodes.push(shared);
            chunk.relations.push(relation);
            chunk.nodes.len() as u32 - 1
        });
        chunk.pairs.push((other, query));
    }
    chunks.push(chunk);
    chunks
}
