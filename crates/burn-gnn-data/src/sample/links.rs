use std::sync::Arc;

use burn_gnn_graph::Ids;
use rand::{RngExt, SeedableRng};

use super::{
    Capacity, Negatives, Neighbors, Pair, Random, Sample, Sampler, Seeds, check_items, fixed_stream,
    index::{Excluded, NeighborIndex},
    negatives::NegativeSource,
    neighborhood::{Draws, Neighborhood},
    sampled_graph::SampledGraph,
    seeds::SeedKind,
};
use crate::{DataError, EdgeSet, LinkDataset, Links, Split, error::ensure};

/// Builds mini-batches of seed links, on the whole graph or on the [sampled neighbourhoods](Self::with_neighbors) of
/// their endpoints.
#[derive(Debug, Clone)]
pub struct LinkSampler {
    dataset: LinkDataset,
    split: Split,
    items: Ids,
    whole: Arc<SampledGraph>,
    neighbors: Option<Arc<NeighborIndex>>,
    negatives: Option<Arc<NegativeSource>>,
    fixed_draws: Option<u64>,
    excludes: bool,
}

impl LinkSampler {
    /// Creates a sampler over the links of one split, on that split's message-passing graph. By default it draws no
    /// negative samples and excludes no edges.
    pub fn new(dataset: &LinkDataset, split: Split) -> Self {
        let count = dataset.links(split).len();
        Self {
            items: Ids::new(count, 0..count).expect("the number of links was checked"),
            whole: SampledGraph::until(dataset.graph(split), dataset.end_of(split))
                .expect("a part of a graph is a graph")
                .into(),
            dataset: dataset.clone(),
            split,
            neighbors: None,
            negatives: None,
            fixed_draws: None,
            excludes: false,
        }
    }

    /// Turns on neighbour sampling around both endpoints of the seed links and of their negative samples.
    pub fn with_neighbors(self, neighbors: &Neighbors) -> Result<Self, DataError> {
        let links = self.dataset.links(self.split);
        ensure!(
            neighbors.time_bound.is_none() || links.is_empty() || links.fields.times().is_some(),
            DataError::Invalid,
            "a time bound needs `Role::Times` on the {} links",
            self.split
        );
        Ok(Self { neighbors: Some(Arc::new(NeighborIndex::new(self.dataset.graph(self.split), neighbors)?)), ..self })
    }

    /// Adds negative samples to each mini-batch.
    ///
    /// In the training split, strict negatives avoid only the training split's edges and links, so that nothing leaks
    /// from held-out data. In the other splits, they avoid those of all splits, except later splits under a split by
    /// time.
    #[must_use]
    pub fn with_negatives(self, negatives: Negatives) -> Self {
        Self { negatives: Some(NegativeSource::new(negatives, &self.dataset, self.split).into()), ..self }
    }

    /// Makes each link's negative samples and each node's sampled edges depend only on this random seed, so that they
    /// are the same in any mini-batch. See [`NodeSampler::with_fixed_draws`](super::NodeSampler::with_fixed_draws).
    #[must_use]
    pub fn with_fixed_draws(self, seed: u64) -> Self {
        Self { fixed_draws: Some(seed), ..self }
    }

    /// Sets whether a mini-batch's seed links, with their duplicates and reverses, are removed from its message-passing
    /// graph.
    #[must_use]
    pub fn with_exclusion(self, excludes: bool) -> Self {
        Self { excludes, ..self }
    }

    /// The seed links followed by their negative samples, with the node indices of the original graph.
    fn pairs(&self, items: &[u32], links: &Links, random: &mut Random) -> Vec<Pair> {
        let (mut pairs, mut drawn) = (positives(links), Vec::new());
        let Some(negatives) = &self.negatives else {
            return pairs;
        };
        let bound = self.neighbors.as_ref().and_then(|index| index.config.time_bound);
        for ((number, &item), (link, time)) in (0..).zip(items).zip(links.timed_triples()) {
            if let Some(seed) = self.fixed_draws {
                *random = fixed_stream([seed, u64::MAX, item.into()]);
            }
            negatives.draw(link, bound.map(|_| time), random, &mut drawn);
            pairs.extend(drawn.drain(..).map(|negative| Pair::new(negative, number)));
        }
        pairs
    }

    fn excluded(&self, index: &NeighborIndex, links: &Links) -> Excluded {
        Excluded::new(&index.graph, if self.excludes { links.triples() } else { &[] })
    }

    fn draws(&self, random: &mut Random) -> Draws {
        self.fixed_draws.map_or(Draws::OfBatch(random.random()), Draws::Fixed)
    }

