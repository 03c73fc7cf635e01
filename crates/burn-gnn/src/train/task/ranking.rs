//! Filtered ranking of links against all candidate nodes, one chunk of links at a time.

use std::collections::{BTreeMap, BTreeSet};

use burn::prelude::*;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::{
    data::{Evaluation, Field, KnownLinks, LinkDataset, Split},
    graph::{End, Index},
    nn::Decoder,
    predict::Candidates,
    train::TaskError,
};

type Triple = (u32, u32, u32);
/// Whether a link is the first of its duplicates. Recall is defined over sets, so it counts only those links.
type IsFirst = bool;

pub(super) struct Ranking {
    /// The links, grouped by the node sets of their source and target.
    links: BTreeMap<[usize; 2], Vec<(Triple, IsFirst)>>,
    ends: &'static [End],
    relations: usize,
    known: KnownLinks,
    in_split: KnownLinks,
    /// For each node set, the nodes that are not candidates, because they first appear after the split's period.
    later: Vec<Vec<u32>>,
}

/// Picks (relation, source) pairs in a fixed random order, until they cover `most` links. Returns `None` if there are
/// no more than `most` links in all.
fn sources_with(triples: &[Triple], most: usize) -> Option<BTreeSet<(u32, u32)>> {
    (triples.len() > most).then(|| {
        let mut counts = BTreeMap::<_, usize>::new();
        triples.iter().for_each(|link| *counts.entry((link.0, link.1)).or_default() += 1);
        let mut sources = Vec::from_iter(counts);
        sources.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
        let mut taken = 0;
        let fits = |(source, count)| {
            taken += count;
            (taken - count < most).then_some(source)
        };
        sources.into_iter().map_while(fits).collect()
    })
}

impl Ranking {
    /// Prepares to rank up to about `most` links. A source's links are kept or dropped together, because recall is
    /// computed per source.
    pub fn new(dataset: &LinkDataset, split: Split, ends: &'static [End], most: usize) -> Self {
        let (graph, triples, mut links) =
            (dataset.graph(split), dataset.links(split).triples(), BTreeMap::<_, Vec<_>>::new());
        let mut seen = foldhash::HashSet::default();
        let ranked = sources_with(triples, most);
        let is_ranked = |link: &&Triple| ranked.as_ref().is_none_or(|ranked| ranked.contains(&(link.0, link.1)));
        triples.iter().filter(is_ranked).for_each(|&link| {
            links
                .entry(graph.relation_ends(link.0 as usize))
                .or_default()
                .push((link, seen.insert(link)))
        });
        Self {
            links,
            ends,
            relations: graph.num_relations(),
            known: KnownLinks::new(dataset, dataset.known_splits(split)),
            later: dataset.later_nodes(split),
            in_split: KnownLinks::from_triples(triples),
        }
    }

    /// The node sets whose embeddings are needed.
    pub fn node_sets(&self) -> BTreeSet<usize> {
        self.links.keys().flatten().copied().collect()
    }

    pub fn rank(
        &self,
        decoder: &impl Decoder,
        embeddings: &BTreeMap<usize, Field>,
        device: &Device,
        evaluation: &mut Evaluation,
    ) -> Result<(), TaskError> {
        for ((sets, links), &end) in self.links.iter().flat_map(|group| self.ends.iter().map(move |end| (group, end))) {
            let node_at = |&(_, source, target): &Triple, end: End| [source, target][end as usize];
            let candidates = Candidates::new(&embeddings[&sets[end as usize]], end, device);
            for chunk in links.chunks(candidates.queries_per_chunk()) {
                let known = embeddings[&sets[end.other() as usize]]
                    .select(&chunk.iter().map(|(link, _)| node_at(link, end.other())).collect::<Vec<_>>());
                let relations = Index::new(self.relations, chunk.iter().map(|(link, _)| link.0), device)
                    .expect("the links were checked");
                let mut scores = candidates.scores(decoder, &known, &relations)?;
                for (link, scores) in chunk.iter().zip(scores.chunks_exact_mut(candidates.count())) {
                    for &node in &self.later[sets[end as usize]] {
                        scores[node as usize] = f32::NAN;
                    }
                    self.add(*link, end, node_at(&link.0, end), scores, evaluation);
                }
            }
        }
        Ok(())
    }

    /// A candidate is filtered out by a score of NaN, which neither beats nor ties any other.
    fn add(
        &self,
        (link, is_first): (Triple, IsFirst),
        end: End,
        truth: u32,
        scores: &mut [f32],
        evaluation: &mut Evaluation,
    ) {
        let score = std::mem::replace(&mut scores[truth as usize], f32::NAN);
        let (known, in_split) = (self.known.replacements(link, end), self.in_split.replacements(link, end));
        known
            .iter()
            .filter(|node| in_split.binary_search(node).is_err())
            .for_each(|&node| scores[node as usize] = f32::NAN);
        if end == End::Target && is_first {
            evaluation.add_recommended((link.0, link.1), score, scores);
        }
        in_split.iter().for_each(|&node| scores[node as usize] = f32::NAN);
        evaluation.add_ranked(score, scores);
    }
}
