//! Trivial predictions of links, which a model has to beat.

use std::collections::HashMap;

use burn::prelude::*;
use burn_gnn::{
    data::{Evaluation, Labels, LinkSampler, Negatives, Role, Sampler},
    prelude::*,
};

use crate::Failure;

/// An encoder whose dot products rank the nodes by their degree.
#[derive(Module, Debug)]
pub struct Popularity {}

impl GraphModel for Popularity {
    type Output = ByType;

    fn forward_batch(&self, batch: &Batch) -> ByType {
        let graph = batch.hetero();
        let log_degrees = |(name, count): (&str, usize)| {
            let incoming = graph.relations().filter(|(relation, _)| relation.target() == name);
            // Starting from 2 keeps the logarithm positive, so that a node without edges still ranks the others.
            let least = Tensor::full([count], 2.0, batch.device());
            let degrees = incoming.fold(least, |sum, (_, edges)| sum + edges.graph().in_degrees().float());
            (name.to_string(), degrees.log().unsqueeze_dim(1))
        };
        graph.node_types().map(log_degrees).collect()
    }
}

/// Predicts a test link exactly if its pair of nodes had an edge at an earlier time, as EdgeBank does. The links get
/// the same negative samples as a task with this sampling and seed gives them.
pub fn past_pairs(
    dataset: &LinkDataset,
    neighbors: &Neighbors,
    negatives: Negatives,
    seed: u64,
) -> Result<Evaluation, Failure> {
    let edges = &dataset.graph(Split::Test).edge_sets()[0];
    let mut first_times = HashMap::<(u32, u32), f64>::new();
    for (pair, &time) in edges
        .topology()
        .edges()
        .zip(edges.fields().require(Role::Times)?.as_numbers().unwrap_or_default())
    {
        first_times.entry(pair).and_modify(|first| *first = first.min(time)).or_insert(time);
    }
    let sampler = LinkSampler::new(dataset, Split::Test)
        .with_negatives(negatives)
        .with_neighbors(neighbors)?;
    let sampler = sampler.with_fixed_draws(seed);
    let seeds = sampler.seeds_of(sampler.items(), 0)?;
    let (pairs, times) =
        (seeds.pairs().unwrap_or_default(), seeds.fields.require(Role::Times)?.as_numbers().unwrap_or_default());
    let scores = pairs.iter().map(|pair| {
        f32::from(
            first_times
                .get(&(pair.source, pair.target))
                .is_some_and(|&first| first < times[pair.link as usize]),
        )
    });
    let truths = (0..pairs.len()).map(|row| f32::from(row < seeds.ids.len()));
    let mut evaluation = Evaluation::default();
    evaluation.add(&Vec::from_iter(scores), &Labels::binary(1, truths.collect())?)?;
    Ok(evaluation)
}