    /// Starts a neighbourhood from the endpoints of `pairs`, and rewrites them as rows of the mini-batch.
    fn around<'a>(&self, index: &'a Arc<NeighborIndex>, links: &Links, pairs: &mut [Pair]) -> Neighborhood<'a> {
        let (mut around, times) = (index.start(), links.fields.times());
        for Pair { relation, source, target, link } in pairs {
            let [from, to] = index.graph.relation_ends(*relation as usize);
            let time = times.map(|times| times[*link as usize]);
            (*source, *target) = (around.seed(from, *source, time), around.seed(to, *target, time));
        }
        around
    }

    /// The whole graph, without the seed links if they are excluded. Rewrites the endpoints of `pairs` as its rows.
    fn whole_for(&self, links: usize, pairs: &mut [Pair]) -> Result<Arc<SampledGraph>, DataError> {
        let SampledGraph { graph, node_ids, edge_ids, .. } = &*self.whole;
        for Pair { relation, source, target, .. } in &mut *pairs {
            let [from, to] = graph.relation_ends(*relation as usize);
            (*source, *target) = (self.whole.row_of(from, *source)?, self.whole.row_of(to, *target)?);
        }
        if !self.excludes {
            return Ok(self.whole.clone());
        }
        let excluded = Excluded::new(graph, &Vec::from_iter(pairs[..links].iter().map(Pair::triple)));
        let (kept, positions) = graph.filter_edges(|_, _, edge| !excluded.contains(graph, edge), EdgeSet::derive)?;
        let edge_ids = edge_ids.iter().zip(positions).map(|(ids, kept)| ids.pick(kept.as_slice()));
        Ok(SampledGraph::part(kept, node_ids.clone(), edge_ids.collect()).into())
    }
}

fn positives(links: &Links) -> Vec<Pair> {
    links.triples().iter().zip(0..).map(|(&triple, link)| Pair::new(triple, link)).collect()
}

fn seeds(items: &[u32], links: Links, pairs: Vec<Pair>) -> Seeds {
    Seeds { ids: items.into(), kind: SeedKind::Links(pairs), labels: links.labels, fields: links.fields }
}

impl Sampler for LinkSampler {
    fn items(&self) -> &[u32] {
        self.items.as_slice()
    }

    fn sample(&self, items: &[u32], seed: u64) -> Result<Sample, DataError> {
        Ok(self.sample_within(items, seed, Capacity::UNLIMITED)?.expect("there is no limit"))
    }

    fn sample_within(&self, items: &[u32], seed: u64, capacity: Capacity) -> Result<Option<Sample>, DataError> {
        check_items(items, self.items.bound())?;
        let links = self.dataset.links(self.split).select(items);
        let mut random = Random::seed_from_u64(seed);
        let mut pairs = self.pairs(items, &links, &mut random);
        let graph = match &self.neighbors {
            Some(index) => self
                .around(index, &links, &mut pairs)
                .expand_within(&self.excluded(index, &links).into(), self.draws(&mut random), capacity)?
                .map(Arc::new),
            None => Some(self.whole_for(items.len(), &mut pairs)?),
        };
        Ok(graph
            .map(|graph| Sample { graph, seeds: seeds(items, links, pairs) })
            .filter(|sample| capacity.holds(sample)))
    }

    fn size_of_sample(&self, items: &[u32], seed: u64) -> Result<[usize; 2], DataError> {
        check_items(items, self.items.bound())?;
        let Some(index) = &self.neighbors else {
            return Ok([self.whole.graph.num_nodes(), self.whole.graph.num_edges()]);
        };
        let links = self.dataset.links(self.split).select(items);
        let mut random = Random::seed_from_u64(seed);
        let mut pairs = self.pairs(items, &links, &mut random);
        self.around(index, &links, &mut pairs)
            .expanded_size(&self.excluded(index, &links), self.draws(&mut random))
    }

    fn seeds_of(&self, items: &[u32], seed: u64) -> Result<Seeds, DataError> {
        check_items(items, self.items.bound())?;
        let links = self.dataset.links(self.split).select(items);
        let pairs = self.pairs(items, &links, &mut Random::seed_from_u64(seed));
        Ok(seeds(items, links, pairs))
    }

    fn depth_probe(&self, items: &[u32]) -> Result<Option<[Sample; 2]>, DataError> {
        let Some(index) = self.neighbors.as_ref().filter(|index| !index.config.approximates) else {
            return Ok(None);
        };
        let links = self.dataset.links(self.split).select(items);
        let mut pairs = positives(&links);
        let graphs = self.around(index, &links, &mut pairs).probe()?;
        let seeds = seeds(items, links, pairs);
        Ok(Some(graphs.map(|graph| Sample { graph: graph.into(), seeds: seeds.clone() })))
    }
}
